"""Each shipped agent, from its bundle, in a network of nothing but loopback where every packet is seen."""

import json
import os
import subprocess
import sys

import msgspec
import pytest
from msgspec.structs import replace

from aos_operator.agents import presets
from aos_operator.agents.launch import Launch
from aos_operator.api.run import RunSpec
from aos_operator.host.home import user_cache
from aos_operator.images.bundles import build
from aos_operator.planning.plan import RunPlan
from aos_operator.suites.suite import Suite
from aos_operator.suites.task import McpTransport
from tests.runs import ROOT, run

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(os.geteuid() != 0 and os.environ.get("CI") != "true", reason="needs root"),
]

ALONE = ["unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]


def adapter_of(kind, api="OpenAI"):
    model = {"name": "m", "url": "http://model", "api": api}
    return RunPlan(
        RunSpec.model_validate(run(agent={"kind": kind}, model=model)["spec"]), Suite(1, ())
    ).adapter


def watched(kind, api, edit=lambda launch: launch):
    adapter = adapter_of(kind, api)
    job = {
        "bundle": str(build.build(kind, None, user_cache(), print).archive),
        "launch": edit(adapter.launch(None, None)),
        "api": api,
        "has_mcp": adapter.speaks_acp and bool(adapter.mcp_transports),
    }
    command = [*ALONE, sys.executable, ROOT / "tests/stand_ins/watched_agent.py"]
    return json.loads(subprocess.check_output(command, input=msgspec.json.encode(job), timeout=300))


@pytest.mark.parametrize(
    ("kind", "api"), [(kind, api.value) for kind in build.KINDS for api in adapter_of(kind).apis]
)
def test_an_agent_contacts_no_host_but_the_gateway(kind, api):
    result = watched(kind, api)
    assert (result["attempts"], result["refused"]) == ([], [])
    # It did run a command, for which the task's home and npm were as before.
    assert result["seen"] == ["/opt/home", "false"], result["requests"][-1][-2000:]
    if kind in presets.KINDS:
        preset, said = presets.shipped_preset(kind), "".join(result["requests"])
        answered = {it for it in McpTransport if f"said-over-{it.removeprefix('streamable-')}" in said}
        assert answered == set(preset.mcp_transports)
        assert ("own-skill" in said) == bool(preset.skills_folder)


@pytest.mark.parametrize(
    ("kind", "api", "setting", "host"),
    [
        ("opencode", "OpenAI", "offline=true", "npmjs"),
        ("claude-code", "Anthropic", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "anthropic"),
    ],
)
def test_without_a_quiet_setting_its_lookups_are_seen(kind, api, setting, host):
    def without(launch):
        lines = [it for it in launch.script.splitlines() if setting not in it]
        return replace(launch, script="\n".join(lines))

    assert [it for it in watched(kind, api, without)["attempts"] if host in it]


def test_a_connection_that_needs_no_lookup_is_seen():
    script = "bash -c ': < /dev/tcp/192.0.2.1/443; echo > /dev/udp/192.0.2.2/123'"
    attempts = watched("kimi-code", "OpenAI", lambda _: Launch(script))["attempts"]
    assert attempts == ["192.0.2.1 port 443", "192.0.2.2 port 123"]
