"""The viewer on made-up runs, in headless Chromium. tests/e2e/test_viewer.py follows a live run."""

import re
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

from aos_operator.cli.main import app
from tests.browser.chromium import LAPTOP
from tests.browser.viewer import go, serving, settle, viewing, visit
from tests.runs import ROOT
from tests.stand_ins.sample_runs import HOSTILE_IDS
from tests.stand_ins.talking_run import ANSWER, LAST_WORDS, talking_run

HOSTILE = "<img src=x onerror='window.ran=1'><script>window.ran=1</script>&amp;[a](javascript:ran=1)"
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    talking_run(folder / "old", "old", displayName="The old prompt", attempts=4)
    talking_run(folder / "new", "new", fails="ab", attempts=4, is_managed=True)
    return folder


@pytest.fixture(scope="module")
def url(study):
    with viewing(study) as it:
        yield it


@pytest.fixture
def show(browser):
    pages = []

    def page_at(url, **options):
        pages.append(visit(browser, url, **options))
        settle(pages[-1][0])
        return pages[-1][0]

    yield page_at
    for page, faults in pages:
        assert [it for it in faults if "status of 403" not in it] == []  # as a bookmark's first request gets
        page.close()


def column(page, table, number=1):
    return page.locator(f"#{table} tbody td:nth-child({number})")


def assert_reaches_the_turn_that_explains_a_zero(page):
    page.click("#runs a >> text=The old prompt")
    page.click("#pairs a >> text=b")
    alone, in_stream = page.locator("article").first, page.locator("article").last
    expect(alone.locator(".verdict")).to_have_text("Reward 1: passed")
    expect(in_stream.locator(".verdict")).to_have_text("Reward 0: reported as done, and did not pass")
    in_stream.get_by_text("Go to the last turn").click()
    expect(in_stream.locator(".chosen").get_by_text(LAST_WORDS)).to_be_in_viewport()


def test_three_clicks_lead_from_a_campaign_to_the_turn_that_explains_a_zero(show, url):
    page = show(f"{url}campaigns/study")
    expect(page.locator(".finding")).to_contain_text("The old prompt under fixed-2 scored 25.0 points higher")
    assert_reaches_the_turn_that_explains_a_zero(page)


def test_a_runs_charts_are_drawn_when_they_come_into_view(show, url):
    page = show(f"{url}runs/old")
    page.keyboard.press("End")
    expect(page.locator("#waterfall .bartext").first).to_have_text("100.0")


def test_a_bookmark_has_no_token_and_opens_the_same_turn(show, url):
    page = show(f"{url}campaigns/study")
    assert_reaches_the_turn_that_explains_a_zero(page)
    assert "token" not in page.url
    page.reload()
    expect(page.locator("article").last.locator(".chosen").get_by_text(LAST_WORDS)).to_be_in_viewport()


def test_without_the_token_the_page_shows_nothing_and_says_what_to_do(browser, url):
    page, _ = visit(browser, re.sub(r"\?token=[^#]*", "", url))
    expect(page.get_by_role("alert")).to_contain_text("open the address that `aosctl view` printed")
    assert "old" not in page.inner_text("main")
    page.close()


def test_a_click_on_a_bar_opens_its_task_with_all_that_is_known_of_it(show, url):
    page = show(f"{url}runs/old/trials")
    page.click("text=w under sequential, attempt 1")
    expect(page.locator("#timeline .legendtext")).to_contain_text(
        ["Waiting", "Arrived", "CPU", "Memory", "Tasks waiting"]
    )
    bar = page.locator("#timeline .barlayer .trace").nth(2).locator(".point").first.bounding_box()
    page.mouse.click(bar["x"] + bar["width"] / 2, bar["y"] + bar["height"] / 2)

    expect(page.locator("h1")).to_have_text("b")
    expect(page.locator(".checks td")).to_contain_text(["total", "number", "0", ANSWER])
    for text in (
        "Add up the column for b.",
        "out/total.html",
        "What next?",
        "Call of bash",
        "Result of bash",
    ):
        expect(page.get_by_text(text).first).to_be_visible()
    turn = page.locator(".turn").nth(1)
    expect(turn.locator("header")).to_contain_text(
        "took 2.00 s, first token 0.50 s2,000 tokens in (1,000 cached), 100 out0.0100 USD"
    )
    turn.scroll_into_view_if_needed()
    expect(turn.locator("img")).to_have_js_property("naturalWidth", 160)
    with page.expect_download() as download:
        page.click("text=Download artifacts.tar")
    assert b"out/plot.png" in download.value.path().read_bytes()


