"""The viewer in a real browser, on a run in progress. The agent and the model are scripted."""

import os

from playwright.sync_api import expect

from aos_operator.api.names import CAMPAIGN_LABEL
from tests.browser.chromium import launched, require_chromium
from tests.browser.viewer import viewing, visit
from tests.runs import run, task, workload
from tests.stand_ins import timed_model_pod
from tests.stand_ins.scripted_agent import with_script

TOKEN = "ghp_8sK2mQ7xW4vB9nR1tY6cL3dF5hJ0gZa2Ee1U"
SCRIPT = """
import time
def say(text):
    post(os.environ["AOS_MODEL_URL"] + "/chat/completions",
         {"model": os.environ["AOS_MODEL_NAME"], "messages": [{"role": "user", "content": text}]}).read()
say("before the gate")
print("waiting with", os.environ["GITHUB_TOKEN"])
while not os.path.exists("/tmp/gate"):
    time.sleep(0.2)
say("after the gate")
"""
expect.set_options(timeout=120_000)


def test_a_campaign_a_timeline_and_a_transcript_follow_a_run_without_a_reload(bench):
    require_chromium()
    manifest = run(
        tasks=[task("first"), task("second", test="echo wrong answer; false")],
        agent=with_script(SCRIPT) | {"env": {"GITHUB_TOKEN": TOKEN}},
        model=timed_model_pod.start(bench.kubectl),
        machine={"sharing": "Container", "cpu": "200m", "memory": "128Mi"},
        workloads=[workload(limit="10m")],
        policies=[{"kind": "Sequential"}],
        isolated={"enabled": False},
        budget={"campaignUsd": 100},
    )
    manifest["metadata"]["labels"] = {CAMPAIGN_LABEL: "study"}
    env = os.environ | {"KUBECONFIG": str(bench.home.kubeconfig)}
    with viewing("-n", bench.kubectl.namespace, env=env) as url, launched() as browser:
        campaign, faults = visit(browser, url)
        expect(campaign.locator("#runs tbody")).to_have_text("None.")
        bench.kubectl.apply(manifest)
        campaign.click("#runs a >> text=study")
        expect(campaign.locator(".tiles")).to_contain_text("0 of 1Spent 1.00 USD of 100.00")

        trial, trial_faults = visit(browser, f"{url}runs/run")
        trial.click("#unfinished a")
        outcomes = trial.locator("#tasks td:nth-child(2)")
        expect(outcomes).to_have_text(["Running", "Queued"])
        expect(trial.locator("#timeline .legendtext")).to_contain_text(["Running, not yet graded", "CPU"])

        agent, agent_faults = visit(browser, url + trial.locator("#tasks a").first.get_attribute("href")[2:])
        expect(agent.locator(".turn .user pre")).to_have_text(["before the gate"])
        expect(agent.locator("details pre").first).to_have_text(f"waiting with {'*' * len(TOKEN)}")
        expect(agent.get_by_role("status")).to_have_text("Live")

        bench.open_gate()
        expect(agent.locator(".turn .user pre")).to_have_text(["before the gate", "after the gate"])
        expect(agent.locator(".verdict")).to_have_text("Reward 1: passed")
        expect(agent.get_by_role("status")).to_have_text("")
        expect(trial.locator("#tasks td:nth-child(3)")).to_have_text(["1", "0"])
        expect(trial.locator("#timeline .legendtext")).to_contain_text(["Running, and did not pass"])
        expect(campaign.locator(".tiles")).to_contain_text("1 of 1Spent 4.00 USD of 100.00")
        expect(campaign.locator(".finding")).to_contain_text("50.0")

        bench.kubectl("delete", "benchmarkrun", "run")
        trial.click("#tasks a >> text=second")
        expect(trial.get_by_text("wrong answer").last).to_be_visible()
        assert [*faults, *trial_faults, *agent_faults] == []

    printed = bench.aosctl("transcript", "run", "--grep", "after the").stdout
    assert [it.partition(";")[0] for it in printed.splitlines()] == ["first", "second"]
