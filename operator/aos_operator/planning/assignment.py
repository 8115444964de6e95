"""What a proctor is told about its tasks."""

from aos_operator.agents.kinds import launch_for
from aos_operator.agents.launch import Occasion
from aos_operator.api.names import slug
from aos_operator.link.messages import Offer
from aos_operator.planning.plan import RunPlan
from aos_operator.stream.terms import Sharing


def offer(plan: RunPlan, task_id: str, attempt: int, due: float) -> Offer:
    task = plan.tasks[task_id]
    # Solutions in one container run side by side, so each needs a folder of its own.
    shared = plan.machine.sharing is Sharing.CONTAINER
    solution_folder = f"/solution/tasks/{slug(task_id)}" if shared else "/solution"
    return Offer(
        task=task.id,
        due=due,
        instruction=task.instruction,
        workdir=task.workdir,
        timeout=task.timeout,
        inputs=task.inputs,
        launch=launch_for(plan.spec.agent, Occasion(task, plan.spec.seed, attempt, solution_folder)),
        env=plan.spec.agent.env,
        grader=task.grader,
    )
