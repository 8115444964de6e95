"""The clients, caches and settings that are shared by every run in the operator."""

import asyncio
from dataclasses import dataclass, field

from aos_operator.controller.kube.cache import Caches
from aos_operator.controller.kube.client import Kube
from aos_operator.controller.metrics.operator import OperatorMetrics
from aos_operator.controller.metrics.runs import RunMetrics
from aos_operator.controller.network.own_addresses import OwnAddressCache
from aos_operator.controller.pods.pairing import PairingQueue
from aos_operator.controller.settings import Settings
from aos_operator.store.interface import Store

# Over all runs. TaskArrivals are most of the writes, and a pod's creation must not queue behind them.
MAX_CONCURRENT_ARRIVAL_WRITES = 16


@dataclass(frozen=True)
class Services:
    settings: Settings
    kube: Kube
    caches: Caches
    store: Store
    run_metrics: RunMetrics
    operator_metrics: OperatorMetrics
    link_secret: bytes
    # Quota streams with an admitted task whose pod the cluster has no capacity for. While there is one, no
    # stream of any run keeps a pre-warmed pod.
    starved_streams: set[object] = field(default_factory=set)
    pairing: PairingQueue = field(default_factory=PairingQueue)
    own_addresses: OwnAddressCache = field(default_factory=OwnAddressCache)
    # The proofs that some run is making now, by namespace and key. Other runs wait for their results.
    proofs_in_progress: set[tuple[str, str]] = field(default_factory=set)
    arrival_writes: asyncio.Semaphore = field(
        default_factory=lambda: asyncio.Semaphore(MAX_CONCURRENT_ARRIVAL_WRITES)
    )
