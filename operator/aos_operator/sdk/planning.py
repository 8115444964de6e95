"""Computes upper bounds on a run's time and cost, before it is started."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, overload

import msgspec
from msgspec.structs import replace

from aos_operator.api.problems import InvalidInputError, Problem
from aos_operator.api.run import RunSpec
from aos_operator.planning.bounds import Bounds, compute_bounds
from aos_operator.planning.bounds import most_usd_together as most_usd_together
from aos_operator.planning.validation import build_plan
from aos_operator.sdk.policy_files import Params, PolicyFiles, read_edits
from aos_operator.sdk.suites import SuiteSource
from aos_operator.sdk.validation import RunSource, validate
from aos_operator.store import layout
from aos_operator.suites.suite import Suite

if TYPE_CHECKING:
    from aos_operator.report.study.sizing import Study
    from aos_operator.sdk.archives import RunRef
    from aos_operator.sdk.client import Client


@overload
def plan(
    run: RunSource,
    suite: SuiteSource | None = None,
    *,
    policy: PolicyFiles = None,
    params: Params = None,
    client: "Client | None" = None,
) -> Bounds: ...
@overload
def plan(
    run: RunSource,
    suite: SuiteSource | None = None,
    *,
    pilot: "RunRef | Iterable[RunRef]",
    detect: float | None,
    policy: PolicyFiles = None,
    params: Params = None,
    client: "Client | None" = None,
) -> "Study": ...
def plan(
    run: RunSource,
    suite: SuiteSource | None = None,
    *,
    pilot: "RunRef | Iterable[RunRef] | None" = None,
    detect: float | None = None,
    policy: PolicyFiles = None,
    params: Params = None,
    client: "Client | None" = None,
) -> "Bounds | Study":
    """List one run's trials, and the most time, core-hours and money that it can take.

    With a `pilot`, say instead how large the run must be to detect a delta of `detect` points, or with two
    pilots such a difference between them. It needs a cluster only for a pilot that is not fetched, or if
    the run names a pushed suite by its digest and `suite` is not given.
    """
    if pilot is not None or detect is not None:
        from aos_operator.sdk.study import plan_study  # slow to import

        return plan_study(run, suite, pilot, detect, client, read_edits(policy, params))
    plans = plan_all(run, suite, policy=policy, params=params, client=client)
    if len(plans) != 1:
        raise InvalidInputError([Problem(str(run), f"holds {len(plans)} BenchmarkRuns; give one")])
    return plans[0][1]


def plan_all(
    run: RunSource,
    suite: SuiteSource | None = None,
    *,
    policy: PolicyFiles = None,
    params: Params = None,
    client: "Client | None" = None,
) -> list[tuple[str, Bounds]]:
    """Plan each run of a file that may hold several. Return their names and bounds."""
    validation = validate(run, suite, policy=policy, params=params)
    validation.warn()
    plans = validation.plans + [
        (name, build_plan(spec, _pushed_suite(validation.source, name, spec, client)))
        for name, spec in validation.unplanned
    ]
    if not plans:
        raise InvalidInputError([Problem(validation.source, "holds no BenchmarkRun")])
    campaigns = validation.campaigns
    return [(name, replace(compute_bounds(it), campaign=campaigns[name])) for name, it in plans]


def _pushed_suite(source: str, name: str, spec: RunSpec, client: "Client | None") -> Suite:
    # These imports are slow, and most plans need no cluster.
    from aos_operator.client.store import open_store
    from aos_operator.kube.errors import ClusterError, NotFoundError
    from aos_operator.sdk.client import Client

    if not (digest := spec.suite.digest):
        raise InvalidInputError([Problem(source, f"the suite of {name} is in git; give --suite DIR")])
    try:
        with open_store((client or Client()).cluster) as store:
            return msgspec.json.decode(b"".join(store.read(layout.suite(digest))), type=Suite)
    except NotFoundError as error:
        message = (
            f"the store has no suite {digest}; push it with `aosctl suite push DIR`, or give --suite DIR"
        )
        raise InvalidInputError([Problem("spec.suite.digest", message, location=source)]) from error
    except ClusterError as error:
        raise type(error)(
            f"the suite of {name} is in a cluster's store, but {error}; or give --suite DIR"
        ) from error
