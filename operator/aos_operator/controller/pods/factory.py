"""Makes the manifests of a run's pods, and tries them on the API server before any is needed."""

from typing import NamedTuple

from aos_operator.api import names, units
from aos_operator.controller.conditions import Finding, Why
from aos_operator.controller.kube.client import ApiError
from aos_operator.controller.kube.objects import PODS, Object, key_of, uid_of
from aos_operator.controller.manifests import child_metadata
from aos_operator.controller.network.manager import Enclosure
from aos_operator.controller.pods import admission
from aos_operator.controller.pods.admission import alterations
from aos_operator.controller.pods.manifest import pod_manifest
from aos_operator.controller.services import Services
from aos_operator.planning.plan import RunPlan
from aos_operator.planning.sandboxes import SandboxSpec, distinct_sandboxes
from aos_operator.protocol.credentials import PodCredentials
from aos_operator.stream.terms import ZERO_SIZE, Size
from aos_operator.stream.text import one_line
from aos_operator.timing import map_concurrently

_DRY_RUNS_AT_ONCE = 8


class _DryRun(NamedTuple):
    refusal: Why | None
    changes: tuple[str, ...] = ()
    overhead: Size = ZERO_SIZE


class PodMaker:
    def __init__(self, services: Services, run: Object, plan: RunPlan) -> None:
        self._services = services
        self._run = run
        self._plan = plan
        self.enclosure = Enclosure(services, run, plan.spec)

    async def manifest(self, metadata: Object, sandbox: SandboxSpec, machine_class: str | None) -> Object:
        link = PodCredentials(self._services.link_secret, metadata["namespace"], metadata["name"])
        return pod_manifest(
            metadata,
            self._plan,
            sandbox,
            self._services.settings,
            link.proctor_environment(),
            await self.enclosure.passage(sandbox.egress),
            machine_class,
        )

    async def try_every_shape(self) -> Finding:
        """Whether they are accepted. A full quota keeps the answer back."""
        shapes = distinct_sandboxes(self._plan)
        answers = await map_concurrently(shapes, self._dry_run, _DRY_RUNS_AT_ONCE)
        refusals = [it.refusal for it in answers if it.refusal]
        if final := next((it for it in refusals if it.reason != admission.NO_ROOM_IN_QUOTA), None):
            return Finding(False, final)
        if refusals:
            return Finding(None, refusals[0])
        if changes := dict.fromkeys(change for it in answers for change in it.changes):
            return Finding(True, Why("AcceptedWithChanges", one_line("; ".join(changes), 1000)))
        return Finding(True, Why("Accepted", f"{len(shapes)} shape(s) of pod passed a dry run unchanged"))

    async def overhead(self, sandbox: SandboxSpec) -> Size | Why:
        """What a RuntimeClass adds to each pod's requests, or why that cannot be known yet."""
        answer = await self._dry_run(sandbox)
        if answer.refusal and answer.refusal.reason == admission.NO_ROOM_IN_QUOTA:
            return answer.refusal
        return answer.overhead

    async def _dry_run(self, sandbox: SandboxSpec) -> _DryRun:
        run = key_of(self._run).name
        name = f"{names.sanitize_name(run, 40)}-{names.fingerprint(uid_of(self._run))}"
        labels = {names.RUN_LABEL: run, names.TRIAL_LABEL: name}
        asked = await self.manifest(child_metadata(self._run, name, labels), sandbox, None)
        try:
            given = await self._services.kube.dry_run(PODS, asked)
        except ApiError as error:
            if not (refusal := admission.why_refused(error)):
                raise
            return _DryRun(refusal)
        overhead = given["spec"].get("overhead", {})
        return _DryRun(
            admission.why_spoiled(asked, given),
            tuple(it.what for it in alterations(asked, given)),
            Size(
                units.parse_millicores(overhead.get("cpu", 0)), units.parse_bytes(overhead.get("memory", 0))
            ),
        )
