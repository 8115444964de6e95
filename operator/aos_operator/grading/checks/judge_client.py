"""Sends questions to the judge's endpoint, retries failures, decides who caused them, and logs the cost.

An endpoint's error message does not show whether the judge is broken or has rejected this image. So after
an unclear failure, the same question is asked about a blank image, as a control.
"""

import base64
import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import urllib3

from aos_operator.api.endpoint import ModelApi
from aos_operator.grading.checks.context import MIB, ExcusedError, UngradableError
from aos_operator.grading.checks.judge_reply import Failure, Part, Reply, read_reply, request_spend
from aos_operator.grading.scorecard import JUDGE_KEY_VARIABLE, JudgeSettings
from aos_operator.outbound.route import pool_for

_MAX_ANSWER_SECONDS = 120
_TIMEOUT = urllib3.Timeout(connect=10, read=_MAX_ANSWER_SECONDS)
_RETRY = False  # JudgeClient does the retrying
_FAILED_AFTER_SENDING = (urllib3.exceptions.ReadTimeoutError, urllib3.exceptions.ProtocolError, TimeoutError)


MAX_TRIES = 7  # the waits between them add up to 63 s
MAX_DENIED_TRIES = 2
MAX_TRIES_WITH_CONTROL_ANSWERED = 3
MAX_LOST_SECONDS = 300.0  # spent on failed tries and waits, over all of a grading's questions
_DENIALS = (Failure.DENIED, Failure.OUT_OF_CREDIT)


class JudgeClient:
    """Asks the questions of one task's grading. After an outage, later questions fail at once."""

    def __init__(self, judge: JudgeSettings, spend_log: str | None) -> None:
        self.name = judge.name
        self._judge = judge
        self._spend_log = spend_log
        self._lost_seconds = 0.0
        self._outage: str | None = None
        self.is_out_of_credit = False

    def answer(self, question: Sequence[Part], control: Sequence[Part]) -> str:
        """Return the judge's answer. `control` is the same question with a blank image.

        Raises ExcusedError for an outage, and UngradableError if the agent's image may be the cause.
        """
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


class _Response(NamedTuple):
    status: int
    content: bytes
    retry_after: float


def ask(judge: JudgeSettings, parts: Sequence[Part]) -> Reply:
    """Send one request, in the format of OpenAI or Anthropic. A failure is returned, not raised."""
    is_anthropic = judge.api == ModelApi.ANTHROPIC
    content = [_encode_part(it, is_anthropic) for it in parts]
    body: dict[str, Any] = {"model": judge.name, "messages": [{"role": "user", "content": content}]}
    body |= {"max_tokens": 1024} if is_anthropic else {}
    try:
        response = _post(judge, body | {"temperature": 0}, is_anthropic)
        if response.status == 400 and b"temperature" in response.content:  # reasoning models reject it
            response = _post(judge, body, is_anthropic)
    except (urllib3.exceptions.HTTPError, OSError, ValueError) as error:
        message = f"the judge at {judge.url} gave no answer: {type(error).__name__}"
        if isinstance(error, _FAILED_AFTER_SENDING):
            return Reply(message, Failure.UNCLEAR, request_spend(judge, parts))
        return Reply(message, Failure.UNAVAILABLE)
    reply = read_reply(judge, parts, response.status, response.content)
    return reply._replace(retry_after=response.retry_after)


def _encode_part(part: Part, is_anthropic: bool) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    data = base64.b64encode(part).decode()
    if is_anthropic:
        return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}
    return {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}


def _post(judge: JudgeSettings, body: dict[str, Any], is_anthropic: bool) -> _Response:
    headers = {"anthropic-version": "2023-06-01"} if is_anthropic else {}
    if key := os.environ.get(JUDGE_KEY_VARIABLE, "").strip():
        headers |= {"x-api-key": key} if is_anthropic else {"Authorization": f"Bearer {key}"}
    url = f"{judge.url}/{'messages' if is_anthropic else 'chat/completions'}"
    deadline, content = time.monotonic() + _MAX_ANSWER_SECONDS, b""
    with pool_for(url, headers=headers, retries=_RETRY, timeout=_TIMEOUT) as pool:
        # Do not follow redirects, which would send the key to another host.
        response = pool.request("POST", url, json=body, redirect=False, preload_content=False)
        # The read timeout alone would never end a response that sends spaces to keep its connection open.
        while len(content) < MIB and (chunk := response.read1(MIB)):
            content += chunk
            if time.monotonic() > deadline:
                raise TimeoutError
    # Mask the key if it is echoed. A short placeholder key such as "x" would match inside a valid answer.
    is_masked = key and (response.status != 200 or len(key) >= 8)
    masked = content.replace(key.encode(), b"[key]") if is_masked else content
    return _Response(response.status, masked, _retry_after(response))


def _retry_after(response: urllib3.BaseHTTPResponse) -> float:
    try:
        return urllib3.Retry().get_retry_after(response) or 0.0
    except urllib3.exceptions.InvalidHeader:
        return 0.0
