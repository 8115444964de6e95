"""What an agent's screenshots cost the gateway, and whoever reads them afterwards. It needs no cluster.

Give forms of tests/stand_ins/screenshot_talk.py as arguments to run only those.
"""

import asyncio
import socket
import subprocess
import sys
import tempfile
import threading
import time
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer
from multiprocessing import Pipe, get_context
from pathlib import Path
from urllib.parse import urlsplit

import msgspec

from aos_operator.proctor.gateway.ledger import Ledger
from aos_operator.proctor.gateway.probe import Probe
from aos_operator.proctor.gateway.server import Gateway
from aos_operator.proctor.gateway.upstream import Upstream
from aos_operator.proctor.grading.trajectory import Request
from aos_operator.proctor.link.assignment import Assignment
from aos_operator.proctor.link.journal import PodJournal
from aos_operator.protocol.messages import ModelSettings
from aos_operator.timing import Clock
from tests.stand_ins.screenshot_talk import FORMS, KEEPING, MODEL, requests, screenshots

TURNS, LEAST_BYTES, MOST_BYTES = 150, 100_000, 500_000
MIB = 2**20


class Endpoint(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(b"{}")

    def log_message(self, *_):
        pass


async def serve(settings, path, pipe):
    journal, upstream = PodJournal(path), Upstream(settings, "")
    parts = Probe(settings, upstream), Ledger(journal), Assignment(), Clock()
    gateway = Gateway(socket.create_server(("127.0.0.1", 0)), settings, upstream, *parts, lambda _: None)
    async with gateway.serving():
        with gateway.access("task") as env:
            pipe.send(env["AOS_MODEL_URL"])
            began = time.process_time()
            await asyncio.to_thread(pipe.recv)
            pipe.send(time.process_time() - began)
    await upstream.close()


def run_gateway(*arguments):
    asyncio.run(serve(*arguments))


def watch_memory(pid, peaks, done):
    """Only anonymous memory counts, since the kernel takes back the pages of files when it must."""
    while not done.wait(0.01):
        status = Path(f"/proc/{pid}/status").read_text()
        peaks.append(int(status.partition("RssAnon:")[2].split()[0]) / 1024)


def measure(form, keeping, port, folder):
    api, route, _, _ = FORMS[form]
    images, journal = screenshots(TURNS, LEAST_BYTES, MOST_BYTES), folder / "journal"
    # Without the internet, the gateway searches the whole conversation for URLs.
    settings = ModelSettings(MODEL, api, f"http://127.0.0.1:{port}", "Authorization", None, ())
    ours, theirs = Pipe()
    gateway = get_context("spawn").Process(target=run_gateway, args=(settings, journal, theirs), daemon=True)
    gateway.start()
    url, peaks, done = urlsplit(ours.recv()), [], threading.Event()
    (watcher := threading.Thread(target=watch_memory, args=(gateway.pid, peaks, done), daemon=True)).start()
    refused = largest = 0
    for body in requests(form, images, keeping):
        connection, largest = HTTPConnection(url.netloc), max(largest, len(body))
        try:
            connection.request("POST", f"{url.path}/{route}", body)
            (answer := connection.getresponse()).read()
            refused += answer.status != 200
        except ConnectionError:
            refused += 1
    done.set()
    watcher.join()
    ours.send(None)
    seconds = ours.recv()
    gateway.join()

    size, began = journal.stat().st_size, time.monotonic()
    request = Request(str(journal), size, "task", 0, "agent", MODEL, 0, str(folder / "trajectory.json"))
    writer = [sys.executable, "-m", "aos_operator.proctor.grading.trajectory_writer"]
    subprocess.run([*writer, msgspec.json.encode(request).decode()], check=True)
    marks = Path(request.target).read_text().count("[image]")
    print(
        f"{form}, {keeping}: requests of up to {largest / MIB:.0f} MiB, {refused} refused; "
        f"stored {size / sum(map(len, images)):.2f} times the images; "
        f"gateway {1000 * seconds / TURNS:.0f} ms of CPU a turn and {max(peaks):.0f} MiB; "
        f"trajectory with {marks} images in {time.monotonic() - began:.1f} s"
    )


def main():
    with HTTPServer(("127.0.0.1", 0), Endpoint) as endpoint:
        threading.Thread(target=endpoint.serve_forever, daemon=True).start()
        for place, form in enumerate(sys.argv[1:] or FORMS):
            for keeping in list(KEEPING)[: None if place == 0 else 1]:
                with tempfile.TemporaryDirectory() as folder:
                    measure(form, keeping, endpoint.server_port, Path(folder))


if __name__ == "__main__":
    main()
