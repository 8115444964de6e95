"""What every part of the operator works with."""

import asyncio
from dataclasses import dataclass, field

from aos_operator.controller.kube.cache import Caches
from aos_operator.controller.kube.client import Kube
from aos_operator.controller.metrics.operator import OperatorMetrics
from aos_operator.controller.metrics.runs import RunMetrics
from aos_operator.controller.settings import Settings
from aos_operator.store.interface import Store

# At once, over all runs. They are most of all writes, and a pod's creation must not queue behind them.
ARRIVAL_WRITES = 16


@dataclass(frozen=True)
class Services:
    settings: Settings
    kube: Kube
    caches: Caches
    store: Store
    run_metrics: RunMetrics
    own_metrics: OperatorMetrics
    link_secret: bytes
    # Quota streams with an admitted task that the cluster has no room for. While there is one, no stream of
    # any run keeps a pre-warmed pod.
    starved_streams: set[object] = field(default_factory=set)
    arrival_writes: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(ARRIVAL_WRITES))
