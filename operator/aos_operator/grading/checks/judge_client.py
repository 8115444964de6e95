"""Puts one grading's questions to the judge: retries failures, decides who caused them, and logs the cost.

An endpoint's error text cannot tell a broken judge from an image that the judge rejects. So after an
unclear failure the same question is asked about a blank image, as a control.
"""

import time
from collections.abc import Sequence
from pathlib import Path

import msgspec

from aos_operator.grading.checks.case import ExcusedError, UngradableError
from aos_operator.grading.checks.vision import ask
from aos_operator.grading.checks.vision_reply import Failure, Part, Reply
from aos_operator.grading.scorecard import JudgeSettings

MAX_TRIES = 7  # the waits between them add up to 63 s
MAX_DENIED_TRIES = 2
MAX_TRIES_WITH_CONTROL_ANSWERED = 3
MAX_LOST_SECONDS = 300.0  # in failed tries and waits, over all the questions of a grading
_DENIALS = (Failure.DENIED, Failure.OUT_OF_CREDIT)


class JudgeClient:
    def __init__(self, judge: JudgeSettings, spend_log: str | None) -> None:
        self.name = judge.name
        self._judge = judge
        self._spend_log = spend_log
        self._lost_seconds = 0.0
        self._outage: str | None = None
        self.is_out_of_credit = False

    def answer(self, question: Sequence[Part], control: Sequence[Part]) -> str:
        """Raises CheckError for an outage, and UngradableError if the agent's image may be the cause."""
        if self._outage:
            raise ExcusedError(self._outage)
        controls_answered = 0
        for tries in range(1, MAX_TRIES + 1):
            started = time.monotonic()
            reply = self._ask(question)
            if reply.failure is None:
                return reply.text
            if reply.failure is Failure.WITHHELD:
                raise UngradableError(reply.text)
            if reply.failure is Failure.UNCLEAR:
                controls_answered += self._ask(control).failure in (None, Failure.WITHHELD)
            self._lost_seconds += time.monotonic() - started
            wait = max(2.0 ** (tries - 1), reply.retry_after)
            if (
                tries >= (MAX_DENIED_TRIES if reply.failure in _DENIALS else MAX_TRIES)
                or controls_answered == MAX_TRIES_WITH_CONTROL_ANSWERED
                or self._lost_seconds + wait > MAX_LOST_SECONDS
            ):
                break
            self._lost_seconds += wait
            time.sleep(wait)
        if controls_answered == MAX_TRIES_WITH_CONTROL_ANSWERED:
            raise UngradableError(f"{reply.text}, though it answers about a blank image")
        self._outage = f"{reply.text} (try {tries})"
        self.is_out_of_credit = reply.failure is Failure.OUT_OF_CREDIT
        raise ExcusedError(self._outage)

    def _ask(self, parts: Sequence[Part]) -> Reply:
        reply = ask(self._judge, parts)
        if self._spend_log:
            with Path(self._spend_log).open("ab") as log:
                log.write(msgspec.json.encode(reply.spend) + b"\n")
        return reply
