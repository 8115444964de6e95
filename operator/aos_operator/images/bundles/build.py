"""Builds a bundle, or finds it already built. None of this needs root."""

import re
import sys
from pathlib import Path
from typing import NamedTuple

from aos_operator.errors import ClusterError
from aos_operator.host import sources
from aos_operator.host.commands import Report, locked, remove_tree
from aos_operator.images.bundles import image
from aos_operator.images.bundles.recipes import RECIPES
from aos_operator.images.bundles.workshop import Workshop, prune
from aos_operator.images.layout import architecture

# One release, never a range or a tag, and valid as an image's tag.
_VERSION = r"[0-9]+\.[0-9]+\.[0-9]+([-.a-z][-.0-9a-z]{0,60})?"


class Bundle(NamedTuple):
    image: str
    archive: Path


def build(kind: str, version: str | None, cache: Path, report: Report) -> Bundle:
    """Any number of processes may call this at once."""
    if kind not in RECIPES:
        raise ClusterError(f"There is no bundle for {kind!r}. The kinds are {', '.join(RECIPES)}.")
    recipe = RECIPES[kind]
    version = recipe.version if version is None else version
    if not re.fullmatch(_VERSION, version):
        raise ClusterError(f"{version!r} is not an exact version, such as {recipe.version}.")
    if sys.platform != "linux":
        raise ClusterError("A bundle is built on Linux, on the architecture of the nodes that will run it.")

    folder = cache / "bundles" / f"{kind}-{version}-{architecture()}"
    bundle = Bundle(f"aos-operator/agent-{kind}:{version}", folder / f"{_recipes_digest()}.tar")
    shop = Workshop(cache, folder / "scratch", folder / "build.log", report)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with locked(folder / "lock", report):
            if bundle.archive.exists():
                return bundle
            report(f"Building {bundle.image} from {recipe.package}")
            prune(folder, "scratch", "*.tar")
            try:
                shop.tree.mkdir(parents=True)
                recipe.fill(shop, recipe.package, version)
                unfinished = shop.scratch / "bundle.tar"
                image.write_archive(shop.tree, bundle.image, unfinished, scratch=shop.scratch)
                unfinished.replace(bundle.archive)
            finally:
                remove_tree(shop.scratch)
    except OSError as error:
        raise ClusterError(f"Cannot build in {cache}: {error}. XDG_CACHE_HOME moves that folder.") from None
    return bundle


def _recipes_digest() -> str:
    here = Path(__file__).parent
    return sources.digest(sources.read_files(here, here.glob("*.py")))[:16]
