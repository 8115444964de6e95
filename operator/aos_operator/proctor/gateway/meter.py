"""Measures one turn from the bytes of its response: latency, tokens, cost, and whose fault an error was."""

from collections.abc import Callable
from http import HTTPStatus

from aos_operator.outbound.parsing import EventSplitter, ObjectSplitter, parse_json
from aos_operator.outbound.provider_errors import (
    MAX_DESCRIPTION_CHARS,
    Fault,
    ProviderError,
    classify,
    error_in_body,
    error_in_response,
)
from aos_operator.proctor.buffers import Spool
from aos_operator.proctor.gateway.probe import ProbeFailure
from aos_operator.proctor.gateway.provider_tools import ProviderToolCalls
from aos_operator.proctor.gateway.response_parsers import PARSERS, ParsedResponse
from aos_operator.proctor.gateway.routes import GEMINI_STREAM
from aos_operator.proctor.gateway.usage import Usage
from aos_operator.protocol.messages import TokenPrices
from aos_operator.stream.events import AGENT_LEFT, Turn
from aos_operator.stream.terms import Cause
from aos_operator.stream.text import one_line

# A longer response still reaches the agent in full, but is not stored.
MAX_STORED_RESPONSE_BYTES = 8 * 2**20
_BYTES_PER_TOKEN = 4


