"""One request to a vision model, in OpenAI's or Anthropic's form."""

import base64
import os
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import urllib3

from aos_operator.api.endpoint import ModelApi
from aos_operator.grading.checks.case import MIB
from aos_operator.grading.checks.vision_reply import Failure, Part, Reply, read_reply, spend_of
from aos_operator.grading.scorecard import JUDGE_KEY_VARIABLE, JudgeSettings
from aos_operator.outbound.route import pool_for

_MAX_ANSWER_SECONDS = 120
_TIMEOUT = urllib3.Timeout(connect=10, read=_MAX_ANSWER_SECONDS)
_RETRY = False  # JudgeClient retries
_FAILED_AFTER_SENDING = (urllib3.exceptions.ReadTimeoutError, urllib3.exceptions.ProtocolError, TimeoutError)


class _Response(NamedTuple):
    status: int
    content: bytes
    retry_after: float


def ask(judge: JudgeSettings, parts: Sequence[Part]) -> Reply:
    is_anthropic = judge.api == ModelApi.ANTHROPIC
    content = [_part(it, is_anthropic) for it in parts]
    body: dict[str, Any] = {"model": judge.name, "messages": [{"role": "user", "content": content}]}
    body |= {"max_tokens": 1024} if is_anthropic else {}
    try:
        response = _post(judge, body | {"temperature": 0}, is_anthropic)
        if response.status == 400 and b"temperature" in response.content:  # reasoning models refuse it
            response = _post(judge, body, is_anthropic)
    except (urllib3.exceptions.HTTPError, OSError, ValueError) as error:
        message = f"the judge at {judge.url} gave no answer: {type(error).__name__}"
        if isinstance(error, _FAILED_AFTER_SENDING):
            return Reply(message, Failure.UNCLEAR, spend_of(judge, parts))
        return Reply(message, Failure.UNAVAILABLE)
    reply = read_reply(judge, parts, response.status, response.content)
    return reply._replace(retry_after=response.retry_after)


def _part(part: Part, is_anthropic: bool) -> dict[str, Any]:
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
        # A redirect would take the key elsewhere.
        response = pool.request("POST", url, json=body, redirect=False, preload_content=False)
        # The read timeout alone would never end a response that sends spaces to keep its connection open.
        while len(content) < MIB and (chunk := response.read1(MIB)):
            content += chunk
            if time.monotonic() > deadline:
                raise TimeoutError
    # A placeholder key such as "x" would also match the JSON around an answer.
    is_masked = key and (response.status != 200 or len(key) >= 8)
    masked = content.replace(key.encode(), b"[key]") if is_masked else content
    return _Response(response.status, masked, _retry_after(response))


def _retry_after(response: urllib3.BaseHTTPResponse) -> float:
    try:
        return urllib3.Retry().get_retry_after(response) or 0.0
    except urllib3.exceptions.InvalidHeader:
        return 0.0
