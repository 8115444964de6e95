"""The manual's links lead somewhere, and its commands and YAML are those of this version."""

import re
import shlex

import pytest
import typer
import yaml

from aos_operator.cli.main import app
from scripts.api_reference import fields
from tests.runs import ROOT

PACKAGE = ROOT / "operator/aos_operator"
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda it: it.name)
FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)


def blocks(page, language):
    return [text for its, text in FENCED.findall(page.read_text()) if its == language]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", it).lower().replace(" ", "-") for it in headings}


@each_page
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\(docs/([\w/-]+\.md)\)", (ROOT / "README.md").read_text()))
    assert listed == {str(it.relative_to(ROOT / "docs")) for it in (ROOT / "docs").rglob("*.md")}


def test_the_written_pages_have_at_most_25000_words():
    texts = [it.read_text() for it in PAGES if it.name != "CONTRIBUTING.md"]
    assert sum(len(it.split()) for it in texts if not it.startswith("<!-- Generated")) <= 25_000


@pytest.mark.parametrize("page", ["CONTRIBUTING.md", "docs/concepts/architecture.md"])
def test_the_source_files_that_it_names_exist(page):
    paths = re.findall(r"`(\w+/[\w/]+\.(?:py|sh))`", (ROOT / page).read_text())
    assert paths
    assert [it for it in paths if not (ROOT / it).exists() and not (PACKAGE / it).exists()] == []


@each_page
def test_commands_and_their_flags_exist(page):
    lines = [*"\n".join(blocks(page, "sh")).splitlines(), *re.findall(r"`(aosctl [^`]*)`", page.read_text())]
    for text in re.findall(r"(?<![\w/-])aosctl ([^#|;&)\n]*)", "\n".join(lines)):
        command, words = typer.main.get_command(app), shlex.split(text)
        while words and hasattr(command, "commands") and not words[0].startswith("-"):
            command = command.commands[words.pop(0)]
        known = {"--help", *(it for parameter in command.params for it in parameter.opts)}
        assert {it.partition("=")[0] for it in words if it.startswith("-")} <= known, text


def paths_in(value, path=""):
    if isinstance(value, list):
        for item in value:
            yield from paths_in(item, f"{path}[]")
    elif isinstance(value, dict):
        for key, own in value.items():
            yield (below := f"{path}.{key}".removeprefix("."))
            yield from paths_in(own, below)


@pytest.fixture(scope="module")
def known():
    """The schema of each field of a run and of each value of the chart, by its path."""
    run = yaml.safe_load((ROOT / "crds/benchmarkruns.yaml").read_text())["spec"]["versions"][0]["schema"]
    spec = run["openAPIV3Schema"]["properties"]["spec"]
    roots = (run["openAPIV3Schema"], spec, yaml.safe_load((ROOT / "helm/values.schema.json").read_text()))
    return {path: schema for root in roots for path, schema, _ in fields(root)}


@each_page
def test_yaml_names_only_fields_of_a_run_or_values_of_the_chart(page, known):
    open_ended = ("additionalProperties", "x-kubernetes-preserve-unknown-fields")
    maps = tuple(f"{it}." for it, schema in known.items() if any(map(schema.get, open_ended)))
    for document in map(yaml.safe_load, blocks(page, "yaml")):
        # checks.yaml and profiles have a version, and examples of their own.
        if not document.keys() & {"version", "format"}:
            unknown = {
                it
                for it in paths_in(document)
                if not it.startswith((*maps, "metadata", "apiVersion", "kind"))
            }
            assert unknown - known.keys() == set()
