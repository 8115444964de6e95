"""The reply with which the scripted model solves a turn of a replay."""

from aos_operator.scripted.conversation import Call, Reply
from aos_operator.suites.mlperf.accuracy import recorded_scripts
from aos_operator.suites.mlperf.conversation import RecordedTurn


def recorded_reply(turn: RecordedTurn) -> Reply:
    """Return what the accuracy check looks for. A reply has one call, which runs every recorded command."""
    text = f"intent: {turn.intent_codes[0]}" if turn.intent_codes else "As recorded."
    script = "\n".join(recorded_scripts(turn))
    return Reply(text, Call("bash", {"command": script}) if script else None)
