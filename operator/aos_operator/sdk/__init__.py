"""The Python API of aos-operator, which the command line uses too. See docs/tasks/python.md.

    from aos_operator import sdk

    run = sdk.Client(namespace="evals").submit("run.yaml")
    run.wait(timeout=600)
    sdk.load(run).results()

The names exported here are public. The submodules also hold use cases that only the command line exposes.
"""

from importlib import import_module
from typing import TYPE_CHECKING

# Each name is imported on first use, so that `aosctl --help` and offline work do not load the whole package.
_NAMES_BY_MODULE = {
    "errors": ("AosError", "AosWarning", "SetupError"),
    "api.problems": ("InvalidInputError",),
    "api.run": ("RunSpec",),
    "api.status": ("Phase", "RunStatus"),
    "client.watch": ("RunSnapshot",),
    "kube.errors": ("ClusterError", "ForbiddenError", "NotFoundError", "RejectedError", "UnreachableError"),
    "planning.bounds": ("Bounds",),
    "protocol.policy": ("PolicyFailedError",),
    "report.comparison": ("Comparison",),
    "report.document": ("Report",),
    "report.leaderboard": ("Leaderboard",),
    "report.study.sizing": ("Study",),
    "store.errors": ("ArchiveError",),
    "sdk.campaign": ("CampaignSnapshot",),
    "sdk.client": ("Client",),
    "sdk.dataset": ("Dataset", "load"),
    "sdk.planning": ("plan",),
    "sdk.reports": ("compare", "export", "html_comparison", "html_report", "leaderboard", "report"),
    "sdk.run": ("Run", "RunEvent", "RunFailedError", "WaitTimeoutError"),
    "sdk.simulation": ("SimulationResult", "simulate"),
    "sdk.suites": ("SuiteFolder", "read_suite"),
    "sdk.validation": ("Validation", "validate"),
}
_MODULE_BY_NAME = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}

if TYPE_CHECKING:
    from aos_operator.api.problems import InvalidInputError as InvalidInputError
    from aos_operator.api.run import RunSpec as RunSpec
    from aos_operator.api.status import Phase as Phase
    from aos_operator.api.status import RunStatus as RunStatus
    from aos_operator.client.watch import RunSnapshot as RunSnapshot
    from aos_operator.errors import AosError as AosError
    from aos_operator.errors import AosWarning as AosWarning
    from aos_operator.errors import SetupError as SetupError
    from aos_operator.kube.errors import ClusterError as ClusterError
    from aos_operator.kube.errors import ForbiddenError as ForbiddenError
    from aos_operator.kube.errors import NotFoundError as NotFoundError
    from aos_operator.kube.errors import RejectedError as RejectedError
    from aos_operator.kube.errors import UnreachableError as UnreachableError
    from aos_operator.planning.bounds import Bounds as Bounds
    from aos_operator.protocol.policy import PolicyFailedError as PolicyFailedError
    from aos_operator.report.comparison import Comparison as Comparison
    from aos_operator.report.document import Report as Report
    from aos_operator.report.leaderboard import Leaderboard as Leaderboard
    from aos_operator.report.study.sizing import Study as Study
    from aos_operator.sdk.campaign import CampaignSnapshot as CampaignSnapshot
    from aos_operator.sdk.client import Client as Client
    from aos_operator.sdk.dataset import Dataset as Dataset
    from aos_operator.sdk.dataset import load as load
    from aos_operator.sdk.planning import plan as plan
    from aos_operator.sdk.reports import compare as compare
    from aos_operator.sdk.reports import export as export
    from aos_operator.sdk.reports import html_comparison as html_comparison
    from aos_operator.sdk.reports import html_report as html_report
    from aos_operator.sdk.reports import leaderboard as leaderboard
    from aos_operator.sdk.reports import report as report
    from aos_operator.sdk.run import Run as Run
    from aos_operator.sdk.run import RunEvent as RunEvent
    from aos_operator.sdk.run import RunFailedError as RunFailedError
    from aos_operator.sdk.run import WaitTimeoutError as WaitTimeoutError
    from aos_operator.sdk.simulation import SimulationResult as SimulationResult
    from aos_operator.sdk.simulation import simulate as simulate
    from aos_operator.sdk.suites import SuiteFolder as SuiteFolder
    from aos_operator.sdk.suites import read_suite as read_suite
    from aos_operator.sdk.validation import Validation as Validation
    from aos_operator.sdk.validation import validate as validate
    from aos_operator.store.errors import ArchiveError as ArchiveError
else:
    __all__ = list(_MODULE_BY_NAME)

    def __dir__() -> list[str]:
        return __all__

    def __getattr__(name: str) -> object:
        if name not in _MODULE_BY_NAME:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"aos_operator.{_MODULE_BY_NAME[name]}"), name)
