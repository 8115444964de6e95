"""The result card: every setting that a run's figures depend on, as text under fixed field names."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from aos_operator.api.names import fingerprint
from aos_operator.api.replay import Replay
from aos_operator.api.scripted import is_scripted, model_label
from aos_operator.api.units import format_bytes, format_cpu, parse_bytes, parse_duration, parse_millicores
from aos_operator.report.loading import LoadedRun
from aos_operator.store.redaction import digest_of
from aos_operator.stream.design import prompt_digest
from aos_operator.stream.policies import PolicySettings
from aos_operator.stream.terms import Enforcement

Card = dict[str, str]

# Two runs are comparable only if their cards agree on these fields.
MUST_MATCH = (
    *("scripted", "suite", "data", "tasks", "excluded", "workloads", "grading"),
    *("machine", "taskSizes", "timeLimits", "taskBudget", "trialBudget", "replay"),
)
# A replay has no agent's program, sandbox or grader, and its trials take turns.
_NOT_IN_A_REPLAY = (
    *(
        "images",
        "agentVersion",
        "agentSettings",
        "providerTools",
        "prompts",
        "grading",
        "machine",
        "taskSizes",
    ),
    *("network", "networkPolicy", "openNetwork", "parallelism"),
)
_MAX_LISTED_NAMES = 5
_ENFORCEMENT: dict[Enforcement | None, str] = {
    Enforcement.ENFORCED: "enforced in every pod",
    Enforcement.UNKNOWN: "not known to be enforced",
    Enforcement.NOT_ENFORCED: "not enforced",
}


def build_card(run: LoadedRun) -> Card:
    spec, design = run.stored.resource["spec"], run.design
    agent, model, suite = spec["agent"], spec.get("model", {}), spec["suite"]
    grading = spec.get("grading", {})
    ready = [pod.ready for trial in run.trials for pod in trial.record.pods.values() if pod.ready]
    tasks = {task for workload in design.workloads for task in workload.tasks}
    fields = {
        "simulated": design.simulated and f"yes, from {design.simulated}",
        "scripted": "yes, a dry run" * is_scripted(spec),
        "suite": run.stored.suite_digest,
        "suiteCommit": run.stored.suite_commit,
        "data": _format_settings(suite.get("data", {})),
        "tasks": _format_names(tasks),
        "desktopTasks": _format_names(design.desktop_tasks),
        "excluded": _format_names(design.excluded),
        "workloads": _workloads(run),
        "images": _format_names({f"{name}@{digest}" for it in ready for name, digest in it.images.items()}),
        "agent": agent["kind"],
        "agentVersion": run.status.agent_version,
        "agentSettings": _format_settings(agent, ("command", "setup", "env"), omitted=("kind", "preset")),
        "agentPreset": _preset(design.agent_preset),
        **(_replay_fields(run) if design.is_replay else {}),
        "model": model_label(spec),
        "modelSettings": _format_settings(
            model | model.get("scripted", {}),
            hidden=("replies",),
            omitted=(
                "name",
                "scripted",
                "serving",
                "keySecretRef",
                "keyHeader",
                *["maxLostPercent"] * design.is_replay,
            ),
        ),
        "serving": _format_settings(model.get("serving", {})),
        "providerTools": "" if design.simulated else _provider_tools(design.provider_tool_tasks, len(tasks)),
        "providerToolCalls": str(sum(it.record.spend.provider_tool_calls for it in run.trials) or ""),
        "policies": "; ".join(map(_policy, design.policies)),
        "prompts": "; ".join(
            f"{it or 'alone'}: {prompt_digest(text)[:19]}" for it, text in design.prompts.items()
        ),
        "tools": "; ".join(f"{it.name}: {', '.join(it.tools)}" for it in design.policies if it.tools),
        "grading": _format_settings(grading, hidden=("env",), omitted=("artifacts", "outputsFrom")),
        "regrades": grading.get("outputsFrom", {}).get("name"),
        "retryOf": spec.get("retryOf", {}).get("name"),
        "isolatedFrom": spec.get("isolated", {}).get("from"),
        "machine": _machine(run),
        "taskSizes": _task_sizes(suite),
        "timeLimits": _time_limits(run),
        "taskBudget": _format_settings(spec.get("budget", {}).get("perTask", design.earlier_task_budget)),
        "trialBudget": _format_settings(spec.get("budget", {}).get("perTrial", design.earlier_budget)),
        "network": "" if design.simulated else _network(spec.get("network", {})),
        "networkPolicy": _ENFORCEMENT.get(Enforcement.worst(it.network for it in ready)),
        "openNetwork": "accepted by the run" * design.accepts_open_network,
        "runtimeClass": spec.get("pod", {}).get("runtimeClassName"),
        "attempts": str(design.attempts),
        "retries": f"up to {spec.get('retries')} for a trial, and none for the agent's own failure",
        "parallelism": str(spec.get("parallelism", "")),
        "seed": str(design.seed),
        "nodeType": _format_names({it.node_type for it in ready if it.node_type}),
        "version": f"aos-operator {run.stored.operator_version}",
        "date": run.status.start_time,
    }
    omitted = _NOT_IN_A_REPLAY if design.is_replay else ()
    return {name: value for name, value in fields.items() if value and name not in omitted}


def _replay_fields(run: LoadedRun) -> Card:
    """`replay` has what sets the load. The number of conversations is part of the workloads."""
    settings = Replay.model_validate(run.stored.resource["spec"]["agent"].get("replay", {}))
    size = run.design.machine.size if run.design.machine else None
    return {
        "replay": _format_settings(settings.model_dump(include={"tool_delays", "salt", "max_tokens"})),
        "requestParameters": _format_settings(settings.parameters or {}),
        "turnTimeout": f"{parse_duration(settings.turn_timeout):g}s",
        "client": f"{format_cpu(size.millicores)} CPU, {format_bytes(size.memory_bytes)}" if size else "",
    }


def card_differences(cards: Iterable[Card]) -> dict[str, list[str]]:
    """Return the fields on which the cards disagree, each with every card's value."""
    cards = list(cards)
    values = {name: [card.get(name, "") for card in cards] for card in cards for name in card}
    return {name: it for name, it in values.items() if len(set(it)) > 1}


