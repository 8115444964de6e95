"""How each of a task's commands starts: its shell, user, home, folder and variables."""

from tests.conformance.case import UNHEALTHY, Case, Other, Step, gives, says
from tests.conformance.images import FURNISHED, SERVES

KINDS = ("solution", "test", "health", "setup", "step-health", "collect")


def probe(name, kind, command, expected, config=None, image=FURNISHED, **more):
    """A task that earns 1 if `command` prints `expected` when it runs as this kind of command."""
    config = dict(config or {})
    note, test = f"{{ {command}; }} > /tmp/seen", says("cat /tmp/seen", expected)
    check = {"healthcheck": {"command": note, "retries": 1}}
    parts = {"test": test}
    match kind:
        case "solution":
            parts["solution"] = note
        case "test":
            parts["test"] = f"{note}; {test}"
        case "health":
            config["environment"] = config.get("environment", {}) | check
        case "setup":
            parts = {"steps": (Step(test, setup=note),)}
        case "step-health":
            parts = {"steps": (Step(test, config=check),)}
        case "collect":
            config["verifier"] = config.get("verifier", {}) | {"collect": [{"command": note}]}
    return Case(f"{kind}-{name}", config=config, image=image, **parts, **more)


WHO = 'echo "$(id -un) $(id -G) $HOME"'
ROOT, DEV, DAEMON = "root 0 /root", "dev 1500 1600 /home/dev", "daemon 1 /usr/sbin"
AGENT_IS_DEV = {"agent": {"user": "dev"}}
TWO_USERS = AGENT_IS_DEV | {"verifier": {"user": 1}}
USERS = dict(zip(KINDS, (DEV, DAEMON, ROOT, DEV, DEV, ROOT), strict=True))

LAYERS = {
    "environment": {"env": {"B": "task", "C": "task"}},
    "solution": {"env": {"C": "solution"}},
    "verifier": {"env": {"C": "verifier"}},
}
TOP_LAYER = dict.fromkeys(KINDS, "task") | {"solution": "solution", "test": "verifier"}

BASH_ENV = {"environment": {"env": {"BASH_ENV": "/etc/greet.sh"}}}
ELSEWHERE = {"environment": {"workdir": "/srv/other"}}
NO_INPUT = 'read -t 5; echo "$? $(umask)"; [ ! -t 0 -a ! -t 1 ] || echo terminal'
AWKWARD = "a 'b' \"c\" $d `e` \\ é\nf"
INTERACTIVE = "ack starts commands with bash -i"
BY_SU = "ack changes user with su"
THIRD_TRY = "echo >> /tmp/tries; [ $(wc -l < /tmp/tries) -ge 3 ]"


def health(**settings):
    return {"environment": {"healthcheck": {"command": THIRD_TRY, "interval_sec": 0.1} | settings}}


CASES = [
    Case("right-answer", "[ -e answer ]", "touch answer"),
    Case("wrong-answer", "[ -e answer ]", "touch another", docker=0),
    *(probe("user", it, WHO, USERS[it], TWO_USERS) for it in KINDS),
    *(probe("variables", it, 'echo "$A $B $C"', f"image task {TOP_LAYER[it]}", LAYERS) for it in KINDS),
    *(probe("workdir", it, "pwd", "/srv/other", ELSEWHERE) for it in ("solution", "test", "health", "setup")),
    *(probe("images-workdir", it, "pwd", "/srv/job") for it in ("solution", "collect")),
    *(probe("has-bash", it, "[[ a == a* ]] && echo bash", "bash") for it in ("health", "setup", "collect")),
    *(probe("bash-env", it, "greet", "hello", BASH_ENV) for it in ("solution", "test")),
    probe("bash-env", "collect", "greet", "hello", BASH_ENV, ack=Other(0, INTERACTIVE)),
    *(probe("input-and-umask", it, NO_INPUT, "1 0022") for it in ("solution", "test")),
    probe("default-user", "solution", WHO, ROOT),
    probe("default-user", "test", WHO, ROOT, AGENT_IS_DEV),
    probe("images-path", "solution", "tool", "tool"),
    probe("no-profile", "solution", 'echo "${PROFILE-unread}"', "unread"),
    probe("no-bashrc", "test", 'echo "${BASHRC-unread}"', "unread", ack=Other(0, INTERACTIVE)),
    probe("debian-frontend", "solution", 'echo "$DEBIAN_FRONTEND"', "noninteractive"),
    probe(
        "tasks-home",
        "solution",
        'echo "$HOME"',
        "/srv/other",
        AGENT_IS_DEV | {"environment": {"env": {"HOME": "/srv/other"}}},
    ),
    probe("images-home", "solution", 'echo "$HOME"', "/srv/job", AGENT_IS_DEV, SERVES, ack=Other(0, BY_SU)),
    probe(
        "unlisted-user",
        "test",
        'echo "$(id -u) $(id -g) $HOME"',
        "4321 0 /",
        {"verifier": {"user": 4321}},
        ack=Other(0, f"{BY_SU}, and stays root for a number that has no name"),
    ),
    probe(
        "default-of-variable",
        "test",
        'echo "$A"',
        "fallback",
        {"verifier": {"env": {"A": "${CONFORMANCE_NEVER_SET:-fallback}"}}},
    ),
    Case(
        "test-awkward-variable",
        'printf %s "$A" | cmp - /tests/expected',
        config={"verifier": {"env": {"A": AWKWARD}}},
        files={"tests/expected": AWKWARD},
    ),
    Case(
        "test-shebang",
        files={
            "tests/test.sh": "#!/usr/bin/python3\nprint(3 / 4, file=open('/logs/verifier/reward.txt', 'w'))\n"
        },
        docker=0.75,
    ),
    Case("test-no-shebang", files={"tests/test.sh": f"[[ -n $BASH_VERSION ]] && {gives(1)}\n"}),
    Case(
        "solution-shebang",
        "[ -e answer ]",
        files={"solution/solve.sh": "#!/usr/bin/python3\nopen('answer', 'w').close()\n"},
    ),
    Case("solution-fails", "[ -e answer ]", "touch answer; exit 3"),
    Case(
        "collect-own-user",
        says("cat /tmp/seen", DEV),
        config={"verifier": {"collect": [{"command": f"{WHO} > /tmp/seen", "user": "dev"}]}},
        image=FURNISHED,
    ),
    Case(
        "collect-goes-on-after-failure",
        says("cat /tmp/log", "agent one two"),
        "printf agent > /tmp/log",
        config={
            "verifier": {
                "collect": [{"command": f"printf ' {it}' >> /tmp/log; false"} for it in ("one", "two")]
            }
        },
    ),
    Case("health-retries", says("wc -l < /tmp/tries", "3"), config=health(retries=3)),
    Case("health-gives-up", config=health(retries=2), docker=UNHEALTHY),
    Case("health-start-period", config=health(retries=1, start_period_sec=60, start_interval_sec=0.1)),
]
