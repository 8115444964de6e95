"""One request to a vision model, in OpenAI's or Anthropic's form."""

import base64
import os
from collections.abc import Sequence
from typing import Any

import msgspec
import urllib3

from aos_operator.api.endpoint import ModelApi
from aos_operator.grading.checks.case import MIB, CheckError
from aos_operator.grading.scorecard import JUDGE_KEY_VARIABLE, Judge
from aos_operator.outbound.pool import pool_for
from aos_operator.stream.text import one_line

TRIES = 3
_TIMEOUT = urllib3.Timeout(connect=10, read=120)
_RETRY = urllib3.Retry(
    TRIES - 1,
    allowed_methods=None,
    status_forcelist=(408, 429, *range(500, 600)),
    backoff_factor=1,
    respect_retry_after_header=False,
    raise_on_status=False,
)


def ask(judge: Judge, parts: Sequence[str | bytes]) -> str:
    """`parts` are texts and PNG images."""
    is_anthropic = judge.api == ModelApi.ANTHROPIC
    content = [_part(it, is_anthropic) for it in parts]
    body: dict[str, Any] = {"model": judge.name, "messages": [{"role": "user", "content": content}]}
    body |= {"max_tokens": 1024} if is_anthropic else {}
    status, answer = _post(judge, body | {"temperature": 0}, is_anthropic)
    if status == 400 and b"temperature" in answer:  # reasoning models refuse it
        status, answer = _post(judge, body, is_anthropic)
    said = one_line(answer.decode(errors="replace"), 160)
    if status != 200:
        raise CheckError(f"the judge {judge.name} answered {status}: {said}")
    try:
        reply = msgspec.json.decode(answer)
        if is_anthropic:
            return "".join(block["text"] for block in reply["content"] if block["type"] == "text")
        return str(reply["choices"][0]["message"]["content"] or "")
    except (msgspec.DecodeError, LookupError, TypeError) as error:
        raise CheckError(f"the judge {judge.name} did not answer as {judge.api} does: {said}") from error


def _part(part: str | bytes, is_anthropic: bool) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    data = base64.b64encode(part).decode()
    if is_anthropic:
        return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}
    return {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}


def _post(judge: Judge, body: dict[str, Any], is_anthropic: bool) -> tuple[int, bytes]:
    headers = {"anthropic-version": "2023-06-01"} if is_anthropic else {}
    if key := os.environ.get(JUDGE_KEY_VARIABLE, "").strip():
        headers |= {"x-api-key": key} if is_anthropic else {"Authorization": f"Bearer {key}"}
    url = f"{judge.url}/{'messages' if is_anthropic else 'chat/completions'}"
    try:
        with pool_for(url, headers=headers, retries=_RETRY, timeout=_TIMEOUT) as pool:
            # A redirect would take the key elsewhere.
            response = pool.request("POST", url, json=body, redirect=False, preload_content=False)
            answer = response.read(MIB)
    except (urllib3.exceptions.HTTPError, ValueError) as error:
        cause = type(getattr(error, "reason", error)).__name__
        raise CheckError(f"the judge at {url} gave no answer in {TRIES} tries ({cause})") from error
    is_shown = response.status != 200
    return response.status, answer.replace(key.encode(), b"[key]") if key and is_shown else answer
