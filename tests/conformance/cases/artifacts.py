"""What reaches a separate verifier."""

from tests.conformance.case import Case, Other, says
from tests.conformance.cases.processes import ANSWERS, AWAIT_SERVER, DETACHED
from tests.conformance.images import FURNISHED, GRADER

FILES_ONLY = "ack uploads only files and links to files"


def apart(name, solution, test, artifacts=("/srv/out",), verifier=None, config=None, **more):
    """The solution and the test both start in /srv/out, which has the file `old` in the image."""
    config = {
        "artifacts": list(artifacts),
        "verifier": {"environment_mode": "separate"} | (verifier or {}),
    } | (config or {})
    return Case(
        f"separate-{name}",
        f"cd /srv/out; {test}",
        f"cd /srv/out; {solution}",
        config=config,
        image=FURNISHED,
        **more,
    )


def with_own_image(name, **more):
    return apart(name, "touch /srv/answer", "false", ["/srv/answer"], grader_image=GRADER, **more)


CASES = [
    apart("file", "echo a > a", says("cat a old | xargs", "a image"), ["/srv/out/a"]),
    apart("undeclared-file", "touch /srv/a", "[ -e /srv/a ]", docker=0),
    apart("no-processes", f"{DETACHED['session']}\n{AWAIT_SERVER}", ANSWERS, docker=0),
    apart("artifacts-folder", "touch /logs/artifacts/a", "[ -e /logs/artifacts/a ]", []),
    apart("no-agent-logs", "touch /logs/agent/a", "[ ! -e /logs/agent/a ]"),
    apart("missing-artifact", "touch a", "[ -e a -a ! -e /srv/never ]", ["/srv/never", "/srv/out"]),
    apart("folder-replaces-images", "rm old; touch new", says("ls", "new")),
    apart("destination", "touch a", "[ -e a ]", [{"source": "/srv/out/a", "destination": "kept/b"}]),
    apart(
        "exclusions",
        "mkdir -p d/cache; touch a b.tmp d/c d/e.tmp d/cache/f",
        says("find . -type f | sort | xargs", "./a ./d/c ./old"),
        [{"source": "/srv/out", "exclude": ["*.tmp", "cache"]}],
        ack=Other(0, "ack downloads the compressed archive as text, which damages it"),
    ),
    apart("collect-hook", "true", "[ -e dump ]", verifier={"collect": [{"command": "touch /srv/out/dump"}]}),
    apart("variables", "true", '[ "$A $B" = "image task" ]', config={"environment": {"env": {"B": "task"}}}),
    apart("modes", "touch a b; chmod 755 a; chmod 640 b", says("stat -c %a a b | xargs", "755 640")),
    apart(
        "modes-are-narrowed",
        "touch a b; chmod 4777 a; chmod 444 b",
        says("stat -c %a a b | xargs", "755 644"),
    ),
    apart("owners", "touch a; chown dev:crew a", says("stat -c %U a", "root")),
    apart("times", "touch -d @1000000000 a", says("stat -c %Y a", "1000000000")),
    apart("folder-open-to-verifier", "touch a", "[ -r a ] && touch b", verifier={"user": "dev"}),
    apart("empty-folder", "mkdir empty", "[ -d empty ]", ack=Other(0, FILES_ONLY)),
    apart("hard-link", "echo a > a; ln a b", says("cat a b | xargs", "a a")),
    apart("link-to-file", "mkdir d; ln -s ../old d/link", says("readlink d/link", "../old")),
    apart("link-to-own-folder", "ln -s . loop", "[ -L loop -a -e loop/loop/old ]", ack=Other(0, FILES_ONLY)),
    apart("link-that-leaves", "ln -s /etc/passwd link", "[ ! -L link -a ! -e link ]"),
    apart(
        "files-beside-links-that-leave",
        "for n in $(seq 20); do touch file$n; ln -s /etc/passwd link$n; done",
        says("ls | grep -c file", "20"),
        ack=Other(0, "ack stops unpacking at the first such link"),
    ),
    apart("parent-open-to-verifier", "touch a", "touch b", ["/srv/out/a"], verifier={"user": "dev"}),
    apart(
        "no-health-check",
        "true",
        "[ ! -e /tmp/checked ]",
        config={"environment": {"healthcheck": {"command": "touch /tmp/checked"}}},
    ),
    apart(
        "absolute-link-inside",
        "ln -s /srv/out/old link",
        "[ -e link ]",
        docker=0,
        ours=Other(1, "an absolute link within an artifact is kept"),
    ),
    apart(
        "deleted-artifact",
        "rm /srv/old.txt",
        "[ ! -e /srv/old.txt ]",
        ["/srv/old.txt"],
        docker=0,
        ours=Other(1, "an artifact that the agent deleted is absent for the verifier"),
    ),
    with_own_image("own-image"),
    with_own_image("own-ready-made-image", is_ready_made=True),
]
