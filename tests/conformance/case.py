"""What a conformance task is: a solution, a test, and what each harness must make of them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

# A result is a reward, or one of these.
NO_REWARD = "no reward"  # the grader ran and gave none
UNHEALTHY = "unhealthy"  # the health check never passed
REFUSED = "refused"  # by `suite check`
ERROR = "error"  # any other failure

Result = float | str


class Other(NamedTuple):
    """A result that is not the one which Harbor's Docker back end gives, and the reason."""

    result: Result
    why: str


class Observed(NamedTuple):
    result: Result
    detail: str = ""


@dataclass(frozen=True)
class Image:
    name: str
    lines: str  # of its Dockerfile, after FROM
    files: Mapping[str, str] = field(default_factory=dict)
    ack_lines: str = ""  # added for Harbor alone, where its ack back end could not run the image


@dataclass(frozen=True)
class Step:
    """`test` is a condition that earns 1 or 0. Give `grader`, a whole script, for any other reward."""

    test: str = "true"
    solution: str = "true"
    grader: str = ""
    setup: str = ""
    config: Mapping = field(default_factory=dict)  # its table in task.toml
    files: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Case:
    """One task. Without `steps`, its first fields mean what they do in a Step."""

    name: str
    test: str = "true"
    solution: str = "true"
    grader: str = ""
    config: Mapping = field(default_factory=dict)  # task.toml
    files: Mapping[str, str] = field(default_factory=dict)
    steps: tuple[Step, ...] = ()
    image: Image | None = None  # None for the default image
    grader_image: Image | None = None
    is_ready_made: bool = False  # its images are named by docker_image, with no Dockerfile
    docker: Result = 1  # by the source of Harbor's Docker back end
    ack: Other | None = None  # where Harbor's Kubernetes back end gives something else
    ours: Other | None = None  # a difference that the manual lists

    @property
    def images(self):
        return [it for it in (self.image, self.grader_image) if it]


def says(command, text):
    """A condition: the command prints exactly this."""
    return f'[ "$({command})" = "{text}" ]'


def gives(reward, file="reward.txt"):
    return f"echo '{reward}' > /logs/verifier/{file}"
