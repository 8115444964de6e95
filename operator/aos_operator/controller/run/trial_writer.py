"""Carries out a schedule: writes a run's BenchmarkTrials, and starts or stops their drivers."""

import asyncio
from dataclasses import replace

from aos_operator.api.names import PREWARMED_LABEL
from aos_operator.controller.kube.objects import TRIALS, Key, Object, is_being_deleted, key_of
from aos_operator.controller.manifests import trial_manifest
from aos_operator.controller.run.active_run import ActiveRun
from aos_operator.controller.services import Services
from aos_operator.controller.trial.run_state import Decisions

_PROMOTE_PATCH = {"metadata": {"labels": {PREWARMED_LABEL: None}}}


async def apply_decisions(services: Services, run: Object, active: ActiveRun, decisions: Decisions) -> None:
    """If a write fails, the others still take effect before its error is raised."""
    key, state = key_of(run), active.state
    unwritten = {*decisions.to_create, *decisions.to_promote}

    async def write(name: str) -> None:
        if name in decisions.to_promote:
            trial = await services.kube.patch(TRIALS, Key(key.namespace, name), _PROMOTE_PATCH)
        else:
            is_prewarmed = name in decisions.prewarmed
            manifest = trial_manifest(
                run, active.trials[name], active.sandboxes(name), is_prewarmed=is_prewarmed
            )
            trial = await services.kube.ensure(TRIALS, manifest)
        if trial:
            services.caches.trials.put(trial)
            active.index.add(trial)
        unwritten.remove(name)

    names = [*decisions.to_promote, *decisions.to_create]
    failures = await asyncio.gather(*map(write, names), return_exceptions=True)
    # A trial may work only once its label says that it has its turn, since a restart goes by the label.
    state.publish(state.controls, replace(decisions, working=decisions.working - unwritten))
    unfinished = active.index.unfinished
    await active.set_drivers({name: it for name, it in unfinished.items() if not is_being_deleted(it)})
    if failure := next(filter(None, failures), None):
        raise failure
