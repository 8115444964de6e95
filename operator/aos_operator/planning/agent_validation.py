"""The rules on a run's agent: whether it can work with the model, the policies and the tasks."""

import re
from collections.abc import Iterator

from aos_operator.agents.preset import preset_problems
from aos_operator.api.agent import AgentKind
from aos_operator.api.preset import PACKAGE_PATTERN
from aos_operator.api.problems import Problem
from aos_operator.planning.plan import RunPlan
from aos_operator.stream.terms import Sharing
from aos_operator.suites.task import SOLUTION_FOLDER, Task
from aos_operator.suites.task_reader import inline_script_problem
from aos_operator.suites.variables import has_variable_reference


def agent_problems(plan: RunPlan) -> Iterator[Problem]:
    """Report why the agent, the model and the policies cannot work together."""
    yield from _agent_scripts(plan)
    yield from _preset_problems(plan)
    yield from _solution_problems(plan)
    yield from _solution_clashes(plan)
    for task in plan.used_tasks:
        yield from _settings_problems(plan, plan.tasks[task])
    yield from _model_problems(plan)
    yield from _online_model_problems(plan)
    if not plan.is_replay and any(policy.is_managed_by_agent for policy in plan.policies.values()):
        yield from _agent_policy_problems(plan)


def _agent_scripts(plan: RunPlan) -> Iterator[Problem]:
    """A script that the shell cannot run would be scored as the agent's failure."""
    for name, script in (("command", plan.spec.agent.command), ("setup", plan.spec.agent.setup)):
        if script and (problem := inline_script_problem(script)):
            yield Problem(f"spec.agent.{name}", problem)


def _preset_problems(plan: RunPlan) -> Iterator[Problem]:
    agent, model = plan.agent, plan.spec.model
    if agent.preset is None:
        return
    yield from preset_problems(agent.preset, agent.env)
    if (agent.command or "").startswith("#!"):
        yield Problem("spec.agent.command", "with a preset it is run by /bin/sh; remove the #! line")
    if not all(re.fullmatch(PACKAGE_PATTERN, it) for it in agent.preset.packages):
        yield Problem("spec.agent.version", "chooses the package, so it must be exact, such as 1.2.3")
    if model and set(model.name) & set('"\\'):
        yield Problem("spec.model.name", "goes into the agent's files, which a quote or a backslash breaks")


def _solution_problems(plan: RunPlan) -> Iterator[Problem]:
    if plan.spec.agent.kind is AgentKind.REFERENCE:
        for task in plan.used_tasks:
            if not all(step.solution for step in plan.tasks[task].steps):
                yield Problem(
                    "spec.agent.kind", f"reference runs solutions and task {task!r} has none; add one"
                )


def _solution_clashes(plan: RunPlan) -> Iterator[Problem]:
    """Report two solutions that may run at once in one container, and need different files at one path."""
    if not plan.runs_solutions or plan.machine.sharing is not Sharing.CONTAINER:
        return
    for name, workload in plan.workloads.items():
        if all(plan.sizes.max_tasks_at_once(name, policy) == 1 for policy in plan.policies):
            continue
        owners: dict[str, tuple[str, str]] = {}  # by path, the first task to need it and the file's digest
        for task in plan.task_ids(workload):
            solution = plan.tasks[task].steps[0].solution
            for file in solution.files_at_fixed_paths if solution else ():
                owner, digest = owners.setdefault(file.path, (task, file.digest))
                if digest != file.digest:
                    yield Problem(
                        "spec.machine.sharing",
                        f"the solutions of {owner!r} and {task!r} may run at once in one container, and each"
                        f" needs its own {SOLUTION_FOLDER}/{file.path}; use sharing: Pod",
                    )
                    break


def _settings_problems(plan: RunPlan, task: Task) -> Iterator[Problem]:
    """Report the task's MCP servers, desktop and skills that the agent cannot be given."""
    adapter, kind = plan.adapter, plan.spec.agent.kind

    def problem(field: str, reason: str, fix: str) -> Problem:
        advice = f"{fix}use another agent, or leave the task out with suite.select"
        return Problem("spec.agent.kind", f"task {task.id!r} has {field}, and {kind} {reason}; {advice}")

    servers = plan.definitions[task.id].mcp_servers  # without the desktop's
    if task.desktop and not adapter.takes_desktop:
        yield problem("a desktop", "cannot take its tools, which are an MCP server on stdio", "")
    if servers and not adapter.mcp_transports:
        yield problem("environment.mcp_servers", "takes no MCP servers", "")
    for index, server in enumerate(servers if adapter.mcp_transports else ()):
        field, characters = f"environment.mcp_servers[{index}]", adapter.mcp_name_characters
        if server.transport not in adapter.mcp_transports:
            reason = f"speaks only {' and '.join(adapter.mcp_transports)}"
            fix = "set a transport that the server also speaks, "
            yield problem(f"{field}.transport {server.transport}", reason, fix)
        if characters and not re.fullmatch(f"[{characters}]+", server.name):
            yield problem(f"{field}.name {server.name!r}", f"allows only [{characters}]", "rename it, ")
    if task.skills_folder and not adapter.takes_skills:
        yield problem("environment.skills_dir", "takes no skills", "")
    elif has_variable_reference(task.skills_folder) or "\0" in task.skills_folder:
        message = f"task {task.id!r} has ${{...}} or a NUL in environment.skills_dir; write the path plainly"
        yield Problem("spec.suite", message)