def test_a_task_can_be_set_beside_any_other_trial_of_it(show, url):
    page = show(f"{url}runs/old/tasks?tasks.setting=alone")
    page.locator("#tasks a").first.click()
    page.click("text=This task in the run's other trials")
    page.click("#others >> text=a alone, attempt 3")
    expect(page.locator("article h2")).to_have_text(["a alone, attempt 1", "a alone, attempt 3"])


def test_a_managed_task_shows_the_managers_turns_while_it_held_the_task(show, url):
    page = show(f"{url}runs/new/trials")
    page.click("text=w under sequential, attempt 1")
    expect(page.locator(".turn")).to_have_count(9)
    page.click("#tasks a >> text=c")
    expect(page.locator(".turn:visible header a")).to_have_text(["Turn 7", "Turn 8", "Turn 9"])


def test_a_table_sorts_filters_and_searches_and_its_address_keeps_that(show, url):
    page = show(f"{url}runs/old/tasks")
    page.get_by_label("Setting").first.select_option("sequential")
    page.get_by_label("Reward").first.select_option("0")
    page.get_by_label("Search").fill("EXPECTED total")
    page.get_by_role("columnheader", name="Ran, s").click()
    expect(column(page, "tasks")).to_have_text([*"ccccbbbb"])
    page.reload()
    expect(column(page, "tasks")).to_have_text([*"ccccbbbb"])
    page.get_by_label("Search").fill("nothing says this")
    expect(column(page, "tasks")).to_have_text(["None match."])


def test_two_runs_side_by_side(show, url):
    page = show(url)
    page.get_by_label("Set").select_option("new")
    page.get_by_label("against").select_option("old")
    page.click("text=Compare")
    expect(page.locator("h1")).to_have_text("new against The old prompt")
    page.locator("#pairs a").first.click()
    expect(page.locator("h1")).to_have_text("a")
    expect(page.locator("article h2")).to_contain_text(["The old prompt: w under", "new: w under"])
    expect(page.locator(".verdict")).to_contain_text(["Reward 1", "Reward 0"])


def test_the_keyboard_alone_sorts_searches_and_reaches_a_turn(show, url):
    def press_enter_on(text):
        for _ in range(60):
            page.keyboard.press("Tab")
            if page.evaluate(
                "(it) => (it.ariaLabel ?? it.textContent)", page.evaluate_handle("document.activeElement")
            ).startswith(text):
                return page.keyboard.press("Enter")
        pytest.fail(f"Tab does not reach {text!r}")

    page = show(f"{url}runs/old")
    press_enter_on("Tasks")
    expect(column(page, "tasks").first).to_have_text("a")
    page.keyboard.press("/")
    page.keyboard.type("total")
    press_enter_on("Ran, s")
    expect(column(page, "tasks").first).to_have_text("c")
    press_enter_on("c")
    expect(page.get_by_text("Go to the last turn")).to_be_visible()
    press_enter_on("Go to the last turn")
    expect(page.locator(".chosen a")).to_be_focused()


