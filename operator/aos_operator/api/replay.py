"""Defines `spec.agent.replay` of a BenchmarkRun: how recorded conversations are sent to a model server."""

from typing import Annotated

from pydantic import Field, StrictBool, StrictInt

from aos_operator.api.model import JsonObject, Model
from aos_operator.api.units import Duration
from aos_operator.api.workload import MAX_WORKLOAD_TASKS


class Replay(Model):
    """Settings for kind `replay`, which sends recorded conversations to the model by MLPerf's rules."""

    conversations: Annotated[StrictInt, Field(ge=1, le=MAX_WORKLOAD_TASKS)] | None = None
    """How many conversations each stream replays. Beyond the end of the file it wraps round, and pass n names
    them ID__repeat_n. The default is one pass. Measurement stops when a slot finds no conversation left, so
    give several times the most slots."""
    tool_delays: StrictBool = True
    """Whether to wait a row's `delay_seconds` before sending it."""
    salt: StrictBool = True
    """Whether to put MLPerf's salts around the system prompt, so that no conversation finds another's history
    in the server's cache. Whatever this is, each trial after the first has a salt of its own."""
    max_tokens: Annotated[StrictInt, Field(ge=1, le=1_000_000)] = 8192
    """The most output tokens in an answer, unless the recording has its own cap."""
    parameters: JsonObject | None = None
    """More fields for every request, such as `temperature`, `seed` or `chat_template_kwargs`, unless the
    recording has its own. At most 16 KiB."""
    turn_timeout: Duration = "10m"
    """How long an answer may take. A turn that fails or takes longer ends its conversation, and is not sent
    again."""
