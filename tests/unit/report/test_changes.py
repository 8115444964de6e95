"""What differed between runs, in words."""

import json
import re
import shutil

import msgspec
import pytest

from aos_operator import sdk
from aos_operator.store.redaction import redact_run
from aos_operator.store.runs import decode_run
from tests.runs import task, workload
from tests.stand_ins.sample_runs import MODEL, rush
from tests.stand_ins.stored_run import stored_run

AGENT = {"kind": "command", "command": "solve", "env": {"EFFORT": "low", "KEY": "sk-private-1", "OLD": "1"}}
MANY = [f"t{n}" for n in range(9)]


def tasks(**changed):
    return {"tasks": [task(it) | changed.get(it, {}) for it in "abcd"]}


def with_preset(**preset):
    return {"kind": "acp", "command": "solve", "preset": preset}


def managed(prompt):
    return {"policies": [{"kind": "Agent", "prompt": prompt}]}


def schedule(late):
    return {"workloads": [workload({"a": "0s", "b": late, "c": "2s", "d": "3s"}, limit="25s")]}


@pytest.fixture
def runs(tmp_path):
    def store(name, spec):
        manifest = rush(name, **{"agent": AGENT, "model": MODEL} | spec)
        return stored_run(tmp_path / name, manifest)

    return lambda old, new: (store("old", old), store("new", new))


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ({"ids": MANY}, {"ids": [*MANY[:-1], "fresh"]}, ["Tasks: adds fresh", "Tasks: drops t8"]),
        (
            {"suite": tasks()},
            {"suite": tasks(b={"instruction": "Other."}, c={"test": "false"}, d={"test": "false"})},
            ["Suite: changes the instruction of b", "Suite: changes the grader of c and d"],
        ),
        (
            {},
            {"agent": AGENT | {"env": {"EFFORT": "low", "KEY": "sk-private-2", "NEW": "1"}}},
            [
                "Agent's settings: adds the variable(s) NEW",
                "Agent's settings: drops the variable(s) OLD",
                "Agent's settings: the value of KEY differs",
            ],
        ),
        (
            {},
            {"agent": AGENT | {"command": "solve sk-private-3", "setup": "login sk-private-4"}},
            ["Agent's settings: the command differs", "Agent's settings: the set-up script is added"],
        ),
        (
            {"agent": AGENT | {"image": "agent@sha256:" + "a" * 64}},
            {"agent": AGENT | {"image": "agent@sha256:" + "b" * 64}},
            ["Agent's settings: image is another build of agent"],
        ),
        (
            {"agent": with_preset(mode="ask", env={"KEY": "sk-private-6"})},
            {"agent": with_preset(mode="yolo", env={"KEY": "sk-private-7"}, files={"a": "sk-private-8"})},
            [
                "Agent's preset: adds files.a",
                "Agent's preset: mode is yolo instead of ask",
                "Agent's preset: env.KEY differs",
            ],
        ),
        ({}, {"grading": {"env": {"TOKEN": "sk-private-5"}}}, ["Grading: adds the variable(s) TOKEN"]),
        (
            managed("Be slow."),
            managed("Be quick."),
            ['Prompts: the prompt of policy agent differs, and now has "Be quick."'],
        ),
        (schedule("1s"), schedule("1500ms"), ["Workloads: w: releases b at another time"]),
        ({}, {"workloads": [workload(limit="30s")]}, ["Time limits: that of w is 30s instead of 25s"]),
        ({}, {"policies": [{"kind": "Fixed"}]}, ["Policies: drops sequential"]),
        ({}, {"model": MODEL | {"name": "other"}}, ["Model: other instead of m"]),
    ],
)
def test_a_difference_is_named_with_no_digest_and_no_secret(runs, aosctl, old, new, expected):
    folders = runs(old, new)
    said = [f"{it.subject}: {it.text}" for it in sdk.compare(*folders).changes]
    assert [it for it in said if it in expected] == expected
    for command in ("compare", "report"):
        assert not re.search("digest|sha256|[0-9a-f]{8}|sk-private", aosctl(command, *folders).stdout)
        assert "sk-private" not in aosctl(command, *folders, "-o", "json").stdout


def test_a_fetched_run_still_knows_which_variable_differs_unless_it_is_older(runs):
    old, new = runs({}, {"agent": AGENT | {"env": AGENT["env"] | {"EFFORT": "high"}}})
    fetched = msgspec.json.encode(redact_run(decode_run((old / "run.json").read_bytes())))
    (old / "run.json").write_bytes(fetched)
    assert [it.text for it in sdk.compare(old, new).changes] == ["the value of EFFORT differs"]
    (old / "run.json").write_text(json.dumps(json.loads(fetched) | {"variables": {}}))
    assert "fetch the runs again" in sdk.compare(old, new).changes[0].text


def test_a_missing_suite_is_said_to_be_missing(runs):
    old, new = runs({"suite": tasks()}, {"suite": tasks(a={"test": "false"})})
    (old / "suite.json").unlink()
    assert "copy of the suite is missing" in sdk.compare(old, new).changes[0].text


def test_a_rebuilt_image_is_named(runs):
    old, new = runs({}, {})
    for journal in new.rglob("journal.jsonl"):
        journal.write_text(journal.read_text().replace("sha256:ab", "sha256:cd"))
    assert [it.text for it in sdk.compare(old, new).changes] == ["other builds of sandbox:1"]


def test_a_run_that_has_had_no_pod_has_not_dropped_its_images(runs):
    old, new = runs({}, {})
    shutil.rmtree(new / "trials")
    assert sdk.compare(old, new).changes == []
