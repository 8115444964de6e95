"""The HTML pages of made-up runs, in headless Chromium."""

from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from aos_operator.cli.main import app
from tests.browser.chromium import LAPTOP, opened
from tests.runs import ROOT, workload
from tests.stand_ins.assistant_run import assistant_run
from tests.stand_ins.sample_runs import HOSTILE_IDS, HOSTILE_NOTE, MODEL, hostile_run, noisy_run, rush
from tests.stand_ins.stored_run import Work, stored_run

FIND_BAD_LABELS = (Path(__file__).parent / "labels.js").read_text()
LONG = "a-name-that-is-as-long-as-kubernetes-lets-any-name-be-number"
LONG_POLICIES = [{"kind": "Fixed", "slots": n + 1, "name": f"{LONG}-{n}"} for n in range(16)]


@pytest.fixture
def show(browser, tmp_path):
    pages = []

    def page_of(*arguments, command="report", option="--file"):
        file = tmp_path / f"page-{len(pages)}.html"
        CliRunner().invoke(app, [command, *map(str, arguments), option, str(file)], catch_exceptions=False)
        pages.append(opened(browser, file))
        return pages[-1][0]

    yield page_of
    for page, faults in pages:
        assert faults == []
        assert page.evaluate("document.documentElement.scrollWidth") <= LAPTOP["width"]
        assert page.evaluate(FIND_BAD_LABELS) == []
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
    assert page.text_content("#waterfall-note").startswith("Delta: -42.5 points. 95% interval: -")
    assert texts(page, "#differences tbody :is(th, .reading)") == ["fixed-2 minus sequential", "higher"]
    page.select_option("#waterfall-row", label="fixed-2")
    assert page.text_content("#waterfall-note").endswith("none, did not vary.")
    assert texts(page, "#waterfall .bartext") == ["85.0", *["0"] * 7, "85.0"]


def test_the_timeline_of_a_stream_of_messages_has_its_context(show, tmp_path):
    page = show(assistant_run(tmp_path))
    assert texts(page, "#timeline .y4title") == ["Context,in tokens"]
    marked = "[...document.getElementById('timeline').data.find((it) => it.name === 'Compacted').customdata]"
    assert len(page.evaluate(marked)) == 1
    page.select_option("#trial", index=1)
    assert texts(page, "#timeline .y4title") == []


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


def test_a_leaderboard_draws_a_clear_paired_difference_clear_of_zero(show, tmp_path):
    page = show(*(noisy_run(tmp_path, *it) for it in {"best": 0.05, "twin": 0.049, "low": 0}.items()))
    assert "no clear difference between" in page.text_content(".finding")
    chart = page.locator(".differences").first
    assert texts(chart, ".reading") == ["no clear difference", "lower"]
    zero = chart.locator(".zero").first.bounding_box()["x"]
    twin, low = (it.bounding_box() for it in chart.locator(".interval").all())
    assert low["x"] + low["width"] < twin["x"] < zero < twin["x"] + twin["width"]
    assert low["y"] < LAPTOP["height"]


@pytest.mark.parametrize("command", ["compare", "report"])
def test_display_names_notes_and_changes_stay_text(show, tmp_path, command):
    name, serving = HOSTILE_IDS[0], {"serving": {HOSTILE_IDS[2]: HOSTILE_IDS[0]}}
    old = noisy_run(tmp_path, "old", displayName=HOSTILE_IDS[2])
    new = noisy_run(tmp_path, "new", 0.1, displayName=name, notes=HOSTILE_NOTE, model=MODEL | serving)
    page, own = show(old, new, command=command), show(new)
    assert f"{name} scored 10." in page.text_content(".finding")
    assert name in page.text_content(".differences th")
    assert any(it.startswith(f"{HOSTILE_IDS[2]} is ") for it in texts(page, "td"))
    assert name in own.title()
    for it in (page, own):
        assert "<img src=x onerror=" in it.text_content(".author")
        assert (it.evaluate("window.ran"), it.locator("main :is(img, a[href], script)").count()) == (None, 0)


def test_the_labels_of_a_run_with_many_long_names_stay_apart(show, tmp_path):
    """As for every page here, the fixture checks the labels."""
    ids, workloads = [f"{LONG}/{LONG}{n}" for n in range(2)], [workload(name=LONG), workload()]
    spec = {"ids": ids, "workloads": workloads, "policies": LONG_POLICIES, "displayName": "W" * 80}
    page = show(noisy_run(tmp_path, "big", attempts=1, **spec))
    assert (len(texts(page, "#score-chart .ytick")), len(texts(page, "#turns li"))) == (24, 33)


@pytest.mark.parametrize(("scheme", "colour"), [("light", "rgb(0, 114, 178)"), ("dark", "rgb(86, 180, 233)")])
def test_the_labels_of_many_runs_with_long_names_stay_apart(show, tmp_path, scheme, colour):
    def entrant(n):
        spec = {
            "displayName": ("W" if n % 2 else "wordy ") * 13 + str(n),
            "model": MODEL | {"name": f"{LONG}{n}"},
        }
        return noisy_run(tmp_path, f"{LONG}-{n}", n / 20, policies=LONG_POLICIES[:2], attempts=5, **spec)

    runs = list(map(entrant, range(6)))
    board, pair = show(*runs), show(*runs[:2], command="compare")
    for page in (board, pair):
        page.emulate_media(color_scheme=scheme)
    assert board.locator(".differences").first.locator(".point").count() == 11
    assert pair.locator(".higher .reading").first.evaluate("it => getComputedStyle(it).color") == colour


def test_the_labels_of_a_sweep_with_many_long_names_stay_apart(show, tmp_path):
    policies = [{"kind": "Adaptive", "name": f"{LONG}-{n}"} for n in range(8)]
    manifest = yaml.safe_load((ROOT / "examples/run.yaml").read_text())
    manifest["spec"]["policies"] = policies
    (file := tmp_path / "run.yaml").write_text(yaml.safe_dump(manifest))
    options = ["--slots", "993-1000", "--cpu", "1,2", "--attempts", "1", "--no-journals"]
    assert len(texts(show(file, *options, command="simulate", option="--plot"), ".xtick")) == 16


def test_a_sweep_has_a_line_for_each_machine_and_says_that_it_is_simulated(browser, tmp_path):
    file = tmp_path / "sweep.html"
    options = ["--slots", "1-3", "--cpu", "1,2", "--attempts", "2", "--no-journals", "--plot", str(file)]
    CliRunner().invoke(app, ["simulate", str(ROOT / "examples/run.yaml"), *options], catch_exceptions=False)
    page, faults = opened(browser, file)
    assert texts(page, ".legendtext") == ["1 CPU and 768Mi", "2 CPU and 768Mi"]
    assert texts(page, ".xtick") == ["fixed-1", "fixed-2", "fixed-3", "adaptive"]
    assert page.locator(".scatterlayer .point").count() == 8
    assert (faults, texts(page, ".warning")[0][:9]) == ([], "SIMULATED")
