"""Decides whether a pilot can stand for a planned run, and pairs its results for each of that run's rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from msgspec import structs

from aos_operator.api.agent import AgentKind
from aos_operator.api.problems import InvalidInputError, Problem
from aos_operator.api.scripted import is_scripted
from aos_operator.api.units import parse_duration
from aos_operator.planning.design import build_design
from aos_operator.planning.plan import RunPlan
from aos_operator.report.document import ISOLATED
from aos_operator.report.loading import LoadedRun
from aos_operator.scoring.pairs import Group, Pair, credit_change, isolated_credit, stream_credit
from aos_operator.scoring.power import Change, deltas, differences
from aos_operator.stream.design import Design
from aos_operator.stream.policies import PolicySettings


class Question(NamedTuple):
    """One figure of the planned run, and what the pilots saw of it."""

    tier: str
    setting: str  # a policy's name, or ISOLATED
    figure: str  # score or delta
    units: int  # the planned tier's workloads or, alone, its tasks
    changes: Sequence[Change]  # empty if the pilots did not measure it


def check_pilots(plan: RunPlan, pilots: Sequence[LoadedRun]) -> None:
    """Raise InvalidInputError unless the pilots' noise is the planned run's.

    One pilot must have run what is planned. A second is what that is compared with, so it may differ.
    """
    if plan.spec.agent.kind is AgentKind.REPLAY or any(it.design.is_replay for it in pilots):
        message = "sizes a study of agents' scores, and a replay measures a server; leave it out"
        raise InvalidInputError([Problem("--pilot", message)])
    problems = [
        Problem("--pilot", f"{pilot.name} {why}") for pilot in pilots for why in _why_unusable(plan, pilot)
    ]
    if len(pilots) > len({pilot.stored.resource["metadata"]["uid"] for pilot in pilots}):
        problems.append(Problem("--pilot", "names one run twice; give the two runs that are to be compared"))
    if len(pilots) == 1 and not (plan.policies and plan.spec.isolated.enabled):
        message = "the run has no delta; give it a policy and isolated trials, or give a second --pilot"
        problems.append(Problem("spec", message))
    if plan.has_external_arrivals:
        message = "External arrivals allow only one attempt; write them as a Schedule"
        problems.append(Problem("spec.workloads", message))
    differences = [] if problems else [list(dict.fromkeys(_differences(plan, it))) for it in pilots]
    if differences and all(differences):
        fix = "plan with the pilot's own run file, or run a pilot of this one"
        problems = [
            Problem("--pilot", f"{pilot.name} differs from the run in {', '.join(its)}; {fix}")
            for pilot, its in zip(pilots, differences, strict=True)
        ]
    if problems:
        raise InvalidInputError(problems)


def is_stand_in(pilot: LoadedRun) -> bool:
    return AgentKind(pilot.stored.resource["spec"]["agent"]["kind"]).is_stand_in


def _why_unusable(plan: RunPlan, pilot: LoadedRun) -> Iterator[str]:
    if pilot.design.simulated:
        yield "is a simulation, which lacks an agent's own noise and cost; give a real run"
    elif is_scripted(pilot.stored.resource["spec"]) and not is_scripted(plan.spec.to_json()):
        yield "had a scripted model, which lacks a real one's noise and cost; run a pilot with the model"
    elif is_stand_in(pilot) and not plan.spec.agent.kind.is_stand_in:
        yield f"ran a stand-in, which says nothing about {plan.spec.agent.kind}; run a pilot of that agent"
    elif pilot.stored.resource["spec"].get("grading", {}).get("outputsFrom"):
        yield "is a regrade, whose cost and time are not an agent's; give the run that it regraded"
    elif not pilot.summaries:
        yield "has no finished trial; wait for it, or fetch it again"


def _differences(plan: RunPlan, pilot: LoadedRun) -> Iterator[str]:
    """Yield the settings in which the pilot differs, of those that change how much its results vary."""
    spec, design = pilot.stored.resource["spec"], pilot.design
    # The seed changes the release times and so the default time limit, but not how they vary.
    plan = replace(plan, spec=plan.spec.model_copy(update={"seed": design.seed}))
    planned, own = build_design(plan), plan.spec.to_json()
    for section, field in (("agent", "kind"), ("model", "name"), ("budget", "perTask")):
        if spec.get(section, {}).get(field) != own.get(section, {}).get(field):
            yield f"{section}.{field}"
    if design.machine != planned.machine:
        yield "machine"
    ran = {it.name: it for it in design.workloads}
    if not (common := [it for it in planned.workloads if it.name in ran]):
        yield "its workloads' names"
    for workload in common:
        if set(workload.tasks) != set(ran[workload.name].tasks):
            yield "its workloads' tasks"
        elif design.policies and workload.time_limit != ran[workload.name].time_limit:
            yield "its workloads' time limits"
    for trial in pilot.trials:
        header, tasks = trial.record.header, trial.record.tasks
        if header.policy is None and header.time_limit != parse_duration(plan.spec.isolated.time_limit):
            yield "isolated.timeLimit"
        elif header.attempt == 1 and header.workload in plan.workloads:
            releases = plan.schedule(plan.workloads[header.workload], header.attempt)
            if any(abs(tasks[it.task].due - it.due) > 0.01 for it in releases if it.task in tasks):
                yield "its workloads' arrivals"


def list_questions(design: Design, pilots: Sequence[LoadedRun]) -> Iterator[Question]:
    """Yield the figures that `report` gives for one run of this design, or that `compare` gives for two."""
    for tier in dict.fromkeys(it.tier for it in design.workloads):
        workloads = [it for it in design.workloads if it.tier == tier]
        names, excluded = {it.name for it in workloads}, set(design.excluded)
        if len(pilots) > 1 and design.isolated:
            tasks = {task for it in workloads for task in it.tasks} - excluded
            alone = [_pairs(it.isolated_groups, "", names, excluded) for it in pilots]
            yield Question(tier, ISOLATED, "score", len(tasks), differences(alone, isolated_credit))
        for policy in design.policies:
            found = [
                _pairs(pilot.groups, name, names, excluded) if name else []
                for pilot, name in zip(pilots, _policy_names(design, policy, pilots), strict=True)
            ]
            paired = [[it for it in pairs if it.isolated] for pairs in found]
            if len(pilots) == 1:
                yield Question(tier, policy.name, "delta", len(names), deltas(paired[0]))
                continue
            yield Question(tier, policy.name, "score", len(names), differences(found, stream_credit))
            if design.isolated:
                yield Question(tier, policy.name, "delta", len(names), differences(paired, credit_change))


def _policy_names(design: Design, policy: PolicySettings, pilots: Sequence[LoadedRun]) -> list[str | None]:
    """Return each pilot's name for the policy. As in `compare`, two runs of one policy each are paired."""
    names = [
        next(
            (it.name for it in pilot.design.policies if structs.replace(it, name=policy.name) == policy), None
        )
        for pilot in pilots
    ]
    if any(names) and all(len(it.policies) == 1 for it in (design, *(pilot.design for pilot in pilots))):
        return [pilot.design.policies[0].name for pilot in pilots]
    return names


def _pairs(groups: Sequence[Group], policy: str, workloads: set[str], excluded: set[str]) -> list[Pair]:
    """Return a pilot's pairs that the planned tier would score, whichever tier the pilot had them in."""
    scored = (pair for it in groups if it.policy == policy for pair in replace(it, excluded=excluded).scored)
    return [it for it in scored if it.workload in workloads]
