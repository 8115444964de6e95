"""Builds the messages in which the operator tells a proctor about its tasks, its agent and its model."""

from msgspec.structs import replace

from aos_operator.agents import prompts, reference
from aos_operator.agents.adapter import StepContext, provider_for_url
from aos_operator.api.endpoint import Endpoint, KeyHeader, ModelApi, Prices, ServedModel
from aos_operator.api.names import slug
from aos_operator.api.scripted import Scripted
from aos_operator.api.trial import TrialSpec
from aos_operator.api.units import parse_duration
from aos_operator.grading.scorecard import JudgeSettings
from aos_operator.planning.egress import endpoints_closed_to_agents, requires_enforcement
from aos_operator.planning.plan import RunPlan
from aos_operator.planning.sandboxes import agent_sandbox, grader_sandbox, trial_sandbox
from aos_operator.protocol.messages import (
    AcpCheck,
    AgentSetup,
    Begin,
    BeginGrading,
    GradingSettings,
    Manager,
    ModelSettings,
    Offer,
    ReplaySettings,
    TokenPrices,
)
from aos_operator.scripted.script import Fault, Line, Script
from aos_operator.stream.policies import ALONE
from aos_operator.stream.terms import MemoryOverrun, PristineGrading, Sharing
from aos_operator.suites.task import SOLUTION_FOLDER, Environment, McpTransport

# Each API's usual header for the key, and the routes that show whether its endpoint is healthy.
_API_DEFAULTS = {
    ModelApi.OPENAI: (KeyHeader.AUTHORIZATION, ("chat/completions", "responses")),
    ModelApi.ANTHROPIC: (KeyHeader.X_API_KEY, ("messages",)),
    ModelApi.GEMINI: (KeyHeader.X_GOOG_API_KEY, ("generateContent",)),
}
# Only error messages show this. The gateway reaches the scripted model by a socket in the proctor.
_SCRIPTED_URL = "http://scripted"


def build_offer(plan: RunPlan, task_id: str, attempt: int, due: float) -> Offer:
    """Describe one task, its release time (`due`), and the command that starts the agent in each step."""
    task, spec = plan.tasks[task_id], plan.spec
    # Solutions in one container run side by side, so each needs a folder of its own.
    shared = plan.machine.sharing is Sharing.CONTAINER
    folder = f"{SOLUTION_FOLDER}/tasks/{slug(task_id)}" if shared else SOLUTION_FOLDER
    contexts = [StepContext(task, step, spec.seed, attempt, folder) for step in task.steps]
    launches = tuple(plan.adapter.launch(spec.agent, context) for context in contexts)
    is_solved = spec.model and spec.model.runs_solutions and all(step.solution for step in task.steps)
    solutions = tuple(map(reference.launch_solution, contexts)) if is_solved else ()
    return Offer(task, due, launches, solutions=solutions)


def build_begin(plan: RunPlan, trial: TrialSpec, task: str, *, probe_model: bool, retry: int = 0) -> Begin:
    """Build the settings for one pod of a trial.

    `task` may be any of the pod's tasks. In a Quota stream, each pod has only one.
    """
    agent, size, overrun = plan.spec.agent, plan.sizes.sandbox_size(task), plan.machine.memory_overrun
    model, definition = plan.spec.model, plan.tasks[task]
    policy = plan.policies[trial.policy] if trial.policy and not plan.sizes.is_quota_stream(trial) else ALONE
    sandbox = (
        agent_sandbox(plan, [task], 0) if plan.sizes.is_quota_stream(trial) else trial_sandbox(plan, trial)
    )
    machine, manager = prompts.describe_machine(size, overrun, is_root=plan.agent_is_root), None
    if policy.is_managed_by_agent:
        delegates = plan.sizes.has_own_manager(trial.policy)
        environment, user = (
            (Environment(), None) if delegates else (definition.environment, definition.steps[0].user)
        )
        briefing = prompts.for_manager(machine, policy, delegates=delegates)
        manager = Manager(plan.adapter.launch(agent, None), environment, user, briefing)
    return Begin(
        policy=policy,
        size=size,
        forfeit=overrun is MemoryOverrun.FORFEIT,
        time_limit=plan.time_limit(trial),
        agent=AgentSetup(
            env=_agent_env(plan, task),
            briefing=prompts.for_solver(machine),
            script=agent.setup,
            version_command=plan.adapter.version_command,
            version=agent.version,
            acp_check=_acp_check(plan) if plan.adapter.speaks_acp else None,
        ),
        manager=manager,
        model=_model_settings(plan, model, task, (trial.attempt, retry), probe=probe_model)
        if model
        else None,
        keyed_endpoints=_keyed_endpoints(plan) if probe_model else (),
        grading=_grading_settings(plan),
        workspaces=sandbox.workspaces,
        hostnames=sandbox.hostnames,
        pod_limits=sandbox.pod_limits,
        keeps_sandbox=bool(plan.spec.keep_sandbox),
        awaits_start=plan.sizes.is_quota_stream(trial),
    )


def build_replay_begin(plan: RunPlan, trial: TrialSpec, retry: int, salt: str) -> Begin:
    """Build the settings for a replay's pod. `salt` must be this try's own.

    A run's first try does without it, unless the run goes on from an earlier one.
    """
    spec, replay = plan.spec, plan.replay
    assert spec.model is not None
    is_first = not (retry or spec.retry_of or spec.isolated.from_) and trial == plan.first_trial.model_copy(
        update={"run": trial.run}
    )
    return Begin(
        policy=plan.policies[trial.policy] if trial.policy else ALONE,
        size=plan.machine.size,
        forfeit=False,
        time_limit=plan.time_limit(trial),
        agent=AgentSetup(env={}, briefing=""),
        model=_model_settings(plan, spec.model, plan.used_tasks[0], (trial.attempt, retry), probe=False),
        workspaces=(),
        replay=ReplaySettings(
            has_tool_delays=replay.tool_delays,
            is_salted=replay.salt,
            trial_salt="" if is_first else salt,
            request_fields={**(replay.parameters or {}), "max_completion_tokens": replay.max_tokens},
            turn_timeout=parse_duration(replay.turn_timeout),
        ),
    )