def every_page(page, run):
    """Goes to each kind of page in turn, and yields once it is shown."""
    go(page, f"runs/{run}")
    pair = page.locator("#pairs a").first.get_attribute("href").removeprefix("#/")
    _, _, _, _, _, task, _, _, stream = pair.split("/")
    trial = f"runs/{run}/trials/{stream}"
    of_run = [f"runs/{run}{it}" for it in ("", "/trials", "/tasks", "/report")]
    for address in [
        "",
        "campaigns/study",
        f"comparisons/{run}/{run}-2",
        *of_run,
        trial,
        f"{trial}/tasks/{task}",
        pair,
    ]:
        page.evaluate("document.querySelector('h1').remove()")
        go(page, address)
        settle(page)
        yield address


@pytest.mark.parametrize(
    ("scheme", "background"), [("light", "rgb(255, 255, 255)"), ("dark", "rgb(20, 24, 29)")]
)
def test_on_every_page_hostile_text_stays_text_and_long_text_fits(show, tmp_path, scheme, background):
    ids, text = [*HOSTILE_IDS, "../" * 20 + "W" * 120], f"{HOSTILE}\x1b[2J\u202e{'W' * 300}"
    for name in ("run", "run-2"):
        talking_run(
            tmp_path / name,
            name,
            text,
            ids[:1],
            ids,
            displayName=HOSTILE[:80],
            notes=HOSTILE,
            model={"name": HOSTILE[:60], "url": "http://model/v1"},
        )
    # Without its Content-Security-Policy, so that the page is shown to be safe by itself.
    with viewing(tmp_path) as url:
        page = show(url, color_scheme=scheme, bypass_csp=True)
        expect(page.locator("body")).to_have_css("background-color", background)
        for address in every_page(page, "run"):
            for search in page.get_by_label("Search").filter(visible=True).all():
                search.fill("&amp; <")
                search.fill("")
            shown = page.text_content("body")
            assert HOSTILE[:40] in shown, address
            assert not {"\x1b", "\u202e"} & set(page.text_content("main")), address
            assert page.evaluate("window.ran") is None, address
            assert page.locator("main script, img[src=x], a[href=x], a[href^=javascript]").count() == 0, (
                address
            )
            assert page.evaluate("document.documentElement.scrollWidth") <= LAPTOP["width"], address
        assert all(
            HOSTILE in it for it in page.locator(".part pre:not(:has-text('command:'))").all_text_contents()
        )


def test_a_bundle_opens_from_a_folder_of_a_plain_file_server(show, study, tmp_path):
    CliRunner().invoke(
        app, ["view", str(study), "--bundle", str(tmp_path / "shared")], catch_exceptions=False
    )
    with serving(tmp_path) as url:
        page = show(f"{url}shared/")
        page.locator("#runs").get_by_text("study").first.click()
        assert_reaches_the_turn_that_explains_a_zero(page)
        expect(page.locator(".checks").last).to_contain_text("[not in this copy]")
        page.locator(".turn").nth(1).scroll_into_view_if_needed()
        expect(page.locator(".turn img").first).to_have_js_property("naturalWidth", 160)
        go(page, "comparisons/old/new")
        expect(page.locator("h1")).to_have_text("new against The old prompt")
        go(page, "runs/new/report")
        expect(page.locator("#latency .xtitle")).to_have_text("Turn number")


def test_a_task_that_ends_without_a_turn_no_longer_promises_one(show, url):
    page, state = show(f"{url}runs/old/tasks"), {"isLive": True, "transcript": None}
    page.route("**/task.json?*", lambda route: route.fulfill(json=route.fetch().json() | state))
    page.locator("#tasks a").first.click()
    expect(page.get_by_text("No request to a model has ended yet.")).to_be_visible()
    state["isLive"] = False
    expect(page.get_by_text("No model was asked about this task.")).to_be_visible()


def test_the_run_that_the_first_release_stored_opens(show):
    with viewing(ROOT / "tests/release/0.1.0/fetched") as url:
        assert urlsplit(url).fragment == "/runs/run"
        page = show(url)
        page.click("nav >> text=Tasks")
        page.locator("#tasks a").first.click()
        expect(page.locator(".turn").first).to_contain_text("tokens in")
