"""What one agent and its model said, turn by turn, for people to read."""

from collections.abc import Iterator, Sequence

import msgspec
from msgspec import Struct

from aos_operator.store.archive import RunArchive
from aos_operator.store.errors import ArchiveError
from aos_operator.store.exchange_reader import ExchangeReader
from aos_operator.store.exchanges import Exchange, RequestLog, Span
from aos_operator.store.graderless_archive import WITHHELD
from aos_operator.stream.events import Opened, Turn
from aos_operator.stream.task_record import TaskRecord
from aos_operator.stream.terms import MANAGER
from aos_operator.trajectory.conversation import Conversation
from aos_operator.trajectory.messages import Image, Message, Reply, last_chat_answer, parse_response


class Part(Struct, frozen=True, omit_defaults=True):
    """One message, or one piece of the model's reply."""

    # system, user, result (of a tool), reasoning, assistant or call (of a tool). A replay also has
    # "recorded answer" and "recorded call", which its history holds in place of the model's last reply.
    role: str
    text: str
    tool: str = ""
    images: tuple[str, ...] = ()  # names for `Transcript.image`


class TranscriptTurn(Struct, frozen=True, rename="camel"):
    """One request and its reply. Times are in seconds, and None means unknown."""

    number: int  # from 1, in the order in which the agent's requests ended
    sent: float
    latency: float
    time_to_first_token: float | None
    input_tokens: int | None
    cached_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    error: str
    is_stored: bool  # whether its request and reply could be read
    parts: list[Part]


class Transcript:
    """Grows with the journal: `extend` reads only the turns that it has not seen."""

    def __init__(self, archive: RunArchive, header: Opened, task: str) -> None:
        self.turns: list[TranscriptTurn] = []
        self.problem = ""  # why the later turns have no text
        self._task = task
        self._is_replay, self._hides_answers = archive.stored.design.is_replay, archive.hides_answers
        source, self._masked = archive.turn_source()
        self._reader = ExchangeReader(source, header)
        self._conversation = Conversation()
        self._tools: dict[str, str] = {}  # by the id of the call
        self._image_file = RequestLog()
        self._images: dict[str, Span] = {}

    def extend(self, trial_turns: Sequence[Turn]) -> None:
        own = [it for it in trial_turns if it.task == self._task]
        try:
            for turn, exchange in () if self.problem else self._reader.read(own[len(self.turns) :]):
                self._add(turn, exchange and self._masked(exchange))
        except ArchiveError as error:
            self.problem = str(error)
        for turn in own[len(self.turns) :]:
            self._add(turn, None)

    def image(self, name: str) -> bytes | None:
        return self._image_file.read(self._images[name]) if name in self._images else None

    def _add(self, turn: Turn, exchange: Exchange | None) -> None:
        failure = "" if turn.is_answered else f"HTTP {turn.status}" if turn.status else "no answer"
        self.turns.append(
            TranscriptTurn(
                number=len(self.turns) + 1,
                sent=turn.sent,
                latency=turn.latency,
                time_to_first_token=turn.time_to_first_token,
                input_tokens=turn.input_tokens,
                cached_tokens=turn.cached_tokens,
                output_tokens=turn.output_tokens,
                cost_usd=turn.usd,
                error=turn.error or failure,
                is_stored=exchange is not None,
                parts=list(self._parts(turn, exchange)) if exchange else [],
            )
        )

    def _parts(self, turn: Turn, exchange: Exchange) -> Iterator[Part]:
        if self._is_replay:
            yield from self._recorded_parts(last_chat_answer(exchange.request))
        yield from map(self._message, self._conversation.new_messages(turn, exchange.request))
        reply = parse_response(exchange.response)
        for role, text in (("reasoning", reply.reasoning), ("assistant", reply.text)):
            if text:
                yield Part(role, text)
        for call in reply.calls.values():
            self._tools[call.id] = call.name
            yield Part("call", _readable_arguments(call.arguments), call.name)

    def _recorded_parts(self, answer: Reply) -> list[Part]:
        """The results that follow answer these calls. The accuracy check compares with them too."""
        calls = answer.calls.values()
        self._tools |= {it.id: it.name for it in calls}
        parts = [
            *[Part("recorded answer", answer.text)] * bool(answer.text),
            *(Part("recorded call", _readable_arguments(it.arguments), it.name) for it in calls),
        ]
        return [Part("recorded answer", WITHHELD)] if parts and self._hides_answers else parts

    def _message(self, message: Message) -> Part:
        images, text = tuple(filter(None, map(self._keep, message.images))), message.text
        if unreadable := len(message.images) - len(images):
            text += f"\n[{unreadable} image(s) cannot be shown: not a valid PNG, JPEG, GIF or WebP]"
        if message.role == "tool":
            return Part("result", text, message.tool or self._tools.get(message.call_id, ""), images)
        return Part(message.role, text, images=images)

    def _keep(self, image: Image) -> str | None:
        if (file := image.as_file()) is None:
            return None
        if (name := file.name) not in self._images:
            self._images[name] = self._image_file.add(None, [file.content])
        return name


def speaker_for(task: TaskRecord, trial_turns: Sequence[Turn]) -> str | None:
    """Return whose turns tell of the task: its own agent's, the stream's manager's, or nobody's."""
    speakers = {it.task for it in trial_turns}
    return next((it for it in (task.id, MANAGER) if it in speakers), None)


def turns_during(task: TaskRecord, turns: Sequence[TranscriptTurn]) -> list[TranscriptTurn]:
    """Return the turns that a stream's manager sent while it held the task."""
    if task.started is None:
        return []
    return [it for it in turns if task.started <= it.sent and (task.ended is None or it.sent <= task.ended)]


def _readable_arguments(arguments: str) -> str:
    """Put each argument on a line of its own, and undo JSON's escapes so that a script reads as one."""
    try:
        fields = msgspec.json.decode(arguments, type=dict[str, object])
    except (msgspec.DecodeError, RecursionError):  # a free-form tool, or an answer that was cut short
        return arguments
    return "\n".join(
        f"{name}: {it if isinstance(it, str) else msgspec.json.encode(it).decode()}"
        for name, it in fields.items()
    )
