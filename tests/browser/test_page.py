"""The HTML report of made-up runs, in headless Chromium."""

import os

import pytest
from typer.testing import CliRunner

from aos_operator.cli.main import app
from tests.browser.chromium import LAPTOP, find_chromium, launched, opened
from tests.runs import ROOT, workload
from tests.stand_ins.sample_runs import HOSTILE_IDS, hostile_run, rush
from tests.stand_ins.stored_run import Work, stored_run


@pytest.fixture(scope="module")
def browser():
    if not find_chromium():
        give_up = pytest.fail if os.environ.get("CI", "").lower() == "true" else pytest.skip
        give_up("there is no Chromium on the PATH")
    with launched() as it:
        yield it


@pytest.fixture
def show(browser, tmp_path):
    pages = []

    def page_of(*folders):
        file = tmp_path / "report.html"
        CliRunner().invoke(app, ["report", *map(str, folders), "--file", str(file)], catch_exceptions=False)
        pages.append(opened(browser, file))
        return pages[-1][0]

    yield page_of
    for page, faults in pages:
        assert faults == []
        assert page.evaluate("document.documentElement.scrollWidth") <= LAPTOP["width"]
        page.close()


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def test_every_chart_is_drawn_with_labelled_axes_and_the_runs_figures(show, tmp_path):
    page = show(hostile_run(tmp_path))
    for chart in ("score-chart", "waterfall", "timeline", "context", "reuse", "latency"):
        assert all(texts(page, f"#{chart} .{axis}title") for axis in "xy"), chart
    assert texts(page, "#timeline .y2title, #timeline .y3title") == ["Use, % ofthe machine", "Taskswaiting"]
    assert page.locator("#score-chart .errorbar path").count() == 4
    assert texts(page, "#waterfall .bartext") == ["85.0", "\u221221.2", "\u221221.3", *["0"] * 5, "42.5"]
    page.select_option("#waterfall-row", label="fixed-2")
    assert texts(page, "#waterfall .bartext") == ["85.0", *["0"] * 7, "85.0"]


def test_ids_and_notes_stay_text(show, tmp_path):
    page = show(hostile_run(tmp_path))
    assert set(texts(page, "#grid td:first-child")) == {*HOSTILE_IDS, "d"}
    assert set(HOSTILE_IDS[1:]) <= set(texts(page, "#timeline .ytick"))
    page.locator("#grid button").first.click()
    assert "<img src=x onerror=" in page.text_content("#cell")
    page.locator("#timeline .bars .point").last.hover(force=True)
    assert "<img src=x" in page.locator("#timeline .hovertext").text_content()
    assert (page.evaluate("window.ran"), page.locator("main img, main a[href], main a[*|href]").count()) == (
        None,
        0,
    )


def test_many_tasks_are_drawn_a_page_and_a_trial_at_a_time(show, tmp_path):
    manifest = rush(ids=[f"t{n:03}" for n in range(400)], workloads=[workload(limit="1m")])
    page = show(stored_run(tmp_path, manifest, lambda *_: Work(seconds=1)))
    assert (page.locator("#grid tr").count(), page.locator("#trial option").count()) == (41, 300)
    assert page.locator("#score-chart .errorbar path").count() == 0  # one stream gives no interval
    page.click("#later")
    assert page.text_content("#grid-note") == "41 to 80 of 400"
    page.fill("#task-filter", "T399")
    assert texts(page, "#grid td") == ["t399", "100", "0", "0"]
    page.fill("#trial-filter", "t399 alone")
    assert texts(page, "#timeline .ytick") == ["t399"]


def test_a_run_with_no_result_says_why_at_the_top(show, tmp_path):
    page = show(stored_run(tmp_path, rush(), lost=lambda _: "no such image"))
    assert texts(page, "h2")[0] == "What went wrong"
    assert page.get_by_text("no such image").first.bounding_box()["y"] < LAPTOP["height"]


def test_a_leaderboard(show, tmp_path):
    rewards = {"low": 0.5, "high": 1}
    page = show(
        *(
            stored_run(tmp_path / it, rush(it, policies=[]), lambda *_, it=it: Work(rewards[it]))
            for it in rewards
        )
    )
    assert texts(page, "#charts .ytick") == ["high", "low"]


def test_a_sweep_has_a_line_for_each_machine_and_says_that_it_is_simulated(browser, tmp_path):
    file = tmp_path / "sweep.html"
    options = ["--slots", "1-3", "--cpu", "1,2", "--attempts", "2", "--no-journals", "--plot", str(file)]
    CliRunner().invoke(app, ["simulate", str(ROOT / "examples/run.yaml"), *options], catch_exceptions=False)
    page, faults = opened(browser, file)
    assert texts(page, ".legendtext") == ["1 CPU and 768Mi", "2 CPU and 768Mi"]
    assert texts(page, ".xtick") == ["fixed-1", "fixed-2", "fixed-3", "adaptive"]
    assert page.locator(".scatterlayer .point").count() == 8
    assert (faults, texts(page, ".warning")[0][:9]) == ([], "SIMULATED")
