"""How reward files are read."""

from tests.conformance.case import NO_REWARD, REFUSED, Case, Other, gives

OUT_OF_RANGE = "a reward must be from 0 to 1"


def gives_json(text):
    return gives(text, "reward.json")


CASES = [
    Case("reward-fraction", grader=gives(" 2.5e-1 "), docker=0.25),
    Case("reward-among-keys", grader=gives_json('{"seconds": 90, "reward": 0.5}'), docker=0.5),
    Case("reward-only-key", grader=gives_json('{"accuracy": 0.125}'), docker=0.125),
    Case("reward-json-wins", grader=gives_json('{"reward": 0.25}') + f"; {gives(1)}", docker=0.25),
    Case("reward-bad-json-wins", grader=f"{gives_json('{')}; {gives(1)}", docker=NO_REWARD),
    Case("reward-despite-exit-code", grader=f"{gives(0.5)}; exit 1", docker=0.5),
    Case("reward-missing", grader="exit 0", docker=NO_REWARD),
    Case("reward-empty", grader=": > /logs/verifier/reward.txt", docker=NO_REWARD),
    Case("reward-nan", grader=gives("nan"), docker=NO_REWARD),
    Case("reward-planted", solution=gives_json('{"reward": 1}'), grader=gives(0), docker=0),
    Case(
        "reward-before-timeout",
        grader=f"{gives(1)}; sleep 600",
        config={"verifier": {"timeout_sec": 8}},
        docker=NO_REWARD,
    ),
    Case(
        "reward-above-1",
        grader="echo $((1 + 1)) > /logs/verifier/reward.txt",
        docker=2,
        ours=Other(NO_REWARD, OUT_OF_RANGE),
    ),
    Case("reward-below-0-plainly", grader=gives(-1), docker=-1, ours=Other(REFUSED, OUT_OF_RANGE)),
]
