"""The gateway's own limits. Only an agent's own limits refuse a request; the pod's make it wait."""

from dataclasses import dataclass, field

from aos_operator.proctor.gateway.capacity import Capacity

MAX_HEAD_BYTES = 32 * 1024
MAX_REQUEST_BYTES = 32 * 2**20

# For each agent. Past the first, a request is refused. Past the others, it waits.
MAX_AGENT_CONNECTIONS = 1024
MAX_AGENT_OPEN_REQUESTS = 128
MAX_AGENT_BODY_BYTES = 64 * 2**20

# For the pod. An open request takes buffers in memory, and its body takes room on the volume.
MAX_POD_CONNECTIONS = 16384
MAX_POD_OPEN_REQUESTS = 512
MAX_POD_BODY_BYTES = 2**30


@dataclass
class AgentLoad:
    connections: int = 0
    open_requests: Capacity = field(default_factory=lambda: Capacity(MAX_AGENT_OPEN_REQUESTS))
    body_bytes: Capacity = field(default_factory=lambda: Capacity(MAX_AGENT_BODY_BYTES))
