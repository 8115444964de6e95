"""Measures one turn from the bytes of its response. It is told the time."""

from http import HTTPStatus

import msgspec

from aos_operator.link.messages import TokenPrices
from aos_operator.proctor.gateway.dialects import READERS, Heard, error_message
from aos_operator.proctor.gateway.sse import EventSplitter
from aos_operator.stream.events import Turn
from aos_operator.stream.text import one_line

# Of a response's body. A longer one still passes through whole.
KEPT_RESPONSE = 8 * 2**20

# Besides every 5xx. Any other refusal is of the request, and so the agent's own affair.
_ENDPOINTS_FAULT = (
    HTTPStatus.UNAUTHORIZED,
    HTTPStatus.PAYMENT_REQUIRED,
    HTTPStatus.FORBIDDEN,
    HTTPStatus.REQUEST_TIMEOUT,
    HTTPStatus.TOO_MANY_REQUESTS,
)


def describe_refusal(status: int, body: bytes) -> str:
    return one_line(f"HTTP {status}: {error_message(_json(body)) or body.decode(errors='replace')}", 300)


def cost(heard: Heard, prices: TokenPrices | None) -> float | None:
    if prices is None or (heard.input_tokens is None and heard.output_tokens is None):
        return None
    cached, written = heard.cached_tokens or 0, heard.cache_write_tokens or 0
    fresh = max(0, (heard.input_tokens or 0) - cached - written)
    input_cost = fresh * prices.input + cached * prices.cached + written * prices.cache_write
    return (input_cost + (heard.output_tokens or 0) * prices.output) / 1e6


class Meter:
    def __init__(self, route: str, sent: float) -> None:
        self._route = route
        self._sent = sent
        self._heard = Heard()
        self._status: int | None = None
        self._events: EventSplitter | None = None
        self._first_output: float | None = None
        self._broken = ""
        self._received = 0
        self.body = bytearray()

    @property
    def is_complete(self) -> bool:
        return self._heard.is_complete

    @property
    def has_whole_body(self) -> bool:
        return len(self.body) == self._received

    def begin(self, status: int, content_type: str) -> None:
        self._status = status
        if content_type == "text/event-stream" and status < HTTPStatus.BAD_REQUEST:
            self._events = EventSplitter()

    def feed(self, chunk: bytes, now: float) -> None:
        self._received += len(chunk)
        if self._received <= KEPT_RESPONSE:
            self.body += chunk
        for data in self._events.feed(chunk) if self._events else ():
            self._heard.is_complete |= data == b"[DONE]"
            READERS[self._route](_json(data), self._heard)
        if self._first_output is None and self._heard.has_output:
            self._first_output = now

    def end_of_body(self) -> None:
        if self._events is None:
            READERS[self._route](_json(bytes(self.body)), self._heard)
        self._heard.is_complete = True

    def connection_failed(self, why: str) -> None:
        self._broken = why

    def turn(self, now: float, prices: TokenPrices | None) -> Turn:
        heard, (error, endpoint_failed) = self._heard, self._error()
        known = heard.input_tokens is not None and heard.output_tokens is not None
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
            usd=cost(heard, prices),
        )

    def _error(self) -> tuple[str, bool]:
        if self._status is not None and self._status >= HTTPStatus.MULTIPLE_CHOICES:
            theirs = self._status >= HTTPStatus.INTERNAL_SERVER_ERROR or self._status in _ENDPOINTS_FAULT
            return describe_refusal(self._status, bytes(self.body)), theirs
        if error := self._heard.error or self._broken:
            return one_line(error, 300), True
        return ("", False) if self.is_complete else ("the agent left before the answer was whole", False)

    def _time_per_output_token(self, now: float) -> float | None:
        heard = self._heard
        # Reasoning that is not streamed was produced before the first token that was.
        hidden = 0 if heard.has_reasoning else heard.reasoning_tokens or 0
        after_first = (heard.output_tokens or 0) - hidden - 1
        if self._first_output is None or not heard.is_complete or after_first < 1:
            return None
        return round((now - self._first_output) / after_first, 6)


def _json(data: bytes) -> object:
    try:
        return msgspec.json.decode(data)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
