"""Answers one HTTP request with timed pieces of a response, and decides which requests meet a fault."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Callable, Sequence
from http import HTTPStatus
from itertools import accumulate
from typing import Any, NamedTuple

from aos_operator.outbound.inline_images import Text
from aos_operator.outbound.parsing import parse_json, text_at
from aos_operator.scripted.apis import chat_completions, gemini, messages, responses
from aos_operator.scripted.apis.common import Answer, Api, Stream, UnsupportedRequestError, server_sent_event
from aos_operator.scripted.conversation import Conversation, Json, Reply
from aos_operator.scripted.moves import OpenTask, next_reply
from aos_operator.scripted.script import Fault, Script

BYTES_PER_TOKEN = 4
MAX_PIECES = 256

_APIS: dict[str, Api] = {
    "chat/completions": chat_completions,
    "responses": responses,
    "responses/input_tokens": responses,
    "messages": messages,
    "messages/count_tokens": messages,
    "generateContent": gemini,
    "streamGenerateContent": gemini,
    "countTokens": gemini,
}
_COUNT_FIELDS: dict[str, tuple[str, Json]] = {
    "responses/input_tokens": ("input_tokens", {"object": "response.input_tokens"}),
    "messages/count_tokens": ("input_tokens", {}),
    "countTokens": ("totalTokens", {}),
}
_FAULT_STATUSES = {
    Fault.RATE_LIMIT: HTTPStatus.TOO_MANY_REQUESTS,
    Fault.OVERLOAD: HTTPStatus.SERVICE_UNAVAILABLE,
}
_PATH = re.compile(r"/*(?:v1\w*/)?(?:models/(?P<model>.+):)?(?P<route>.*)", re.DOTALL)


class Request(NamedTuple):
    method: str
    path: str
    body: bytes
    wants_events: bool = False  # Gemini's alt=sse
    # The task whose agent sent it, or "" for an agent of the whole stream. The gateway's probes have None.
    task: str | None = None
    images: int = 0  # how many were cut short in `body`


class Response(NamedTuple):
    status: int
    content_type: str
    pieces: list[tuple[float, bytes]]  # each with the seconds after the request at which it is due
    is_cut_short: bool = False  # the connection is dropped after the last piece


class ScriptedModel:
    def __init__(
        self,
        name: str,
        script: Script,
        open_tasks: Callable[[], Sequence[OpenTask]] = tuple,
        solution: Callable[[str], Reply] | None = None,
    ) -> None:
        """In a replay, `solution` gives the reply that solves a task's present turn."""
        self._solution = solution
        self._name = name
        self._script = script
        self._open_tasks = open_tasks
        self._turns: Counter[str | None] = Counter()

    def respond(self, request: Request) -> Response:
        path = _PATH.fullmatch(request.path)
        assert path is not None
        route, body = path["route"], parse_json(request.body)
        if request.method == "GET" and route.startswith("models"):
            return _whole(self._listing() if route == "models" else self._description())
        if request.method != "POST" or route not in _APIS:
            return _error(chat_completions, HTTPStatus.NOT_FOUND, f"it does not serve {request.path[:200]}")
        api = _APIS[route]
        if (path["model"] or text_at(body, "model")) != self._name:
            return _error(api, HTTPStatus.NOT_FOUND, f"it answers only to the name {self._name}")
        if route in _COUNT_FIELDS:
            field, rest = _COUNT_FIELDS[route]
            return _whole(rest | {field: self._input_tokens(request)})
        try:
            return self._turn(api, request, body, is_streamed=route == "streamGenerateContent")
        except UnsupportedRequestError as error:
            return _error(api, HTTPStatus.BAD_REQUEST, str(error))

    def _turn(self, api: Api, request: Request, body: Any, *, is_streamed: bool) -> Response:
        script, conversation = self._script, api.read(body)
        # Each task counts its own turns, so that it meets the same faults alone and in a stream.
        self._turns[request.task] += 1
        draw = hashlib.sha256(
            repr((script.seed, request.task, self._turns[request.task])).encode()
        ).hexdigest()
        fault = None if request.task is None else _fault(script, int(draw, 16) % 100)
        if fault in _FAULT_STATUSES:
            return _error(api, _FAULT_STATUSES[fault], f"a fault from model.scripted.faults.{fault}")
        answer = self._answer(draw[:24], self._reply(conversation, request.task), request)
        first = script.first_token_seconds
        last = first + (answer.output_tokens - 1) * script.per_token_seconds
        if not (is_streamed or conversation.is_streamed):
            response = _whole(api.whole(answer), due=last)
        else:
            is_array = is_streamed and not request.wants_events
            response = _streamed(api.stream(answer, body), first, last, is_array=is_array)
        return _cut_short(response) if fault is Fault.DISCONNECT else response

    def _reply(self, conversation: Conversation, task: str | None) -> Reply:
        if task and self._solution and self._script.solves and self._turns[task] > len(self._script.lines):
            return self._solution(task)
        return next_reply(
            conversation, self._script, [it for it in self._open_tasks() if not task or task == it.id]
        )

    def _input_tokens(self, request: Request) -> int:
        return self._script.input_tokens or Text(request.body, request.images).estimated_tokens + 1

    def _answer(self, answer_id: str, reply: Reply, request: Request) -> Answer:
        script, tokens_in = self._script, self._input_tokens(request)
        size = len(reply.text) + (len(json.dumps(reply.call)) if reply.call else 0)
        tokens_out = script.output_tokens or size // BYTES_PER_TOKEN + 1
        cached = tokens_in * script.cached_percent // 100
        return Answer(
            answer_id, self._name, reply, tokens_in, cached, tokens_out, min(tokens_out, MAX_PIECES)
        )

    def _description(self) -> Json:
        """The fields of every API, since a request for the list does not show which its client speaks."""
        return {
            "id": self._name,
            "object": "model",
            "created": 0,
            "owned_by": "aos-operator",
            "type": "model",
            "display_name": self._name,
            "created_at": "1970-01-01T00:00:00Z",
            "name": f"models/{self._name}",
            "supportedGenerationMethods": ["generateContent", "countTokens"],
        }

    def _listing(self) -> Json:
        models = [self._description()]
        return {"object": "list", "data": models, "has_more": False, "models": models}


