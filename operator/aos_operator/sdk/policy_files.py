"""Puts Custom policies' files and params into a run, for the options --policy and --param."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.util import decode_source
from itertools import islice, product
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from aos_operator.api.names import sanitize_name, slug
from aos_operator.api.problems import InvalidInputError, Problem
from aos_operator.api.run import MAX_POLICIES, MAX_SOURCE_CHARS
from aos_operator.planning.custom_policies import source_problem
from aos_operator.sdk.arguments import as_json, as_list, as_path, wrong_type
from aos_operator.sdk.manifests import Manifest, is_run
from aos_operator.stream.policies import PolicyKind

PolicyFiles = str | PathLike[str] | Iterable[str | PathLike[str]] | None
Params = Mapping[str, Any] | None

_MAX_NAME_CHARS = 40
_DEFAULT_NAME = "custom"


class PolicyFile(NamedTuple):
    path: Path
    text: str

    def checked(self, image: str | None = None) -> str:
        """Return the text. A mistake in it is reported here, where the file's name is known."""
        if message := source_problem(self.text, image):
            raise _invalid(self.path, message)
        return self.text


class PolicyEdits(NamedTuple):
    sources: Mapping[str, PolicyFile]  # by the policy's name
    params: Mapping[str, Sequence[Any]]  # the values to try

    def apply(self, manifest: Any) -> Any:
        """Return the edited run. Anything malformed is returned as it is, for validation."""
        if self == NO_EDITS or not (is_run(manifest) and isinstance(spec := manifest.get("spec"), dict)):
            return manifest
        given = spec.get("policies") or []
        if not isinstance(given, list) or not all(isinstance(it, dict) for it in given):
            return manifest
        policies = self._with_sources(given)
        if unknown := [name for name in self.params if not any(_uses(it, name) for it in policies)]:
            raise _invalid("--param", f"no Custom policy has {unknown[0]!r} in its params or its source")
        varied = list(islice((it for one in policies for it in self._variants(one)), MAX_POLICIES + 1))
        if len(varied) > MAX_POLICIES >= len(policies):
            raise _invalid("--param", f"that makes over {MAX_POLICIES} policies in all; give fewer values")
        return manifest | {"spec": spec | {"policies": varied}}

    def _with_sources(self, given: list[Manifest]) -> list[Manifest]:
        """Give each source to the Custom policy of its name, or else add such a policy."""
        unused, policies = dict(self.sources), []
        for it in given:
            name = sanitize_name(str(it.get("name", _DEFAULT_NAME)), _MAX_NAME_CHARS)
            is_named = it.get("kind") == PolicyKind.CUSTOM and name in unused
            policies.append(it | {"source": unused.pop(name).checked(it.get("image"))} if is_named else it)
        return policies + [
            {"kind": "Custom", "name": name, "source": it.checked()} for name, it in unused.items()
        ]

    def _variants(self, policy: Manifest) -> Iterator[Manifest]:
        """Yield the policy for each combination of its params' values, named after those that vary."""
        names = [it for it in self.params if _uses(policy, it)]
        for values in product(*(self.params[it] for it in names)):
            chosen = dict(zip(names, values, strict=True))
            variant = policy | {"params": (policy.get("params") or {}) | chosen} if chosen else policy
            if varying := [f"{name}-{it}" for name, it in chosen.items() if len(self.params[name]) > 1]:
                name = "-".join([str(policy.get("name", _DEFAULT_NAME)), *varying])
                variant = variant | {"name": slug(name)}
            yield variant


NO_EDITS = PolicyEdits({}, {})


def read_edits(files: PolicyFiles, params: Params) -> PolicyEdits:
    if not isinstance(params, Mapping | None):
        raise wrong_type(params, "params as a dict from each name to a value or a list of values")
    lists = {name: [it] if isinstance(it, Mapping) else as_list(it) for name, it in (params or {}).items()}
    if empty := [name for name, values in lists.items() if not values]:
        raise _invalid("--param", f"{empty[0]!r} has no value; give at least one")
    return PolicyEdits(_read_files(files), as_json(lists, "--param"))


def _uses(policy: Manifest, param: str) -> bool:
    if policy.get("kind") != PolicyKind.CUSTOM or not isinstance(own := policy.get("params") or {}, dict):
        return False
    return param in own or bool(re.search(f"[\"']{re.escape(param)}[\"']", str(policy.get("source"))))


def _read_files(files: PolicyFiles) -> dict[str, PolicyFile]:
    """Return each file's source by the policy's name, which is the file's without its suffix."""
    sources: dict[str, PolicyFile] = {}
    for path in map(as_path, as_list(files)):
        name = sanitize_name(path.stem, _MAX_NAME_CHARS)
        try:
            with path.open("rb") as file:
                content = file.read(4 * MAX_SOURCE_CHARS + 4)
            source = decode_source(content)  # with plain newlines, so that every system gets one digest
        except OSError as error:
            raise _invalid(path, f"cannot be read: {error.strerror}; --policy takes a Python file") from error
        except (SyntaxError, UnicodeError) as error:
            raise _invalid(path, "is not text in UTF-8; save the Python source in that encoding") from error
        if len(source) > MAX_SOURCE_CHARS:
            raise _invalid(path, f"has over {MAX_SOURCE_CHARS:,} characters; put the rest in an image")
        if name in sources:
            raise _invalid(path, f"is the second file for the policy {name!r}; rename one")
        if not source:
            raise _invalid(path, "is empty; it must define pick(view)")
        sources[name] = PolicyFile(path, source)
    return sources


def _invalid(field: object, message: str) -> InvalidInputError:
    return InvalidInputError([Problem(str(field), message)])
