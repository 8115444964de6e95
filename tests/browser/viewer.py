"""Runs `aosctl view` or a plain file server, and opens what they serve."""

import signal
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import urlsplit

from tests.browser.chromium import LAPTOP

# Tests that a shell runs in the background inherit an ignored SIGINT.
_HEED_CTRL_C = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
AOSCTL = [sys.executable, "-c", f"{_HEED_CTRL_C}; from aos_operator.cli.main import main; main()"]


@contextmanager
def viewing(*arguments, env=None):
    """Yields the URL that the command prints. It must end cleanly at Ctrl-C, having reported no fault."""
    command = [*AOSCTL, "view", *map(str, arguments), "--no-open", "--port", "0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=env, **pipes) as process:
        try:
            url = process.stdout.readline().strip()
            assert url, process.stderr.read()
            yield url
            process.send_signal(signal.SIGINT)
            assert (process.wait(60), process.stderr.read()) == (
                0,
                "The viewer runs until you press Ctrl-C.\n",
            )
        finally:
            process.kill()


class _Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def serving(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Quiet, directory=folder)) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


def visit(browser, url, **options):
    """The page, and a list that grows with every error and every request to another server."""
    page, faults = browser.new_page(viewport=LAPTOP, **options), []
    server = urlsplit(url).netloc
    page.on("pageerror", lambda error: faults.append(error.stack or str(error)))
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("request", lambda it: urlsplit(it.url).netloc not in (server, "") and faults.append(it.url))
    page.goto(url, wait_until="commit")
    return page, faults


def go(page, address):
    page.evaluate("(it) => location.hash = `#/${it}`", address)


def settle(page):
    """Waits until the page has loaded all that it shows."""
    page.wait_for_selector("h1:not(:empty)")
    page.locator("#activity", has_text="Loading").wait_for(state="detached")
