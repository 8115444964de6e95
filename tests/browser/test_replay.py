"""A replay's report, comparison and viewer, in headless Chromium."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from aos_operator import sdk
from tests.browser.chromium import opened
from tests.browser.viewer import go, settle, viewing, visit
from tests.stand_ins.replayed_run import loaded_server

FIND_BAD_LABELS = (Path(__file__).parent / "labels.js").read_text()
HOSTILE = "<img src=x onerror='window.ran=1'>"
TRACES = "document.getElementById('throughput').data.map((it) => [it.name, it.line?.shape, it.text, it.y])"
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("servers")
    return loaded_server(folder, "old"), loaded_server(folder, "new", speed=2, displayName=HOSTILE)


def curves(page):
    """The lines of the chart of throughput, each as its points' throughputs."""
    page.wait_for_selector("#throughput .scatterlayer .trace")
    return [y for _, shape, _, y in page.evaluate(TRACES) if shape == "hv"]


def sound_throughputs(run):
    return [it.system_tps for it in sdk.report(run).sweep if it.policy and it.concurrency < 16]


def test_the_report_draws_steps_without_the_point_at_which_the_client_was_saturated(
    browser, servers, tmp_path
):
    (file := tmp_path / "report.html").write_text(sdk.html_report(servers[0]))
    page, faults = opened(browser, file)
    assert curves(page) == [sound_throughputs(servers[0])]
    labels = {name.split(":")[0]: text for name, _, text, _ in page.evaluate(TRACES)}
    assert (labels["Curve"], labels["Turns failed"], labels["Client saturated"]) == ([*"1248"], ["8"], ["16"])
    for chart in ("throughput", "first-token", "per-token", "cache", "latency", "reuse"):
        assert all(page.text_content(f"#{chart} .{axis}title") for axis in "xy"), chart
    assert page.locator("#first-token .xtick").all_text_contents() == ["alone", *"1248"]
    assert "fixed-16 (client saturated)" in page.locator("#turns li").all_text_contents()
    assert "The measured window" in page.locator("#timeline .legendtext").all_text_contents()
    assert "pass" not in page.inner_text("main").lower()
    assert (faults, page.evaluate(FIND_BAD_LABELS)) == ([], [])


def test_a_comparison_draws_both_curves(browser, servers, tmp_path):
    (file := tmp_path / "comparison.html").write_text(sdk.html_comparison(sdk.compare(*servers)))
    page, faults = opened(browser, file)
    assert curves(page) == list(map(sound_throughputs, servers))
    assert page.locator("#curves li").all_text_contents() == ["old", HOSTILE]
    assert (faults, page.evaluate("window.ran"), page.evaluate(FIND_BAD_LABELS)) == ([], None, [])


def test_the_viewer_leads_from_the_curves_to_a_conversation(browser, servers):
    with viewing(*servers) as url:
        page, faults = visit(browser, f"{url}campaigns/servers")
        assert sorted(curves(page)) == list(map(sound_throughputs, servers))
        page.click("#runs a >> text=old")
        expect(page.locator("h1")).to_have_text("old")
        expect(page.locator("#throughput-and-interactivity")).to_contain_text("fixed-16 (client saturated)")
        assert curves(page) == [sound_throughputs(servers[0])]
        expect(page.get_by_text("not an MLPerf result")).to_be_visible()
        expect(page.locator("#accuracy-check tbody tr").first).to_contain_text("40.00")
        go(page, "runs/old/trials/old-fixed-8-1")
        expect(page.locator(".tiles")).to_contain_text("Accuracy check, in points40.0")
        page.click("#tasks a >> text=/^d$/")
        expect(page.locator(".verdict")).to_have_text("Accuracy none: it has no turn to score")
        go(page, "comparisons/old/new")
        expect(page.locator(".finding")).to_contain_text("more output tokens a second than old")
        assert len(curves(page)) == 2
        settle(page)
        page.close()
    assert [it for it in faults if "status of 403" not in it] == []