class Meter:
    """Call `begin`, `feed` for each chunk, `end_of_body`, then `turn`. The caller supplies all times.

    `turn` also works after any earlier step, for a response that was cut short.
    """

    def __init__(
        self,
        route: str,
        sent: float,
        request_bytes: int,
        automatic_tool_calls: int = 0,
        on_event: Callable[[object], None] | None = None,
        tokens_in: int = 0,
    ) -> None:
        """`automatic_tool_calls` counts the tools that the provider runs without the model calling them.

        `on_event` is given the JSON of each streamed event, or of a whole response. `tokens_in` is an
        estimate, for a turn whose usage is not reported. By default the request's size gives it.
        """
        self._on_event = on_event
        self._route = route
        self._sent = sent
        self._request_bytes = request_bytes
        self._tokens_in = tokens_in or request_bytes // _BYTES_PER_TOKEN
        self._automatic_tool_calls = automatic_tool_calls
        self._parsed = ParsedResponse()
        self._tool_calls = ProviderToolCalls()
        self._status: int | None = None
        self._content_type = ""
        self._events: EventSplitter | ObjectSplitter | None = None
        self._event_count = 0
        self._first_output: float | None = None
        self._first_answer: float | None = None
        self._error: ProviderError | None = None
        self._connection_error = ""
        self._received = 0
        self.body = Spool()
        self.last_chunk_at = sent
        self.probe_failure: ProbeFailure | None = None  # from a probe made while this turn failed or stalled

    @property
    def is_complete(self) -> bool:
        return self._parsed.is_complete

    @property
    def was_abandoned(self) -> bool:
        """Whether the agent disconnected before the endpoint finished or failed. Valid once the turn has
        ended.
        """
        return not (self.is_complete or self.has_error or self._connection_error)

    @property
    def has_error(self) -> bool:
        return self._error is not None

    @property
    def needs_probe(self) -> bool:
        return self._error is not None and classify(self._error) is Fault.UNCLEAR

    @property
    def has_whole_body(self) -> bool:
        return len(self.body) == self._received

    def begin(self, status: int, content_type: str) -> None:
        self._status, self._content_type = status, content_type
        if status >= HTTPStatus.MULTIPLE_CHOICES:
            self._error = ProviderError(http_status=status)
        elif self._route == GEMINI_STREAM and content_type != "text/html":
            self._events = ObjectSplitter()
        elif content_type == "text/event-stream":
            self._events = EventSplitter()

    def feed(self, chunk: bytes, now: float) -> None:
        self._received += len(chunk)
        if self._received <= MAX_STORED_RESPONSE_BYTES:
            self.body += chunk
        else:
            self.body.clear()
        self.last_chunk_at, self.probe_failure = now, None
        for data in self._events.feed(chunk) if self._events else ():
            self._read_event(data)
        if self._first_output is None and self._parsed.has_output:
            self._first_output = now
        if self._first_answer is None and self._parsed.has_answer:
            self._first_answer = now

    def _read_event(self, data: bytes) -> None:
        self._event_count += 1
        self._parsed.is_complete |= data == b"[DONE]"
        event = parse_json(data)
        self._read_json(event)
        # Azure first reports a failure with no reason, and gives the reason in a later event.
        if self._error in (None, ProviderError()):
            self._error = error_in_body(event) or self._error

    def _read_json(self, body: object) -> None:
        PARSERS[self._route](body, self._parsed)
        self._tool_calls.read(body)
        if self._on_event:
            self._on_event(body)

    def end_of_body(self) -> None:
        if self._events is None and self._status is not None and self.has_whole_body:
            content = bytes(self.body)
            self._read_json(parse_json(content))
            self._error = error_in_response(self._status, self._content_type, content)
        elif self._events and not (self.is_complete or self._parsed.has_stopped or self._error):
            self._connection_error = "the endpoint closed the stream before its end"
            return
        self._parsed.is_complete = True

    def connection_failed(self, message: str) -> None:
        self._connection_error = message

    def turn(self, now: float, prices: TokenPrices | None) -> Turn:
        error, fault = self._outcome()
        endpoint_failed = fault in (Fault.ENDPOINT, Fault.OUT_OF_CREDIT)
        usage = self._parsed.usage.plausible(has_output=self._parsed.has_output)
        billed = usage.plus(self._parsed.side_usage)
        # Unless the request was rejected, the model did work, so a missing usage must not make the turn free.
        is_free = endpoint_failed or (self.has_error and not self._parsed.has_output)
        estimate = Usage() if is_free else self._estimate_missing(usage)
        tool_calls = max(self._tool_calls.count, 0 if is_free else self._automatic_tool_calls)
        usd = billed.cost(prices)
        if tool_calls and prices and prices.tool_call:
            usd = (usd or 0.0) + tool_calls * prices.tool_call
        return Turn(
            at=now,
            route=self._route,
            sent=self._sent,
            status=self._status,
            error=error,
            endpoint_failed=endpoint_failed,
            out_of_credit=fault is Fault.OUT_OF_CREDIT,
            latency=round(now - self._sent, 4),
            time_to_first_token=None
            if self._first_output is None
            else round(self._first_output - self._sent, 4),
            time_per_output_token=self._time_per_output_token(usage, now),
            input_tokens=billed.input,
            cached_tokens=billed.cached,
            cache_write_tokens=billed.cache_write,
            output_tokens=billed.output,
            context_tokens=None
            if usage.input is None or usage.output is None
            else usage.input + usage.output,
            request_bytes=self._request_bytes,
            provider_tool_calls=tool_calls,
            usd=usd,
            estimated_tokens=(estimate.input or 0) + (estimate.output or 0),
            estimated_usd=estimate.cost(prices) or 0.0,
        )

    def _estimate_missing(self, usage: Usage) -> Usage:
        """Estimate the missing counts from sizes, but never below a count that the endpoint once reported."""
        highest = self._parsed.usage.highest
        tokens_in = max(self._tokens_in, highest.input or 0)
        tokens_out = self._event_count if self._events else self._received // _BYTES_PER_TOKEN
        return Usage(
            input=tokens_in if usage.input is None else None,
            output=max(tokens_out, highest.output or 0) if usage.output is None else None,
        )

    def _outcome(self) -> tuple[str, Fault | None]:
        """Return the turn's error message, and whose fault the error is."""
        if self._error:
            fault = classify(self._error)
            return self._error.describe(), self._fault_from_probe() if fault is Fault.UNCLEAR else fault
        if self.is_complete:
            return "", None
        if self._connection_error:
            return one_line(self._connection_error, MAX_DESCRIPTION_CHARS), Fault.ENDPOINT
        if self.probe_failure:
            return one_line(self.probe_failure.message, MAX_DESCRIPTION_CHARS), self._fault_from_probe()
        return AGENT_LEFT, None

    def _fault_from_probe(self) -> Fault:
        if self.probe_failure is None:
            return Fault.REQUEST
        return Fault.OUT_OF_CREDIT if self.probe_failure.cause is Cause.OUT_OF_CREDIT else Fault.ENDPOINT

    def _time_per_output_token(self, usage: Usage, now: float) -> float | None:
        """Reasoning is often hidden or summarised, so if its token count is known, time only the answer."""
        first = self._first_answer if usage.reasoning else self._first_output
        after_first = (usage.output or 0) - (usage.reasoning or 0) - 1
        if first is None or not self.is_complete or self.has_error or after_first < 1:
            return None
        return round((now - first) / after_first, 6)


class ReplayMeter(Meter):
    """Measures a turn whose answer no agent reads, and whose figures are compared between servers."""

    def _outcome(self) -> tuple[str, Fault | None]:
        """Some servers end a stream at once, and with no error, when the prompt overflows their context."""
        if self.is_complete and not (self.has_error or self._parsed.has_output or self._parsed.has_stopped):
            return "the response held no answer", Fault.REQUEST
        return super()._outcome()

    def _time_per_output_token(self, usage: Usage, now: float) -> float | None:
        """MLPerf times the reasoning that is streamed, whether or not the server also counts it apart."""
        is_streamed = self._parsed.has_reasoning
        return super()._time_per_output_token(usage._replace(reasoning=None) if is_streamed else usage, now)