def _format_names(names: Iterable[str]) -> str:
    """Join names. A long list is shortened, and ends with a digest so that different lists still differ."""
    names = sorted(names)
    if len(names) <= _MAX_LISTED_NAMES:
        return ", ".join(names)
    return f"{names[0]}, {names[1]} and {len(names) - 2:,} more (digest {fingerprint(*names)})"


def _format_settings(
    fields: Mapping[str, Any], hidden: Iterable[str] = (), omitted: Iterable[str] = ()
) -> str:
    """Format settings in one line. `hidden` fields may hold secrets, so only their digests are shown."""

    def shown(name: str, value: Any) -> str:
        if name in hidden:
            return digest_of(value)
        return value if isinstance(value, str) else json.dumps(value, sort_keys=True, ensure_ascii=False)

    names = sorted(name for name in fields if name not in omitted and fields[name] not in ({}, []))
    return "; ".join(f"{name}: {shown(name, fields[name])}" for name in names)


def normalise_units(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Write each quantity in one way, so that 90s equals 1m30s and 1Gi equals 1024Mi."""

    def normalise(name: str, value: Any) -> Any:
        if name in ("mean", "stddev"):
            return f"{parse_duration(value):g}s"
        if name in ("memory", "storage"):
            return format_bytes(parse_bytes(value))
        return format_cpu(parse_millicores(value)) if name == "cpu" else value

    return {name: normalise(name, value) for name, value in fields.items()}


def _preset(fields: Mapping[str, str]) -> str:
    named = {name: it for name, it in fields.items() if name in ("packages", "mode")}
    return _format_settings(named | {"settings": fields}, hidden=("settings",)) if fields else ""


def _network(network: Mapping[str, Any]) -> str:
    allowed = _format_names(f"({_format_settings(it)})" for it in network.get("allow", []))
    return ", and ".join(filter(None, [network.get("mode"), allowed]))


def _provider_tools(allowed: int | None, tasks: int) -> str:
    if allowed is None:
        return ""
    if 0 < allowed < tasks:
        return f"allowed for {allowed:,} of {tasks:,} tasks"
    return "allowed" if allowed else "refused"


def _policy(policy: PolicySettings) -> str:
    suffix = ", told what each task used alone" * policy.use_isolated
    kind = f"{policy.kind} {policy.digest[:19]}".rstrip()
    return f"{policy.name}: {kind}" + (f", {policy.slots} slots" if policy.slots else "") + suffix


def _workloads(run: LoadedRun) -> str:
    spec = run.stored.resource["spec"]
    arrivals = {it["name"]: normalise_units(it.get("arrivals", {})) for it in spec.get("workloads", [])}
    scale = {"timeScale": spec["suite"]["timeScale"]} if "timeScale" in spec["suite"] else {}
    return _format_names(
        f"{it.name} (tier {it.tier}; {len(it.tasks):,} tasks, digest {fingerprint(*it.tasks)}; "
        f"{_format_settings(arrivals.get(it.name, scale), hidden=('schedule',)) or 'default arrivals'})"
        for it in run.design.workloads
    )


def _machine(run: LoadedRun) -> str:
    if (machine := run.design.machine) is None:
        return ""
    size, given = machine.size, normalise_units(run.stored.resource["spec"].get("machine", {}))
    parts = [f"{format_cpu(size.millicores)} CPU", format_bytes(size.memory_bytes), machine.sharing]
    own = [f"{name} {given[name]}" for name in ("storage", "image") if name in given]
    return ", ".join([*parts, f"{machine.memory_overrun} on overrun", *own])


def _task_sizes(suite: Mapping[str, Any]) -> str:
    for_all = {name: it for name, it in suite.get("overrides", {}).items() if name in ("cpu", "memory")}
    sizes = {"by default": suite.get("defaults", {}).get("resources"), "for all": for_all}
    return "; ".join(f"{when}, {_format_settings(normalise_units(it))}" for when, it in sizes.items() if it)


def _time_limits(run: LoadedRun) -> str:
    design, alone = run.design, run.stored.resource["spec"].get("isolated", {}).get("timeLimit")
    limits = [f"{it.name} {it.time_limit:g}s" for it in design.workloads if design.policies]
    return "; ".join(
        filter(
            None,
            [_format_names(limits), f"alone {parse_duration(alone):g}s" if design.isolated and alone else ""],
        )
    )
