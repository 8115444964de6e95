"""The API server and `aosctl validate` reject the same things, in the same words where the words are ours."""

import copy
import json
import subprocess

import pytest
import yaml

from aos_operator import sdk
from aos_operator.api.run import RunSpec
from aos_operator.api.schema import parse_spec
from aos_operator.api.yaml_text import parse_documents
from aos_operator.planning.manifests import validate_manifest
from tests.kubectl import RefusedError, eventually
from tests.runs import ROOT, arrival, run, task, workload

DRY_RUN = ["--dry-run=server"]
MODEL = {"name": "m", "url": "http://vllm:8000/v1"}
PRICES = {"prices": {"input": 1, "output": 5}}


def dry_run(scripted=None, model=None, **spec):
    agent = {"kind": "command", "command": "solve"}
    return run(agent=agent, model={"scripted": scripted or {}} | (model or {}), **spec)


def arrivals(**fields):
    return [{"name": "w", "arrivals": fields}]


REJECTED = {
    "misspelt field": (run(atempts=2), "atempts"),
    "misspelt inner field": (run(machine={"cpus": "1"}), "cpus"),
    "python's spelling": (run(isolated={"time_limit": "1m"}), "time_limit"),
    "zero slots": (run(policies=[{"kind": "Fixed", "slots": 0}]), "greater than or equal to 1"),
    "quoted slots": (run(policies=[{"kind": "Fixed", "slots": "2"}]), "slots"),
    "Custom without source": (run(policies=[{"kind": "Custom"}]), "kind: Custom needs source"),
    "params without Custom": (run(policies=[{"kind": "Fixed", "params": {"a": 1}}]), "apply only to"),
    "slots without Fixed": (run(policies=[{"kind": "Sequential", "slots": 2}]), "slots applies only to"),
    "policy in lower case": (run(policies=[{"kind": "fixed"}]), "Fixed"),
    "policy name": (run(policies=[{"kind": "Fixed", "name": "a b"}]), "must be letters, digits"),
    "duration in words": (run(workloads=[workload(limit="5 minutes")]), "must be a duration such as"),
    "duration without unit": (run(workloads=[workload(limit="90")]), "must be a duration such as"),
    "duration as number": (run(workloads=[workload(limit=90)]), "timeLimit"),
    "duration with newline": (run(workloads=[workload(limit="90s\n")]), "must be a duration such as"),
    "zero duration": (run(isolated={"timeLimit": "0s"}), "more than 0s"),
    "endless duration": (run(isolated={"timeLimit": "73h"}), "at most 72h"),
    "negative gap": (run(workloads=arrivals(mean="-1s")), "must be a duration such as"),
    "scheduled time": (run(workloads=[workload({"a": "soon"})]), "after"),
    "cpu in words": (run(machine={"cpu": "two"}), "spec.machine.cpu"),
    "zero cpu": (run(machine={"cpu": 0}), "spec.machine.cpu"),
    "too small a fraction": (run(machine={"cpu": 0.001}), "spec.machine.cpu"),
    "millicores without unit": (run(machine={"cpu": 8000}), "4096"),
    "memory in GB": (run(machine={"memory": "8GB"}), "must be a quantity such as 512Mi"),
    "memory in millibytes": (run(machine={"memory": "512m"}), "must be a quantity such as 512Mi"),
    "memory without unit": (run(tasks=[task("a", resources={"memory": 512})]), "from 16Mi"),
    "two suites": (
        run(suite={"builtin": "starter", "tasks": [task("a")]}),
        "exactly one of builtin, tasks, git and digest",
    ),
    "no suite": (run(suite={}), "exactly one of builtin, tasks, git and digest"),
    "control character in id": (run(tasks=[task("a\x1b[0m")]), "id"),
    "no command": (run(agent={"kind": "command"}), "command is required with kind: command"),
    "unused command": (run(agent={"kind": "noop", "command": "ls"}), "allowed with no other kind"),
    "unused pause": (run(agent={"kind": "noop", "pause": {"mean": "1s"}}), "pause applies only to"),
    "variable name": (run(agent={"kind": "noop", "env": {"a;b": ""}}), "names must be letters"),
    "reserved variable": (run(agent={"kind": "noop", "env": {"AOS_TASK_ID": ""}}), "names must be letters"),
    "unused mean": (run(workloads=arrivals(process="Burst", mean="1s")), "mean applies only to"),
    "unused stddev": (run(workloads=arrivals(process="Poisson", stddev="1s")), "stddev applies only to"),
    "no schedule": (run(workloads=arrivals(process="Schedule")), "schedule is required with"),
    "external twice": (run(workloads=[workload("External")], attempts=2), "External needs exactly one"),
    "nothing to run": (run(policies=[], isolated={"enabled": False}), "nothing to run"),
    "model url": (run(model=MODEL | {"url": "vllm:8000"}), "must be a base URL such as"),
    "password in url": (run(model=MODEL | {"url": "https://me:pw@host/v1"}), "with no password"),
    "key in the run": (run(model=MODEL | {"key": "sk-1"}), "key"),
    "quoted price": (run(model=MODEL | {"prices": {"input": "1", "output": 2}}), "input"),
    "header without key": (run(model=MODEL | {"keyHeader": "api-key"}), "keyHeader needs keySecretRef"),
    "budget without model": (run(budget={"perTrial": {"turns": 1}}), "budget needs a model"),
    "dollars without prices": (run(model=MODEL, budget={"perTrial": {"usd": 1}}), "needs model.prices"),
    "task dollars without prices": (run(model=MODEL, budget={"perTask": {"usd": 1}}), "needs model.prices"),
    "prompt without Agent": (run(policies=[{"kind": "Fixed", "prompt": "x"}]), "apply only to kind: Agent"),
    "two kinds of destination": (
        run(network={"allow": [{"host": "a", "namespace": "b"}]}),
        "exactly one of host",
    ),
    "wildcard host": (run(network={"allow": [{"host": "*.example.com"}]}), "host"),
    "labels of no pods": (
        run(network={"allow": [{"host": "a", "podLabels": {"a": "b"}}]}),
        "needs namespace",
    ),
    "unused allow": (run(network={"mode": "ModelOnly", "allow": [{"host": "a"}]}), "allow needs mode"),
    "empty allow-list": (run(network={"mode": "AllowList"}), "use ModelOnly"),
    "privileged pod": (run(pod={"securityContext": {}}), "securityContext"),
    "apparmor off": (
        run(pod={"annotations": {"container.apparmor.security.beta.kubernetes.io/sandbox": "unconfined"}}),
        "may not be those of",
    ),
    "second network": (
        run(pod={"annotations": {"k8s.v1.cni.cncf.io/networks": "host"}}),
        "may not be those of",
    ),
    "from without isolated": (run(isolated={"enabled": False, "from": "a"}), "isolated.from needs"),
    "instant expiry": (run(ttlAfterFinished="1s"), "at least 10s"),
    "long name": (run(name="r" * 64), "at most 63 characters"),
    "url and scripted": (dry_run(model=MODEL), "either url, or scripted"),
    "url without name": (run(model={"url": MODEL["url"]}), "url needs name"),
    "scripted with a key": (dry_run(model={"keySecretRef": {"name": "a", "key": "b"}}), "takes no key"),
    "empty reply": (dry_run({"replies": [{}]}), "give text, shell or tool"),
    "arguments without tool": (dry_run({"replies": [{"shell": "a", "arguments": {}}]}), "needs tool"),
    "too many faults": (dry_run({"faults": {"overload": 60, "rateLimit": 41}}), "at most 100"),
    "scripted with a cap": (dry_run(model=PRICES, budget={"campaignUsd": 0}), "remove budget.campaignUsd"),
    "pretend and real cost": (
        dry_run(model=PRICES, grading={"judge": MODEL | PRICES}),
        "remove model.prices",
    ),
    "Gemini's prefix": (run(model=MODEL | {"api": "Gemini", "name": "models/m"}), "without models/"),
    "a judge in Gemini's API": (run(grading={"judge": MODEL | {"api": "Gemini"}}), "v1beta/openai"),
    "arrival time": (arrival("a", "a", after="1 s"), "must be a duration such as"),
    "arrival field": (arrival("a", "a", final=True), "final"),
}

