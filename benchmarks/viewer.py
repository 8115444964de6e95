"""How long the viewer takes to open a run of 20,000 task results, and a transcript of 500 turns.

Each round starts a new server and a new browser context, so nothing is cached but the files themselves.
The runs are made up.
"""

import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.report import made_up
from tests.browser.chromium import launched
from tests.browser.viewer import settle, viewing, visit
from tests.runs import run
from tests.stand_ins.sample_runs import MODEL
from tests.stand_ins.stored_run import Work, stored_run
from tests.stand_ins.talking_run import add_files

ROUNDS = 5
TOOL_OUTPUT_BYTES = 1500  # which makes the last of 500 requests about 200,000 tokens long


def conversation(folder, turns):
    """Returns the folder, and the address of its task."""
    manifest = run(agent={"kind": "command", "command": "solve"}, model=MODEL, policies=[])
    add_files(
        stored_run(folder, manifest, lambda *_: Work(seconds=600, turns=turns)), padding=TOOL_OUTPUT_BYTES
    )
    (trial,) = (folder / "trials").iterdir()
    return folder, f"/trials/{trial.name}/tasks/a"


def opening(browser, folder, address, awaited, *, in_full=False):
    """Seconds from asking for the page until the browser has drawn `awaited`."""
    with viewing(folder) as url:
        page, faults = visit(browser, "about:blank")
        began = time.perf_counter()
        page.goto(url + address, wait_until="commit")
        page.wait_for_function(f"() => {awaited}", polling="raf")
        if in_full:
            settle(page)
        page.evaluate("new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)))")
        took = time.perf_counter() - began
        page.close()
    assert [it for it in faults if not it.startswith(url.partition("?")[0])] == [], faults
    return took


def listed(count):
    return f"document.querySelector('#tasks_info')?.textContent.endsWith('of {count:,}')"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, launched() as chromium:
        large, small = made_up(Path(scratch, "large"), 50), made_up(Path(scratch, "small"), 5)
        long, short = conversation(Path(scratch, "long"), 500), conversation(Path(scratch, "short"), 50)
        pairs, charts = (f"document.querySelector('{it}')" for it in ("#pairs a", "#score-chart .point"))
        turns = "document.querySelectorAll('.turn').length == {}".format
        cases = {
            "the overview of 20,000 results": [(it, "", pairs) for it in (large, small)],
            "the charts below it": [(it, "", f"(scrollTo(0, 1e4), {charts})") for it in (large, small)],
            "the table of 20,000 results": [
                (large, "/tasks", listed(20_000)),
                (small, "/tasks", listed(2_000)),
            ],
            "a transcript of 500 turns": [(*long, turns(500)), (*short, turns(50))],
        }
        for name, (whole, tenth) in cases.items():
            rounds = [(opening(chromium, *whole), opening(chromium, *tenth)) for _ in range(ROUNDS)]
            took, base = map(median, zip(*rounds, strict=True))
            worst = max(it for it, _ in rounds)
            print(f"{name}: {took:.2f} s (at worst {worst:.2f}), {took / base:.1f} times a tenth's")
        print(
            f"with turns and costs: {opening(chromium, large, '/tasks', listed(20_000), in_full=True):.1f} s"
        )
