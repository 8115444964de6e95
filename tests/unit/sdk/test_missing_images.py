from types import SimpleNamespace

import pytest

from aos_operator import sdk
from aos_operator.api.image_names import qualified
from aos_operator.host.home import Home
from aos_operator.images import debian
from aos_operator.images.tasks.jobs import Outcome, State
from aos_operator.sdk import embedded, missing_images
from aos_operator.sdk.missing_images import build_missing, built_tasks, supply_desktop
from aos_operator.suites.task import DEFAULT_IMAGE, DESKTOP_IMAGE
from tests.runs import run
from tests.task_folders import harbor_task


@pytest.fixture
def folder(tmp_path):
    for name in ("a", "b", "bad"):
        harbor_task(tmp_path / name, "", files={"environment/Dockerfile": f"FROM {name}\n"})
    return sdk.read_suite(tmp_path)


@pytest.fixture
def node(monkeypatch, tmp_path):
    """Stands in for the embedded node and its builders, and lists what they were asked to build."""
    node = SimpleNamespace(images=set(), asked=[], home=Home(tmp_path), chart={DESKTOP_IMAGE: DESKTOP_IMAGE})

    def build_tasks(request):
        node.asked += [job.tasks[0] for job in request.jobs]
        node.images |= {qualified(job.image) for job in request.jobs if job.tasks != ("bad",)}
        return [
            Outcome(job, State.FAILED if job.tasks == ("bad",) else State.BUILT, 0, "No.", "/logs/it")
            for job in request.jobs
        ]

    def build_bundle(kind, version, *_):
        node.asked.append((kind, version))
        return SimpleNamespace(archive=qualified(f"aos-operator/agent-{kind}:{version}"))

    def build_desktop():
        node.asked.append("desktop")
        node.images.add(qualified(DESKTOP_IMAGE))
        node.home.desktop_inputs.write_text(debian.desktop_inputs())

    monkeypatch.setattr(embedded, "build_desktop_image", build_desktop)
    monkeypatch.setattr(missing_images, "chart_images", lambda _: node.chart)
    monkeypatch.setattr(missing_images, "embedded_node", lambda _: node)
    monkeypatch.setattr(missing_images, "images_on_node", lambda _, __, names: node.images & set(names))
    monkeypatch.setattr(missing_images.bundles, "build", build_bundle)
    monkeypatch.setattr(embedded, "build_task_images", build_tasks)
    monkeypatch.setattr(embedded, "load_images", lambda archives: node.images.update(archives))
    return node


def prepare(folder, base=None, tasks=("*",), built=None, **spec):
    suite = {"digest": "sha256:" + "0" * 64, "select": {"tasks": list(tasks)}, "built": built}
    build_missing(None, [sdk.RunSpec.model_validate(run(suite=suite, **spec)["spec"])], folder, base)


def test_only_selected_images_are_built_and_only_once_unless_a_base_is_given(folder, node):
    prepare(folder, tasks=["a"])
    assert built_tasks(None, folder) == {"a"}
    prepare(folder, tasks=["a", "b"])
    prepare(folder, tasks=["a"], base="other:1")
    assert node.asked == ["a", "b", "a"]


def test_images_that_a_run_replaces_or_pulls_are_not_built(folder, node):
    prepare(folder, machine={"sharing": "Container", "image": "one:1", "cpu": "1", "memory": "1Gi"})
    prepare(folder, built={"repository": "example.com/tasks"})
    assert node.asked == []


def test_a_failure_names_the_task_its_log_and_the_way_round_it(folder, node):
    with pytest.raises(sdk.SetupError, match=r'(?s)bad: No\.\n +log: /logs/it.*exclude: \["bad"\]'):
        prepare(folder)
    assert built_tasks(None, folder) == {"a", "b"}


def test_a_bundle_of_ours_is_built_once_and_no_other_image(node):
    for image in ("aos-operator/agent-codex:1.2.3",) * 2 + ("aos-operator/agent-mine:1.2.3", "codex:1.2.3"):
        prepare(None, agent={"kind": "command", "command": "true", "image": image})
    assert node.asked == [("codex", "1.2.3")]


def test_another_cluster_gets_the_command_to_run(folder, monkeypatch):
    monkeypatch.setattr(missing_images, "embedded_node", lambda _: None)
    with pytest.raises(sdk.InvalidInputError, match=f"aosctl suite build {folder.path} --push REPOSITORY"):
        prepare(folder)
    prepare(folder, built={"repository": "example.com/tasks"})


def test_a_shipped_presets_bundle_is_built_without_being_named(node):
    prepare(None, agent={"kind": "pi", "version": "1.2.3"})
    prepare(None, agent={"kind": "opencode", "image": "example.com/opencode:1"})
    assert node.asked == [("pi", "1.2.3")]


def test_the_desktop_image_is_built_only_if_it_is_needed_and_missing_or_outdated(node):
    def builds(*images):
        node.asked.clear()
        supply_desktop(None, images)
        return node.asked == ["desktop"]

    assert [builds(DEFAULT_IMAGE), builds(DESKTOP_IMAGE), builds(DESKTOP_IMAGE)] == [False, True, False]
    node.home.desktop_inputs.write_text("an earlier recipe")
    assert builds(DESKTOP_IMAGE)
    node.images.clear()
    assert builds(DESKTOP_IMAGE)


def test_another_cluster_is_told_how_to_get_the_desktop_image(node, monkeypatch):
    monkeypatch.setattr(missing_images, "embedded_node", lambda _: None)
    with pytest.raises(sdk.InvalidInputError, match="aosctl install --desktop"):
        supply_desktop(None, [DESKTOP_IMAGE])
    node.chart[DESKTOP_IMAGE] = "example.com/desktop:1"
    supply_desktop(None, [DESKTOP_IMAGE])
