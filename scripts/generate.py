"""Writes the generated files, or with --check fails if any is out of date."""

import sys
from pathlib import Path

import yaml

from aos_operator.api.resources import RESOURCES, build_crd

# These sources are not part of the installed package.
sys.path.append(str(Path(__file__).resolve().parent.parent))

from grafana.files import dashboard_files
from scripts.api_reference import api_reference
from scripts.cli_reference import cli_reference
from scripts.metrics_reference import metrics_reference
from scripts.page_types import page_types

ROOT = Path(__file__).resolve().parent.parent
PAGE_TYPES = ROOT / "operator/aos_operator/report/page/types.d.ts"
HEADER = "# Generated from operator/aos_operator/api by `make generate`. Do not edit.\n"


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def generated() -> dict[Path, str]:
    return _definitions() | dashboard_files() | _reference_pages() | {PAGE_TYPES: page_types()}


def _reference_pages() -> dict[Path, str]:
    return {
        ROOT / "docs/reference/api.md": api_reference(),
        ROOT / "docs/reference/cli.md": cli_reference(),
        ROOT / "docs/reference/metrics.md": metrics_reference(ROOT / "helm/files/rules.yaml"),
    }


def _definitions() -> dict[Path, str]:
    return {
        ROOT / "crds" / f"{resource.plural}.yaml": HEADER
        + yaml.dump(build_crd(resource), Dumper=_Dumper, sort_keys=False, width=120)
        for resource in RESOURCES
    }


def main() -> None:
    stale = {
        path: text for path, text in generated().items() if not path.exists() or path.read_text() != text
    }
    if "--check" not in sys.argv:
        for path, text in stale.items():
            path.write_text(text)
    elif stale:
        names = ", ".join(str(path.relative_to(ROOT)) for path in stale)
        sys.exit(f"Out of date: {names}. Run `make generate`.")


if __name__ == "__main__":
    main()