ACCEPTED = {
    "an endpoint's model named scripted": run(
        agent={"kind": "command", "command": "solve"}, model=MODEL | {"name": "scripted"}
    ),
    "only the required fields": run(),
    "whole numbers as quantities": run(machine={"cpu": 2, "memory": 2**30}),
    "fractions": run(machine={"cpu": "0.5", "memory": "1.5Gi"}, isolated={"timeLimit": "1h30m0.5s"}),
    "unquoted fractions": run(machine={"cpu": 0.5}, tasks=[task("a", resources={"cpu": 1 / 3})]),
    "an empty field": run(machine=None, workloads=None),
    "a tool's arguments": dry_run({"replies": [{"tool": "a", "arguments": {"b": [1, {"c": "d"}]}}]}),
    "isolated only": run(policies=[]),
    "free text as an id": run(tasks=[task("Größe / <b> 'x' " + "y" * 80)]),
    "the most tasks": run(tasks=[task(f"t{number}", timeout="1m") for number in range(1000)]),
    "an arrival before its run": arrival("a", "a", run="later", last=True),
}


def offline_errors(manifest, folder):
    (folder / "run.json").write_text(json.dumps(manifest))
    try:
        sdk.validate(folder / "run.json")
    except sdk.InvalidInputError as error:
        return "\n".join(error.lines)
    return ""