def _fault(script: Script, draw: int) -> Fault | None:
    for fault in Fault:
        if (draw := draw - script.fault_percents.get(fault, 0)) < 0:
            return fault
    return None


def _whole(body: Json, status: int = HTTPStatus.OK, due: float = 0.0) -> Response:
    return Response(status, "application/json", [(due, json.dumps(body).encode())])


def _error(api: Api, status: int, message: str) -> Response:
    return _whole(api.error(status, f"the scripted model: {message}"), status)


def _streamed(stream: Stream, first: float, last: float, *, is_array: bool) -> Response:
    # An event that only opens or closes a block takes no time.
    counts = list(accumulate((text_at(it, "type") or "delta").endswith("delta") for it in stream.tokens))
    gap = (last - first) / max(1, max(counts, default=0) - 1)
    events = [
        *((0.0, it) for it in stream.opening),
        *((first + max(0, count - 1) * gap, it) for count, it in zip(counts, stream.tokens, strict=True)),
        *((last, it) for it in stream.closing),
    ]
    if not is_array:
        return Response(
            HTTPStatus.OK, "text/event-stream", [(due, server_sent_event(it)) for due, it in events]
        )
    pieces = [(due, (",\r\n" if index else "[") + json.dumps(it)) for index, (due, it) in enumerate(events)]
    encoded = [(due, it.encode()) for due, it in [*pieces, (last, "]")]]
    return Response(HTTPStatus.OK, "application/json", encoded)


def _cut_short(response: Response) -> Response:
    *kept, (due, piece) = response.pieces[: (len(response.pieces) + 1) // 2]
    return response._replace(pieces=[*kept, (due, piece[: len(piece) // 2])], is_cut_short=True)
