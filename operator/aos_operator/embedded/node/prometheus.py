"""The settings and command line of the Prometheus that may run beside the cluster."""

import json
from pathlib import Path
from typing import Any

from aos_operator.embedded import flags
from aos_operator.embedded.addresses import Endpoints
from aos_operator.host import prometheus_package
from aos_operator.host.home import Home

NAME = "prometheus"
JOB = "aos-operator"
RETENTION_TIME = "7d"
RETENTION_SIZE = "1GB"


class Files:
    def __init__(self, home: Home) -> None:
        self.folder = home.node / NAME
        # The supervisor runs Prometheus from the moment that this exists.
        self.settings = self.folder / "settings.yaml"
        self.rules = self.folder / "rules.yaml"
        self.targets = self.folder / "targets.json"


def command(home: Home, endpoints: Endpoints) -> list[str]:
    options = {
        "config.file": Files(home).settings,
        "storage.tsdb.path": home.metrics,
        "storage.tsdb.retention.time": RETENTION_TIME,
        "storage.tsdb.retention.size": RETENTION_SIZE,
        "web.listen-address": f"{endpoints.address}:{endpoints.prometheus_port}",
        "web.external-url": endpoints.prometheus_url,
        # By default any page that is open in the user's browser may read the answers.
        "web.cors.origin": endpoints.prometheus_url.replace(".", r"\."),
        "log.level": "warn",
    }
    return flags.command_line(prometheus_package.FOLDER / NAME, options)


def settings(home: Home) -> dict[str, Any]:
    # Names are relative to the settings, since Prometheus would read a path as a pattern.
    files = Files(home)
    job = {
        "job_name": JOB,
        # Otherwise the operator's namespace would displace each run's.
        "honor_labels": True,
        "file_sd_configs": [{"files": [files.targets.name]}],
    }
    return {
        "global": {"scrape_interval": "1s", "evaluation_interval": "5s"},
        "rule_files": [files.rules.name],
        "scrape_configs": [job],
    }


def write(path: Path, content: object) -> None:
    """As JSON, and whole, for another process may be reading it."""
    draft = path.with_suffix(".new")
    draft.write_text(json.dumps(content, indent=2))
    draft.replace(path)