@pytest.mark.parametrize(("manifest", "words"), REJECTED.values(), ids=REJECTED)
def test_rejected_at_apply_and_offline(kubectl, tmp_path, manifest, words):
    with pytest.raises(RefusedError) as error:
        kubectl.apply(manifest, flags=DRY_RUN)
    assert words in str(error.value)
    assert words in offline_errors(manifest, tmp_path)


@pytest.mark.parametrize("manifest", ACCEPTED.values(), ids=ACCEPTED)
def test_accepted_at_apply_and_offline(kubectl, tmp_path, manifest):
    assert "created" in kubectl.apply(manifest, flags=DRY_RUN)
    assert offline_errors(manifest, tmp_path) == ""


JSON = json.dumps(run(tasks=[task("a", instruction="Print \U0001f600")]))
YAML = yaml.safe_dump(run(attempts=2, machine={"memory": "1Gi"}))
SECRET = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "key"}}
FILES = {
    "an escaped emoji": JSON,
    "half of an escaped emoji": JSON.replace("\\ude00", ""),
    "JSON indented with tabs": json.dumps(run(), indent="\t"),
    "JSON objects in a row": json.dumps(SECRET) + JSON,
    "a JSON List": json.dumps({"apiVersion": "v1", "kind": "List", "items": [SECRET, run()]}),
    "a YAML List": yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": [run()]}),
    "tabs at the ends of lines": YAML.replace("\n", "\t\n"),
    "tabs after colons": YAML.replace(": ", ":\t"),
    "a tab within text": YAML.replace("Do a.", "Do\ta."),
    "a whole number with a point": YAML.replace("attempts: 2", "attempts: 2.0"),
    "an octal number": YAML.replace("attempts: 2", "attempts: 0o2"),
    "bytes with an exponent": YAML.replace("1Gi", "1.5e9"),
    "an anchor that is used again": YAML.replace("'true'", "&same 'true'"),
    "binary text": YAML.replace("Do a.", "!!binary aGk="),
    "joined files with byte order marks": f"\ufeff{yaml.safe_dump(SECRET)}---\n\ufeff{YAML}",
    "an object that is being deleted": YAML.replace("  name: run", "  name: run\n  deletionTimestamp: null"),
}


@pytest.mark.parametrize("text", FILES.values(), ids=FILES)
def test_a_file_that_kubectl_reads_gives_the_same_spec_offline(kubectl, tmp_path, text):
    (file := tmp_path / "run").write_text(text)
    stored = json.loads(kubectl("create", "-f", file, *DRY_RUN, "-o", "jsonpath={.spec}"))
    offline = parse_documents(file.read_bytes())[-1].content
    assert validate_manifest(offline).spec == parse_spec(RunSpec, stored)


def test_a_fraction_of_a_cpu_is_stored_and_cannot_change(kubectl):
    kubectl.apply(run("fraction", machine={"cpu": 0.5}))
    kubectl.apply(run("fraction", machine={"cpu": 0.5}, parallelism=2))
    assert parse_spec(RunSpec, kubectl.get("brun", "fraction")["spec"]).machine.cpu == "0.5"
    with pytest.raises(RefusedError, match="machine cannot be changed"):
        kubectl.apply(run("fraction", machine={"cpu": 0.25}))


