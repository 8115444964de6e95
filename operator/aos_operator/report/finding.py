"""The words that open a comparison or a leaderboard: what was found, how sure it is, and what it cost."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from aos_operator.api.agent import AgentKind
from aos_operator.api.scripted import has_pretend_cost, is_scripted
from aos_operator.report.contrasts import is_clear
from aos_operator.report.document import run_cost
from aos_operator.report.formats import format_interval, format_list
from aos_operator.report.loading import LoadedRun
from aos_operator.scoring.comparison import Estimate

_STAND_IN_KINDS = {it.value for it in AgentKind if it.is_stand_in}


class Fact(Struct, frozen=True):
    label: str
    text: str


class Finding(Struct, frozen=True):
    sentence: str
    difference: Estimate | None  # the one that the sentence is about
    facts: list[Fact]  # that difference with its interval, the others that qualify it, and the cost


class RunSummary(Struct, frozen=True, rename="camel"):
    name: str
    uid: str
    title: str  # unlike that of any run beside it
    author_notes: str
    cost_usd: float | None
    cost: str  # in words, with what it leaves out or why it is not known
    caveats: list[str]  # what a sentence about the run must say, each worded to follow "the run is"


def summarise_run(run: LoadedRun) -> RunSummary:
    spec = run.stored.resource["spec"]
    is_stand_in = spec["agent"]["kind"] in _STAND_IN_KINDS
    caveats = {
        "simulated": run.design.simulated,
        "a stand-in for a model": is_stand_in and not run.design.simulated,
        "a dry run with a scripted model": is_scripted(spec),
        "incomplete": run.incomplete_reason,
    }
    uid, applying = run.stored.resource["metadata"]["uid"], [it for it in caveats if caveats[it]]
    usd = None if has_pretend_cost(spec) else run_cost(run)
    return RunSummary(run.name, uid, run.title, run.author_notes, usd, _cost(run), applying)


def with_distinct_titles(runs: Sequence[RunSummary]) -> list[RunSummary]:
    """Tell runs of one title apart by their names, and those of one name too by a number."""
    counts, seen = Counter(it.title for it in runs), Counter[str]()
    titles = (
        f"{it.title} ({it.name})" if counts[it.title] > 1 and it.title != it.name else it.title for it in runs
    )
    return [replace(run, title=unique_name(title, seen)) for run, title in zip(runs, titles, strict=True)]


def unique_name(name: str, seen: Counter[str]) -> str:
    """Return the name, with a suffix such as " (2)" if it is in `seen`, and count it there."""
    seen[name] += 1
    return name if seen[name] == 1 else f"{name} ({seen[name]})"


def notes_by_title(notes: Mapping[str, Iterable[str]]) -> list[str]:
    """Give each of the runs' caveats once, after the titles of the runs that have it."""
    titles = defaultdict(list)
    for title, own in notes.items():
        for note in own:
            titles[note].append(title)
    return [f"{', '.join(which)}: {note}" for note, which in titles.items()]


def state_difference(b: str, a: str, estimate: Estimate) -> str:
    """Say how `b` scored against `a`, in a clause that claims no more than the interval allows."""
    if estimate.interval and not is_clear(estimate):
        return f"there is no clear difference between {b} and {a}"
    points = abs(round(estimate.difference, 1))
    direction = "higher" if estimate.difference > 0 else "lower"
    found = (
        f"{b} scored {points:.1f} points {direction} than {a}" if points else f"{b} scored the same as {a}"
    )
    return found if estimate.interval else f"{found}, with no interval to show how sure that is"


def caveat_clauses(runs: Sequence[RunSummary]) -> Iterator[str]:
    for caveat in dict.fromkeys(it for run in runs for it in run.caveats):
        titles = [it.title for it in runs if caveat in it.caveats]
        if len(titles) == len(runs) > 1:
            yield f"each is {caveat}"
        else:
            yield from (f"{title} is {caveat}" for title in titles)


def difference_fact(label: str, estimate: Estimate, *, of_deltas: bool = False) -> Fact:
    """Two deltas are not given themselves, since they would lack their own intervals."""
    figures = (
        f"{estimate.b:.1f} against {estimate.a:.1f}, " * (not of_deltas) + f"over {estimate.pairs:,} pairs"
    )
    if not estimate.interval:
        return Fact(label, f"{estimate.difference:+z.1f} points ({figures}). There is {estimate.note}.")
    interval = f"95% interval {format_interval(estimate.interval, '+z.1f')}"
    reading = "" if is_clear(estimate) else " The interval holds 0, so the difference is not clear."
    return Fact(label, f"{estimate.difference:+z.1f} points, {interval} ({figures}).{reading}")


def cost_fact(named: Iterable[RunSummary], runs: Sequence[RunSummary]) -> Fact:
    """Give the cost of the runs that the sentence names, and the total of all `runs`."""
    costs = {it.title: it.cost for it in named}
    parts = [f"{title}: {cost}." for title, cost in costs.items()]
    if len(runs) > 1 and len({it.cost for it in runs}) == 1:
        parts = [f"Each run: {runs[0].cost}."]
    known = [it.cost_usd for it in runs if it.cost_usd]
    if known and len(runs) > len(costs):
        which = f"All {len(runs)} runs" if len(known) == len(runs) else f"The {len(known)} run(s) with a cost"
        parts.append(f"{which}: {_dollars(sum(known))}.")
    return Fact("Cost", " ".join(parts) or "None is recorded.")


def finding_lines(finding: Finding, runs: Sequence[RunSummary]) -> list[str]:
    """The opening of the terminal and Markdown forms."""
    notes = (f"Notes on {it.title}: {it.author_notes}" for it in runs if it.author_notes)
    return [finding.sentence, *(f"{it.label}: {it.text}" for it in finding.facts), *notes]


def _cost(run: LoadedRun) -> str:
    spec, records = run.stored.resource["spec"], [it.record for it in run.trials]
    own = [it for it in records if not it.header.reused]
    is_unpriced = "model" in spec and "prices" not in spec["model"] and not is_scripted(spec)
    if run.design.simulated:
        return "none, since it is simulated"
    if has_pretend_cost(spec) or (is_scripted(spec) and not run_cost(run)):
        return "none, since its model is scripted"
    if not (usd := run_cost(run)):
        if "model" not in spec:
            return "none, since it has no model"
        if is_unpriced:
            return "not known, since it has no model.prices"
    tasks = sum(len(it.tasks) for it in own)
    each = f" ({_dollars(usd / tasks)} a task)" if usd and tasks and run.is_whole else ""
    uncounted = sum(it.spend.turns_without_usage for it in own)
    left_out = {
        "the agent's work in the run that it regrades": "outputsFrom" in spec.get("grading", {}),
        "the agent's model, which has no prices": is_unpriced,
        f"{len(records) - len(own):,} trial(s) from earlier runs": len(own) < len(records),
        f"{uncounted:,} turn(s) with no token counts": uncounted,
    }
    omitted = format_list(it for it in left_out if left_out[it])
    so_far = "" if run.status.phase.is_final else " so far"
    return f"{_dollars(usd or 0)}{so_far}{each}" + f", not counting {omitted}" * bool(omitted)


def _dollars(usd: float) -> str:
    return f"{usd:.4f} USD" if 0 < usd < 0.01 else f"{usd:,.2f} USD"
