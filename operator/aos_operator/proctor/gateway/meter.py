"""Measures one turn from the bytes of its response. It is told the time."""

import re
from http import HTTPStatus

import msgspec

from aos_operator.link.messages import TokenPrices
from aos_operator.proctor.gateway.dialects import READERS, Heard, error_message
from aos_operator.store.sse import EventSplitter
from aos_operator.stream.events import Turn
from aos_operator.stream.text import one_line

# Of a response's body. A longer one still passes through whole.
KEPT_RESPONSE = 8 * 2**20
_BYTES_PER_TOKEN = 4

# Throttled or unavailable: no request is wrong in a way that gives these.
_ENDPOINTS_FAULT = (429, 502, 503, 504, 529)
# Plainly about the request, such as a context that is too long.
_REQUESTS_FAULT = (400, 413, 422)
_ENDPOINTS_ERROR_EVENT = re.compile(
    "overload|rate.?limit|server.?error|api_error|unavailable|time.?out", re.IGNORECASE
)


def describe_refusal(status: int, body: bytes) -> str:
    return one_line(f"HTTP {status}: {error_message(_json(body)) or body.decode(errors='replace')}", 300)


def is_ambiguous(status: int) -> bool:
    """Whether such a refusal can come from a bad request as well as from a broken endpoint."""
    return status not in _ENDPOINTS_FAULT + _REQUESTS_FAULT


def cost(heard: Heard, prices: TokenPrices | None) -> float | None:
    if prices is None or (heard.input_tokens is None and heard.output_tokens is None):
        return None
    cached, written = heard.cached_tokens or 0, heard.cache_write_tokens or 0
    fresh = max(0, (heard.input_tokens or 0) - cached - written)
    input_cost = fresh * prices.input + cached * prices.cached + written * prices.cache_write
    return (input_cost + (heard.output_tokens or 0) * prices.output) / 1e6


class Meter:
    def __init__(self, route: str, sent: float, request_bytes: int) -> None:
        self._route = route
        self._sent = sent
        self._request_bytes = request_bytes
        self._heard = Heard()
        self._status: int | None = None
        self._events: EventSplitter | None = None
        self._event_count = 0
        self._first_output: float | None = None
        self._first_answer: float | None = None
        self._broken = ""
        self._received = 0
        self.body = bytearray()
        self.last_heard = sent
        self.probe_failed = ""  # what the proctor's own question met while this turn was failing or silent

    @property
    def is_complete(self) -> bool:
        return self._heard.is_complete

    @property
    def has_whole_body(self) -> bool:
        return len(self.body) == self._received

    def begin(self, status: int, content_type: str) -> None:
        self._status = status
        if content_type == "text/event-stream" and status < HTTPStatus.MULTIPLE_CHOICES:
            self._events = EventSplitter()

    def feed(self, chunk: bytes, now: float, *, room_to_keep: bool = True) -> None:
        # A response that is not streamed has to be kept to be read at all.
        keep = self.has_whole_body and (room_to_keep or self._events is None)
        self._received += len(chunk)
        if keep and self._received <= KEPT_RESPONSE:
            self.body += chunk
        else:
            self.body.clear()
        self.last_heard, self.probe_failed = now, ""
        for data in self._events.feed(chunk) if self._events else ():
            self._event_count += 1
            self._heard.is_complete |= data == b"[DONE]"
            READERS[self._route](_json(data), self._heard)
        if self._first_output is None and (self._heard.has_answer or self._heard.has_reasoning):
            self._first_output = now
        if self._first_answer is None and self._heard.has_answer:
            self._first_answer = now

    def end_of_body(self) -> None:
        if self._events is None:
            READERS[self._route](_json(bytes(self.body)), self._heard)
        elif not (self._heard.is_complete or self._heard.has_stopped or self._heard.error):
            self._broken = "the endpoint closed the stream before its end"
            return
        self._heard.is_complete = True

    def connection_failed(self, why: str) -> None:
        self._broken = why

    def turn(self, now: float, prices: TokenPrices | None) -> Turn:
        heard, (error, endpoint_failed) = self._heard, self._error()
        known = heard.input_tokens is not None and heard.output_tokens is not None
        # Work was asked for and perhaps done, so leaving out the usage must not make it free.
        refused = endpoint_failed or heard.error or (self._status or 0) >= HTTPStatus.MULTIPLE_CHOICES
        guess = Heard() if refused else self._guess_missing_usage()
        return Turn(
            at=now,
            route=self._route,
            sent=self._sent,
            status=self._status,
            error=error,
            endpoint_failed=endpoint_failed,
            latency=round(now - self._sent, 4),
            time_to_first_token=None
            if self._first_output is None
            else round(self._first_output - self._sent, 4),
            time_per_output_token=self._time_per_output_token(now),
            input_tokens=heard.input_tokens,
            cached_tokens=heard.cached_tokens,
            cache_write_tokens=heard.cache_write_tokens,
            output_tokens=heard.output_tokens,
            context_tokens=(heard.input_tokens or 0) + (heard.output_tokens or 0) if known else None,
            request_bytes=self._request_bytes,
            usd=cost(heard, prices),
            estimated_tokens=(guess.input_tokens or 0) + (guess.output_tokens or 0),
            estimated_usd=cost(guess, prices) or 0.0,
        )

    def _guess_missing_usage(self) -> Heard:
        output = self._event_count if self._events else self._received // _BYTES_PER_TOKEN
        return Heard(
            input_tokens=self._request_bytes // _BYTES_PER_TOKEN
            if self._heard.input_tokens is None
            else None,
            output_tokens=output if self._heard.output_tokens is None else None,
        )

    def _error(self) -> tuple[str, bool]:
        if self._status is not None and self._status >= HTTPStatus.MULTIPLE_CHOICES:
            theirs = self._status in _ENDPOINTS_FAULT or bool(self.probe_failed)
            return describe_refusal(self._status, bytes(self.body)), theirs
        if self._heard.error:
            return one_line(self._heard.error, 300), bool(_ENDPOINTS_ERROR_EVENT.search(self._heard.error))
        if self.is_complete:
            return "", False
        if failure := self._broken or self.probe_failed:
            return one_line(failure, 300), True
        return "the agent left before the answer was whole", False

    def _time_per_output_token(self, now: float) -> float | None:
        """Reasoning is often hidden or summarised. Where its length is known, only the answer is timed."""
        reasoning = self._heard.reasoning_tokens
        first = self._first_answer if reasoning else self._first_output
        after_first = (self._heard.output_tokens or 0) - (reasoning or 0) - 1
        if first is None or not self.is_complete or after_first < 1:
            return None
        return round((now - first) / after_first, 6)


def _json(data: bytes) -> object:
    try:
        return msgspec.json.decode(data)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