@pytest.mark.parametrize(
    "example",
    sorted(it for it in (ROOT / "examples").rglob("*.yaml") if "apiVersion:" in it.read_text()),
    ids=lambda path: path.name,
)
def test_examples_are_valid(kubectl, example):
    assert "created" in kubectl("apply", "-f", example, *DRY_RUN)
    assert sdk.validate(example).warnings == []


def test_the_server_fills_in_the_same_defaults_as_the_models(kubectl):
    manifest = run("defaults", workloads=[{"name": "w"}])
    kubectl.apply(manifest)
    stored = kubectl.get("brun", "defaults")
    assert parse_spec(RunSpec, stored["spec"]) == parse_spec(RunSpec, manifest["spec"])
    assert stored["spec"]["policies"] == [{"kind": "Fixed", "slots": 2}]
    assert stored["spec"]["workloads"] == [{"name": "w", "arrivals": {"process": "Normal"}}]
    assert stored["status"] == {"phase": "Pending"}


CONTROLS = {
    "displayName": "A new name",
    "notes": "Why it ran.",
    "parallelism": 5,
    "budget": {"perTrial": {"turns": 9}},
    "suspend": True,
    "cancel": True,
    "ttlAfterFinished": "1h",
}
CHANGES = {
    "preflight": True,
    "retryOf": {"name": "earlier", "uid": "0" * 36},
    "network": {"mode": "ModelOnly"},
    "pod": {"runtimeClassName": "gvisor"},
    "suite": {"tasks": [task("b"), task("a")]},
    "agent": {"kind": "noop"},
    "machine": {"cpu": "1"},
    "workloads": [workload()],
    "policies": [],
    "isolated": {"enabled": False},
    "model": MODEL | {"name": "another"},
    "grading": {"mode": "Separate"},
    "scoring": {"exclude": ["a"]},
    "keepSandbox": "1m",
    "attempts": 2,
    "retries": 0,
    "seed": 1,
}


def test_only_the_controls_can_change(kubectl):
    assert {*CHANGES, *CONTROLS} == {it.alias for it in RunSpec.model_fields.values()}
    original = run("frozen", tasks=[task("a"), task("b")], model=MODEL)
    kubectl.apply(original)
    for field, value in CHANGES.items():
        changed = copy.deepcopy(original)
        changed["spec"][field] = value
        with pytest.raises(RefusedError, match=f"{field} cannot be changed"):
            kubectl.apply(changed)
    original["spec"] |= CONTROLS
    kubectl.apply(original)
    assert kubectl.get("brun", "frozen")["spec"].items() >= CONTROLS.items()
    with pytest.raises(RefusedError, match="was cancelled cannot go on"):
        kubectl.apply(original | {"spec": original["spec"] | {"cancel": False}})


def test_a_tasks_budget_cannot_change(kubectl):
    kubectl.apply(run("per-task", model=MODEL, budget={"perTask": {"turns": 5}}))
    kubectl.apply(run("per-task", model=MODEL, budget={"perTask": {"turns": 5}, "perTrial": {"turns": 9}}))
    for changed in ({"budget": {"perTask": {"turns": 6}}}, {}):
        with pytest.raises(RefusedError, match="perTask cannot be changed"):
            kubectl.apply(run("per-task", model=MODEL, **changed))


def test_an_arrival_cannot_change(kubectl):
    kubectl.apply(arrival("fixed", "a"))
    with pytest.raises(RefusedError, match="after cannot be changed"):
        kubectl.apply(arrival("fixed", "a", after="1s"))


def test_kubectl_explains_a_field(kubectl):
    def explanation():
        try:
            return kubectl("explain", "benchmarkrun.spec.machine.sharing")
        except RefusedError:
            return None  # The server publishes a new schema a moment after the CRD is established.

    assert "ResourceQuota" in eventually(explanation, "the schema")


def test_the_server_accepts_the_chart(kubectl, control_plane):
    render = [control_plane.helm, "template", "aos-operator", ROOT / "helm", "--kube-version", "1.34.0"]
    manifests = subprocess.run(render, capture_output=True, text=True, check=True).stdout
    assert "deployment.apps/aos-operator created" in kubectl("apply", "-f", "-", *DRY_RUN, stdin=manifests)
