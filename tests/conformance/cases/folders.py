"""What is in /tests, /solution, /logs and the working directory, and when."""

from tests.conformance.case import REFUSED, Case, Other, says
from tests.conformance.images import FURNISHED

REMOVED = "what the agent wrote in /tests and /logs/verifier is removed"

CASES = [
    Case("tests-come-after-agent", "[ -e unseen ]", "[ -e /tests/test.sh ] || touch unseen"),
    Case(
        "tests-keep-their-tree",
        says("cat /tests/deep/er/data /tests/.hidden", "ab"),
        files={"tests/deep/er/data": "a", "tests/.hidden": "b"},
    ),
    Case(
        "tests-ignored-file",
        "[ -e /tests/kept -a ! -e /tests/notes.log ]",
        files={
            ".harborignore": "kept\n",
            "tests/.harborignore": "*.log\n",
            "tests/kept": "a",
            "tests/notes.log": "b",
        },
    ),
    Case("tests-of-image-stay", says("cat /tests/fixture", "image"), image=FURNISHED),
    Case(
        "tests-of-image-seen-by-agent",
        says("cat copy", "image"),
        "cat /tests/fixture > copy",
        image=FURNISHED,
    ),
    Case("tests-cover-image", says("cat /tests/both", "task"), files={"tests/both": "task"}, image=FURNISHED),
    Case(
        "tests-cover-agent",
        says("cat /tests/expected", "task"),
        "mkdir -p /tests; echo agent > /tests/expected",
        files={"tests/expected": "task"},
    ),
    # A change of folder hides from `suite check` where the solution writes.
    Case(
        "agent-writes-in-tests",
        "[ -e /tests/note ]",
        "mkdir -p /tests; cd /tests; touch note",
        ours=Other(0, REMOVED),
    ),
    Case(
        "agent-writes-in-verifier-logs",
        "[ -e /logs/verifier/note ]",
        "cd /logs/verifier; touch note",
        ours=Other(0, REMOVED),
    ),
    Case(
        "agent-writes-in-verifier-logs-plainly",
        "[ -e /logs/verifier/note ]",
        "echo done > /logs/verifier/note",
        ours=Other(REFUSED, REMOVED),
    ),
    Case(
        "logs-open-to-any-user",
        "[ -e /logs/agent/a -a -e /logs/artifacts/b -a -e /tmp/open ]",
        "touch /logs/agent/a /logs/artifacts/b; [ -w /logs/verifier ] && touch /tmp/open",
        config={"agent": {"user": "nobody"}},
    ),
    Case("test-reads-own-output", "echo marker >&2; grep -qx marker /logs/verifier/test-stdout.txt"),
    Case(
        "solution-folder",
        says("cat answer", "/solution/solve.sh data"),
        'echo "$0 $(cat /solution/data)" > answer',
        files={"solution/data": "data"},
    ),
    Case("solution-stays-for-test", "[ -e /solution/solve.sh ]"),
    Case(
        "workdir-made-anew",
        "[ -e answer ]",
        "cd /; rm -r /workspace; mkdir /workspace; touch /workspace/answer",
    ),
    Case(
        "environment-folder-is-copied",
        says("cat in/put", "given"),
        files={"environment/in/put": "given"},
        ack=Other(0, "ack needs a Dockerfile, and a folder with one is not copied"),
    ),
]