def _model_problems(plan: RunPlan) -> Iterator[Problem]:
    adapter, kind, model = plan.adapter, plan.spec.agent.kind, plan.spec.model
    if plan.spec.agent.version and not (adapter.version_command or adapter.speaks_acp):
        yield Problem("spec.agent.version", f"{kind} has no version to check; remove it")
    if model is None:
        if adapter.needs_model:
            yield Problem(
                "spec.model", f"{kind} needs a model; give its name, api and url, or scripted: {{}}"
            )
    elif not adapter.apis:
        yield Problem("spec.model", f"{kind} calls no model; remove it")
    elif plan.model_api not in adapter.apis:
        yield Problem(
            "spec.model.api", f"{kind} speaks only {' or '.join(adapter.apis)}; use such an endpoint"
        )
    elif model.max_concurrent_requests and model.max_concurrent_requests < plan.sizes.max_tasks_in_any_trial:
        tasks = plan.sizes.max_tasks_in_any_trial
        message = (
            f"a stream runs up to {tasks} tasks at once, and each needs a request as it has alone;"
            f" raise it to {tasks}, or use a policy with fewer slots"
        )
        yield Problem("spec.model.maxConcurrentRequests", message)


def _online_model_problems(plan: RunPlan) -> Iterator[Problem]:
    """Reject an OpenRouter `:online` model if the gateway would reject its requests for some task."""
    model = plan.spec.model
    if model and ":online" in model.name and not all(map(plan.allows_provider_tools, plan.used_tasks)):
        yield Problem(
            "spec.model.name",
            "an :online model searches the web, which needs the internet for every task and, with prices, "
            "model.prices.providerToolCall; allow that, or remove :online",
        )


def _agent_policy_problems(plan: RunPlan) -> Iterator[Problem]:
    if any(it.delivers_messages for it in plan.policies.values()):
        yield from _message_problems(plan)
    if (reason := plan.adapter.why_cannot_manage) and any(it.has_dispatcher for it in plan.policies.values()):
        message = f"{plan.spec.agent.kind} cannot manage a stream: {reason.rstrip('.')}; use another policy"
        yield Problem("spec.policies", message, "AgentCannotManage")
    if plan.machine.sharing is Sharing.QUOTA and not any(
        it.delivers_messages for it in plan.policies.values()
    ):
        message = "policy Agent is one agent on one machine; set it to Pod or Container"
        yield Problem("spec.machine.sharing", message)
    elif plan.machine.sharing is Sharing.CONTAINER:
        yield from _one_agent_problems(plan)


def _message_problems(plan: RunPlan) -> Iterator[Problem]:
    if not plan.adapter.speaks_acp:
        message = (
            f"delivery: Messages needs an agent that speaks the Agent Client Protocol, and"
            f" {plan.spec.agent.kind} does not; use such a kind, or remove delivery"
        )
        yield Problem("spec.policies", message, "AgentCannotManage")
    if plan.machine.sharing is not Sharing.CONTAINER:
        message = "with delivery: Messages one agent does every task itself; set it to Container"
        yield Problem("spec.machine.sharing", message)


def _one_agent_problems(plan: RunPlan) -> Iterator[Problem]:
    """In one container the manager does every task itself, so no task can have an agent of its own."""
    for task in map(plan.tasks.__getitem__, plan.used_tasks):
        for what, is_needed in (
            ("has environment.mcp_servers", plan.definitions[task.id].mcp_servers),
            ("has environment.skills_dir", task.skills_folder),
            ("has a grader that reads the agent's trajectory", task.needs_trajectory),
        ):
            if is_needed:
                yield Problem(
                    "spec.machine.sharing",
                    f"task {task.id!r} {what}, and under policy Agent one agent does all of a container's"
                    " tasks; use sharing: Pod, which starts an agent for each",
                )
    for workload in plan.workloads.values():
        tasks = [plan.tasks[task] for task in plan.task_ids(workload)]
        for what, by_value in (
            ("start in one workdir", {task.environment.workdir: task.id for task in tasks}),
            ("have one user", {task.agent_user(task.steps[0]): task.id for task in tasks}),
            ("have the same variables", {frozenset(task.environment.env.items()): task.id for task in tasks}),
        ):
            if len(by_value) > 1:
                first, second = list(by_value.values())[:2]
                message = f"under policy Agent all tasks {what}, and {first!r} and {second!r} differ"
                yield Problem("spec.policies", f"{message}; use sharing: Pod")