def build_begin_grading(plan: RunPlan, task_id: str, clock: float) -> BeginGrading:
    """Build the settings for a separate grader's pod."""
    sandbox = grader_sandbox(plan, task_id)
    return BeginGrading(clock, _grading_settings(plan), sandbox.containers[0].size, sandbox.workspaces)


def _grading_settings(plan: RunPlan) -> GradingSettings:
    spec, grading = plan.spec, plan.spec.grading
    model = grading.judge
    prices = (model.prices.input, model.prices.output) if model and model.prices else ()
    judge = JudgeSettings(model.name, model.api.value, model.routes_url, *prices) if model else None
    return GradingSettings(
        grading.reward_key,
        grading.env,
        judge,
        grading.pristine or PristineGrading.WHEN_NEEDED,
        spec.agent.kind.value,
        spec.model.label if spec.model else None,
    )


def policy_prompt(plan: RunPlan, policy: str | None) -> str | None:
    """Return the prompt to record for a policy, or None if no agent prompts a model.

    It states the machine's size. On a Quota machine, the prompt that an agent really gets states its
    task's.
    """
    if plan.is_replay or not plan.adapter.apis:
        return None
    settings = plan.policies.get(policy or "")
    machine = prompts.describe_machine(
        plan.machine.size, plan.machine.memory_overrun, is_root=plan.agent_is_root
    )
    if settings and settings.is_managed_by_agent:
        return prompts.for_manager(machine, settings, delegates=plan.sizes.has_own_manager(policy))
    return prompts.for_solver(machine)


def _agent_env(plan: RunPlan, task: str) -> dict[str, str]:
    model, env = plan.spec.model, plan.spec.agent.env
    if model is None:
        return env
    return env | {
        "AOS_MODEL_PROVIDER": provider_for_url(model.url or ""),
        "AOS_PROVIDER_TOOLS": "1" if plan.allows_provider_tools(task) else "0",
    }


def _acp_check(plan: RunPlan) -> AcpCheck:
    """Every pod checks what the whole run needs, so that the first one fails before any money is spent."""
    needs = {
        server.transport: f"task {task!r} needs; use another agent, or leave the task out with suite.select"
        for task in plan.used_tasks
        for server in plan.tasks[task].mcp_servers
    }
    if any(policy.has_dispatcher for policy in plan.policies.values()):
        needs[McpTransport.HTTP] = "policy Agent's dispatcher needs; use another agent or policy"
    env = {"AOS_DEADLINE": str(2**31 - 1)}
    if model := plan.spec.model:
        # Nothing can listen at port 0.
        env |= {"AOS_MODEL_URL": "http://127.0.0.1:0", "AOS_MODEL_KEY": "none-before-the-clock"}
        env |= {"AOS_MODEL_NAME": model.name, "AOS_MODEL_API": model.api.value}
    return AcpCheck(plan.adapter.launch(plan.spec.agent, None), env, needs)


def _keyed_endpoints(plan: RunPlan) -> tuple[ModelSettings, ...]:
    closed = endpoints_closed_to_agents(plan.spec) if requires_enforcement(plan.spec) else ()
    return tuple(_endpoint_settings(it) for it in closed if it.key_secret_ref)


def _endpoint_settings(model: ServedModel) -> ModelSettings:
    key_header, probe_routes = _API_DEFAULTS[model.api]
    return ModelSettings(
        name=model.name,
        api=model.api.value,
        url=model.routes_url,
        key_header=key_header.value,
        prices=None,
        probe_routes=probe_routes,
    )


def _model_settings(
    plan: RunPlan, model: Endpoint, task: str, draw: tuple[int, int], *, probe: bool
) -> ModelSettings:
    """`draw` is the attempt and the retry, each of which meets other scripted faults."""
    usual = _endpoint_settings(
        model.served or ServedModel(name=model.name, api=plan.model_api, url=_SCRIPTED_URL)
    )
    return replace(
        usual,
        key_header=model.key_header.value if model.key_header else usual.key_header,
        prices=_token_prices(model.prices) if model.prices else None,
        probe_routes=plan.adapter.routes or usual.probe_routes,
        probe_first=probe and not model.scripted,
        has_internet=plan.egress(task).is_public,
        allows_provider_tools=plan.allows_provider_tools(task),
        script=build_script(model.scripted, repr((plan.spec.seed, *draw))) if model.scripted else None,
    )


def build_script(scripted: Scripted, seed: str) -> Script:
    faults = scripted.faults.to_json() if scripted.faults else {}
    return Script(
        lines=tuple(Line(**it.to_json()) for it in scripted.replies),
        solves=scripted.solves,
        first_token_seconds=parse_duration(scripted.time_to_first_token or "0s"),
        per_token_seconds=parse_duration(scripted.time_per_output_token or "0s"),
        input_tokens=scripted.input_tokens,
        output_tokens=scripted.output_tokens,
        cached_percent=scripted.cached_percent,
        fault_percents={Fault(name): percent for name, percent in faults.items()},
        seed=seed,
    )


def _token_prices(prices: Prices) -> TokenPrices:
    return TokenPrices(
        input=prices.input,
        cached=prices.input if prices.cached_input is None else prices.cached_input,
        cache_write=prices.input if prices.cache_write is None else prices.cache_write,
        output=prices.output,
        tool_call=prices.provider_tool_call,
    )
