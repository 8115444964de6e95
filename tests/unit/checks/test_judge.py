"""The judge here is a scripted stand-in on loopback."""

import base64
import io
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from PIL import Image

from aos_operator.grading.checks import vision
from aos_operator.grading.checks.engine import grade
from aos_operator.grading.scorecard import JUDGE_KEY_VARIABLE, Evidence, Judge


def picture(size=(8, 8), form="PNG"):
    saved = io.BytesIO()
    Image.new("RGB", size, "red").save(saved, form)
    return saved.getvalue()


def says(text):
    return 200, {"choices": [{"message": {"content": text}}], "content": [{"type": "text", "text": text}]}


class Scripted(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.path, self.headers, body))
        status, reply = self.server.replies.pop(0)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def model(monkeypatch):
    monkeypatch.setenv(JUDGE_KEY_VARIABLE, "sk-secret\n")
    monkeypatch.setattr(vision, "_RETRY", vision._RETRY.new(backoff_factor=0))
    with HTTPServer(("127.0.0.1", 0), Scripted) as server:
        server.requests, server.replies = [], []
        server.judge = lambda api="OpenAI": Judge("eye", api, f"http://127.0.0.1:{server.server_port}/v1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("said", "expected", "score"),
    [("Yes.", True, 1), ("**no**", True, 0), ("<think>yes?</think> No", False, 1), ("Nothing", False, None)],
)
def test_only_yes_or_no_is_an_answer(made, model, said, expected, score):
    model.replies = [says(said)]
    assert made("judge", picture(), judge=model.judge(), question="Red?", expected=expected).score == score


def test_each_api_gets_the_key_and_an_image_of_bounded_size(made, model):
    model.replies = [says("yes")] * 2
    for api in ("OpenAI", "Anthropic"):
        result = made(
            "judge", picture((4096, 64), "JPEG"), picture(), judge=model.judge(api), question="Alike?"
        )
        assert result.score == 1
    (route, headers, body), (other_route, other_headers, other_body) = model.requests
    assert (route, headers["Authorization"]) == ("/v1/chat/completions", "Bearer sk-secret")
    assert (other_route, other_headers["x-api-key"]) == ("/v1/messages", "sk-secret")
    data = other_body["messages"][0]["content"][-2]["source"]["data"]
    assert body["messages"][0]["content"][-2]["image_url"]["url"] == f"data:image/png;base64,{data}"
    assert Image.open(io.BytesIO(base64.b64decode(data))).size == (1024, 16)


def test_throttling_is_retried_and_an_outage_is_no_score(made, model):
    model.replies = [(429, {}), (400, {"error": "temperature is not supported"}), says("yes")]
    assert made("judge", picture(), judge=model.judge(), question="Red?").score == 1
    assert "temperature" not in model.requests[-1][2]
    model.replies = [(503, {"error": "no room for sk-secret"})] * vision.TRIES
    result = made("judge", picture(), judge=model.judge(), question="Red?")
    assert (result.score, model.replies) == (None, [])
    assert result.message == 'the judge eye answered 503: {"error": "no room for [key]"}'


@pytest.mark.parametrize("output", [None, b"text", picture((64, 64))[:60]], ids=["missing", "text", "cut"])
def test_a_bad_image_scores_0_without_asking(made, model, output):
    assert made("judge", output, judge=model.judge(), question="Red?").score == 0
    assert not model.requests


def test_the_judge_is_not_asked_once_a_gate_has_failed(model, tmp_path):
    (tmp_path / "out.png").write_bytes(picture())
    specs = (
        {"name": "looks", "judge": {"path": "out.png", "question": "Red?"}},
        {"name": "exists", "gate": True, "exact": {"path": "done", "expected": ""}},
    )
    card = grade(Evidence(specs, str(tmp_path), "/", str(tmp_path), judge=model.judge()))
    assert (card.reward, card.message, model.requests) == (0, "gate 'exists' failed: done is missing", [])


def test_sixteen_bits_of_grey_are_not_shown_as_white(made, model):
    model.replies, saved = [says("yes")], io.BytesIO()
    Image.new("I;16", (2, 2), 100 * 257).save(saved, "PNG")
    made("judge", saved.getvalue(), judge=model.judge(), question="Grey?")
    data = model.requests[0][2]["messages"][0]["content"][-2]["image_url"]["url"].partition(",")[2]
    assert Image.open(io.BytesIO(base64.b64decode(data))).getpixel((0, 0)) == (100, 100, 100)
