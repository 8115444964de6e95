"""How steps are scored, and what one step leaves for the next."""

from tests.conformance.case import NO_REWARD, Case, Other, Step, gives, says
from tests.conformance.cases.processes import ANSWERS, AWAIT_SERVER, DETACHED
from tests.conformance.images import FURNISHED

FINAL = {"multi_step_reward_strategy": "final"}
SILENT = Step(grader="exit 0")
SLOW = Step(grader="sleep 600", config={"verifier": {"timeout_sec": 8}})
NOT_REACHED = "a step that is not reached counts as 0"


def worth(reward, **config):
    return Step(grader=gives(reward), config=config)


def emptied(path):
    """Two steps, which both pass if the file that the first agent made is gone for the second."""
    return Step(f"[ -e {path} ]", f"touch {path}"), Step("[ -e gone ]", f"[ -e {path} ] || touch gone")


CASES = [
    Case("steps-mean", steps=(worth(1), worth(0), worth(0.5)), docker=0.5),
    Case("steps-final", steps=(worth(1), worth(0.25)), config=FINAL, docker=0.25),
    Case("steps-minimum-met", steps=(worth(0.5, min_reward=0.5), worth(1)), docker=0.75),
    Case("steps-minimum-missed", steps=(worth(1), worth(0.25, min_reward=0.5), worth(0)), docker=0.625),
    Case(
        "steps-minimum-missed-final", steps=(worth(0.25, min_reward=1), worth(1)), config=FINAL, docker=0.25
    ),
    Case("steps-minimum-of-absent-key", steps=(worth(0.5, min_reward={"style": 0}), worth(1)), docker=0.5),
    Case("steps-silent-grader", steps=(worth(1), worth(0.5), SILENT, worth(0)), docker=0.75),
    Case("steps-silent-grader-first", steps=(SILENT, worth(1)), docker=NO_REWARD),
    Case("steps-silent-grader-final", steps=(worth(1), SILENT), config=FINAL, docker=NO_REWARD),
    Case("steps-slow-grader", steps=(worth(0.5), SLOW, worth(1)), docker=0.5),
    Case(
        "steps-go-on-after-timeout",
        steps=(Step("false", "sleep 600", config={"agent": {"timeout_sec": 8}}), worth(1)),
        docker=0.5,
    ),
    Case("steps-setup-fails", steps=(worth(1), Step(setup="exit 1")), ours=Other(0.5, NOT_REACHED)),
    Case(
        "steps-share-files-and-processes",
        steps=(
            Step(solution="sleep 654 & echo $! > pid"),
            Step("[ -e alive ]", "kill -0 $(cat pid) && touch alive"),
        ),
    ),
    Case(
        "steps-workdir-covers-files",
        steps=(
            Step(solution="echo agent > data"),
            Step(
                says("cat data", "step") + " && [ -e setup.sh ]", setup="true", files={"workdir/data": "step"}
            ),
        ),
    ),
    Case(
        "steps-tests-cover-tasks",
        steps=(Step(says("cat /tests/a /tests/b", "taskstep"), files={"tests/b": "step"}),),
        files={"tests/a": "task", "tests/b": "task"},
    ),
    Case(
        "steps-variables-cover-tasks",
        steps=(Step('[ "$A $B" = "task step" ]', config={"verifier": {"env": {"B": "step"}}}),),
        config={"verifier": {"env": {"A": "task", "B": "task"}}},
    ),
    Case(
        "steps-hide-earlier-tests",
        steps=(
            Step(),
            Step("[ -e gone ]", "[ -e /tests/test.sh -o -e /logs/verifier/reward.txt ] || touch gone"),
        ),
    ),
    Case("steps-empty-images-tests", steps=(Step("[ ! -e /tests/fixture ]"),), image=FURNISHED),
    Case("steps-setup-leaves-server", steps=(Step(ANSWERS, AWAIT_SERVER, setup=DETACHED["nohup"]),)),
    Case(
        "steps-grader-leaves-server",
        steps=(Step(grader=f"{DETACHED['nohup']}\n{AWAIT_SERVER}; {gives(1)}"), Step(ANSWERS)),
    ),
    Case("steps-empty-agent-logs", steps=emptied("/logs/agent/note")),
    Case(
        "steps-empty-artifacts-folder",
        steps=emptied("/logs/artifacts/note"),
        ack=Other(0.5, "ack copies /logs/artifacts after a step, and Docker moves it"),
    ),
    Case(
        "steps-separate-verifiers",
        steps=(
            Step("[ -e /srv/a ] && touch /tmp/graded", "touch /srv/a"),
            Step("[ -e /srv/a -a ! -e /tmp/graded ]"),
        ),
        config={"artifacts": ["/srv/a"], "verifier": {"environment_mode": "separate"}},
        ours=Other(0.5, "one verifier's pod grades all steps"),
    ),
]
