"""The finding of a comparison between replays: which server was faster under the same load."""

from collections.abc import Iterator, Sequence

from aos_operator.api.status import Caveat, LoadPoint
from aos_operator.report.finding import Fact, Finding, RunSummary, caveat_clauses, cost_fact
from aos_operator.report.sweep import Curve

_UNSOUND = {Caveat.CLIENT_SATURATED, Caveat.FAILED_TURNS}


def compare_servers(
    curves: Sequence[Curve], runs: Sequence[RunSummary], unlike: str, facts: Sequence[Fact] = ()
) -> Finding:
    """Set the second of two curves against the first, or the fastest of more against the next.

    `unlike` names the settings that should be the same in the runs and are not.
    """
    sound = [{(it.concurrency, it.tier): it for it in curve.points if _is_sound(it)} for curve in curves]
    shared = [load for load in sound[0] if all(load in it for it in sound)] if len(curves) > 1 else []
    own = []
    if shared:
        concurrency, tier = load = max(shared)
        entries = [(curve.title, it[load]) for curve, it in zip(curves, sound, strict=True)]
        if len(entries) > 2:
            entries.sort(key=lambda it: it[1].system_tps or 0)
        (a, first), (b, second) = entries[-2:]
        where = f" in tier {tier}" * (len({tier for _, tier in shared}) > 1)
        rank = f", the next of {len(entries)}" * (len(entries) > 2)
        opening = (
            f"At a concurrency of {concurrency:,}{where}, the highest with no failed turn or saturated"
            f" client, {b} served {_change(first, second)} {a}{rank},"
            " with no interval to show how sure that is"
        )
        own = list(_facts(a, first, b, second))
    elif len(curves) == 1:
        opening = f"{curves[0].title} is the only replay, so there is nothing to set it against"
    else:
        opening = "No concurrency has a throughput in every replay, with no failed turn or saturated client"
    clauses = [opening, *caveat_clauses(runs)]
    if unlike:
        clauses.append(f"the runs differ in {unlike}, so this is not like for like")
    return Finding("; ".join(clauses) + ".", None, [*own, *facts, cost_fact(runs, runs)])


def _is_sound(point: LoadPoint) -> bool:
    return bool(point.policy and point.system_tps) and _UNSOUND.isdisjoint(point.caveats)


def _change(first: LoadPoint, second: LoadPoint) -> str:
    assert first.system_tps
    assert second.system_tps
    if not (percent := round(100 * (second.system_tps / first.system_tps - 1), 1)):
        return "as many output tokens a second as"
    return f"{abs(percent):,.1f}% {'more' if percent > 0 else 'fewer'} output tokens a second than"


def _facts(a: str, first: LoadPoint, b: str, second: LoadPoint) -> Iterator[Fact]:
    for label, old, new in (
        ("System throughput", first.system_tps, second.system_tps),
        ("Interactivity", first.e2e_avg_interactivity, second.e2e_avg_interactivity),
    ):
        if old and new:
            yield Fact(label, f"{b}: {new:,.1f} tokens a second. {a}: {old:,.1f}.")
    if (before := first.time_to_first_token) and (after := second.time_to_first_token):
        yield Fact("First token, p90", f"{b}: {after.p90:,.3f} s. {a}: {before.p90:,.3f} s.")
