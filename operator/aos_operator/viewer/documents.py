"""The JSON documents that the viewer's pages show. `make generate` declares these types for the scripts.

An `address` names a run, a trial or a task in a URL. Times are in seconds.
"""

from msgspec import Struct

from aos_operator.api.status import LoadPoint, Progress
from aos_operator.report.contrasts import DifferenceChart
from aos_operator.report.document import Performance
from aos_operator.report.explanation import TaskExplanation
from aos_operator.report.finding import Finding, RunSummary
from aos_operator.report.formats import Table
from aos_operator.report.page.data import ScoreRow, TrialChart
from aos_operator.report.sweep import Curve
from aos_operator.report.transcript import TranscriptTurn


class Document(Struct, frozen=True, kw_only=True, rename="camel"):
    is_live: bool = False  # it may change, so the page asks for it again
    is_partial: bool = False  # it comes from an outline of the run, so the page asks for it in full


class RunInfo(Struct, frozen=True, rename="camel"):
    address: str
    title: str
    name: str
    campaign: str
    campaign_address: str
    agent: str
    model: str
    created: str
    phase: str
    message: str
    progress: Progress | None
    cost_usd: float | None
    stand_in_notes: list[str]
    is_replay: bool


class Sweeps(Struct, frozen=True):
    """The points of replays, to draw and to read. Other runs have none."""

    curves: list[Curve] = []
    tables: list[Table] = []


class IndexDocument(Document, frozen=True):
    runs: list[RunInfo]
    notes: list[str]
    can_compare: bool


class CampaignDocument(Document, frozen=True):
    name: str
    runs: list[RunInfo]
    trials: int
    trials_finished: int
    spent_usd: float | None  # None if no run has prices
    cap_usd: float | None
    scores: Table | None  # of the runs that have not ended
    can_compare: bool


class FindingDocument(Document, frozen=True):
    """What a campaign's ended runs show, or what two runs do."""

    finding: Finding | None = None
    warnings: list[str] = []
    charts: list[DifferenceChart] = []
    summaries: list[RunSummary] = []
    tables: list[Table] = []
    sweeps: Sweeps = Sweeps()


class RunDocument(Document, frozen=True):
    """What each of a run's pages has."""

    run: RunInfo
    state: str
    author_notes: str
    notes: list[str]


class Side(Struct, frozen=True, array_like=True):
    """One task's result in one trial."""

    trial: str  # its address
    outcome: str
    credit: float | None
    message: str


class PairRow(Struct, frozen=True, array_like=True):
    """One task and attempt, alone and in a stream, or in two runs."""

    task: str
    address: str
    workload: str
    setting: str
    attempt: int
    before: Side
    after: Side
    cause: str


class TrialRow(Struct, frozen=True, array_like=True):
    address: str
    title: str
    tier: str
    workload: str
    setting: str  # a policy's name, or "alone"
    attempt: int
    state: str
    tasks: int
    points: float | None
    seconds: float
    tries: int


class OverviewDocument(RunDocument, frozen=True):
    sweeps: Sweeps
    scores: list[ScoreRow]
    score_tables: list[Table]
    problem_tables: list[Table]
    losses: list[PairRow]  # the largest
    loss_count: int
    unfinished: list[TrialRow]


class ResultRow(Struct, frozen=True, array_like=True):
    """One task in one trial."""

    task: str
    address: str
    trial: int  # its place in the document's trials
    outcome: str
    credit: float | None
    wait: float | None
    duration: float | None
    turns: int | None
    cost_usd: float | None
    message: str


class ResultsDocument(RunDocument, frozen=True):
    trials: list[TrialRow]
    results: list[ResultRow]


class ReportDocument(RunDocument, frozen=True):
    tables: list[Table]
    performance: list[Performance]
    sweep: list[LoadPoint]
    prompts: dict[str, str]


class TrialDocument(Document, frozen=True):
    run: RunInfo
    trial: TrialRow
    message: str  # why it was aborted, or why the try before it was
    chart: TrialChart
    results: list[ResultRow]
    outputs: dict[str, str]  # of the commands that belong to no task, by title
    has_manager: bool  # whether an agent that manages the stream has a transcript


class OtherResult(Struct, frozen=True, rename="camel"):
    title: str
    side: Side
    is_paired: bool  # it has the same attempt, and the other setting


class TaskDocument(Document, frozen=True):
    run: RunInfo
    task: str
    is_excluded: bool
    tags: tuple[str, ...]
    instructions: dict[str, str]  # by the step's name, which is empty if the task has one step
    explanation: TaskExplanation
    credit: float | None
    meaning: str  # of its result, once it has one
    facts: dict[str, str]
    outputs: dict[str, str]  # by title
    artifact_steps: int  # how many of its steps have left artifacts
    transcript: str | None  # "own", or "manager" if only the stream's manager used the model
    others: list[OtherResult]


class TranscriptDocument(Document, frozen=True):
    retry: int
    skipped: int  # how many turns, which the page has already, precede these
    turns: list[TranscriptTurn]
    problem: str


class ArtifactFile(Struct, frozen=True):
    path: str
    size: int
    text: str | None  # the start of a text file
    image: str | None  # a data URL


class ArtifactList(Struct, frozen=True):
    """The artifacts of one step of a task."""

    download: str | None  # the name of their tar file, if that is here
    size: int
    count: int
    files: list[ArtifactFile]
    note: str


class ArtifactsDocument(Document, frozen=True):
    steps: list[ArtifactList]


class ComparisonDocument(Document, frozen=True):
    runs: list[RunInfo]
    found: FindingDocument
    pairs: list[PairRow]  # those that differ most
    pair_count: int
