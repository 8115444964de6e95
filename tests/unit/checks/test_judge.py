"""The judge here is a scripted stand-in on loopback."""

import asyncio
import base64
import io
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import msgspec
import pytest
from PIL import Image

from aos_operator.grading.checks import judge_client
from aos_operator.grading.checks.engine import run_checks
from aos_operator.grading.scorecard import JUDGE_KEY_VARIABLE, CheckInputs, JudgeSettings
from aos_operator.proctor.grading import graders
from aos_operator.stream.spend import Spend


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
        replies = self.server.replies
        status, reply, *headers = replies(body) if callable(replies) else replies.pop(0)
        self.send_response(status)
        for header in headers:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def model(monkeypatch):
    monkeypatch.setenv(JUDGE_KEY_VARIABLE, "sk-secret\n")
    with HTTPServer(("127.0.0.1", 0), Scripted) as server:
        server.requests, server.replies, server.waits = [], [], []
        monkeypatch.setattr(
            judge_client, "time", SimpleNamespace(sleep=server.waits.append, monotonic=time.monotonic)
        )
        server.judge = lambda api="OpenAI": JudgeSettings(
            "eye", api, f"http://127.0.0.1:{server.server_port}/v1", 2, 10
        )
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("answer", "expected", "score"),
    [("Yes.", True, 1), ("**no**", True, 0), ("<think>yes?</think> No", False, 1), ("Nothing", False, None)],
)
def test_only_yes_or_no_is_an_answer(run_check, model, answer, expected, score):
    model.replies = [says(answer)]
    assert (
        run_check("judge", picture(), judge=model.judge(), question="Red?", expected=expected).score == score
    )


def test_each_api_gets_the_key_and_an_image_of_bounded_size(run_check, model):
    model.replies = [says("yes")] * 2
    for api in ("OpenAI", "Anthropic"):
        result = run_check(
            "judge", picture((4096, 64), "JPEG"), picture(), judge=model.judge(api), question="Alike?"
        )
        assert result.score == 1
    (route, headers, body), (other_route, other_headers, other_body) = model.requests
    assert (route, headers["Authorization"]) == ("/v1/chat/completions", "Bearer sk-secret")
    assert (other_route, other_headers["x-api-key"]) == ("/v1/messages", "sk-secret")
    data = other_body["messages"][0]["content"][-2]["source"]["data"]
    assert body["messages"][0]["content"][-2]["image_url"]["url"] == f"data:image/png;base64,{data}"
    assert Image.open(io.BytesIO(base64.b64decode(data))).size == (1024, 16)


LOOKS = {"name": "looks", "judge": {"path": "out.png", "question": "Red?"}}


def check_inputs(folder, judge, *specs):
    (folder / "out.png").write_bytes(picture())
    return CheckInputs(specs or (LOOKS,), str(folder), "/", str(folder), (), judge, str(folder / "spend"))


def spent(folder):
    return Spend.total(msgspec.json.Decoder(Spend).decode_lines((folder / "spend").read_bytes()))


def shows_blank(body):
    data = body["messages"][0]["content"][-2]["image_url"]["url"].partition(",")[2]
    return Image.open(io.BytesIO(base64.b64decode(data))).getpixel((0, 0)) == (255, 255, 255)


def stops(reason, **message):
    return 200, {"choices": [{"message": {"content": None} | message, "finish_reason": reason}]}


OUTAGES = [
    *((status, {}) for status in (429, 502, 503)),
    (200, {"error": {"code": 502, "message": "Provider returned error"}}),
    (200, {"error": {"type": "overloaded_error"}}),
    stops("error", content="No"),
]
UNCLEAR = {
    "bad request": (400, {"error": {"message": "cannot be read"}}),
    "forbidden": (403, {"error": {"message": "flagged"}}),
    "internal error": (500, {}),
    "empty answer": stops("stop", content=" "),
    "another API": (200, "<html>"),
}


def test_throttling_is_retried_for_as_long_as_retry_after_asks(model, tmp_path):
    throttled = [(429, {}, ("Retry-After", "40")), (429, {}, ("Retry-After", "soon")), (529, {})]
    model.replies = [*throttled, (400, {"error": "temperature is not supported"}), says("yes")]
    assert run_checks(check_inputs(tmp_path, model.judge())).reward == 1
    assert model.waits == [40, 2, 4]
    assert "temperature" not in model.requests[-1][2]


@pytest.mark.parametrize(
    ("reply", "waits"),
    [
        *((it, [1, 2, 4, 8, 16, 32]) for it in [*OUTAGES, *UNCLEAR.values()]),
        *(((status, {}), [1]) for status in (401, 402, 404)),
        ((429, {}, ("Retry-After", "140")), [140, 140]),
        ((429, {}, ("Retry-After", "86400")), []),
    ],
)
def test_a_lasting_outage_is_excused_after_bounded_retries(model, tmp_path, reply, waits):
    model.replies = lambda _: reply
    card = run_checks(check_inputs(tmp_path, model.judge(), LOOKS, LOOKS | {"name": "second"}))
    assert (card.reward, card.excused, model.waits) == (None, True, waits)


@pytest.mark.parametrize("reply", OUTAGES)
def test_an_outage_that_spares_the_blank_image_is_still_excused(model, tmp_path, reply):
    model.replies = lambda body: says("no") if shows_blank(body) else reply
    assert run_checks(check_inputs(tmp_path, model.judge())).excused


@pytest.mark.parametrize(
    ("reply", "is_unpaid"),
    [
        ((400, {"error": {"message": "Your credit balance is too low"}}), True),
        ((429, {"error": {"code": "insufficient_quota"}}), True),
        ((401, {}), False),
    ],
)
def test_an_account_without_credit_is_told_from_other_denials(model, tmp_path, reply, is_unpaid):
    model.replies = lambda _: reply
    card = run_checks(check_inputs(tmp_path, model.judge()))
    assert (card.excused, card.out_of_credit, model.waits) == (True, is_unpaid, [1])


def test_a_module_in_the_working_directory_is_not_imported(model, tmp_path, monkeypatch):
    (tmp_path / "msgspec.py").write_text("raise SystemExit('the agent wrote this')")
    monkeypatch.chdir(tmp_path)
    model.replies = [says("yes")]
    assert (
        asyncio.run(graders.evaluate_checks(check_inputs(tmp_path, model.judge()), 60, tmp_path)).reward == 1
    )


def test_an_unreachable_judge_is_excused(model, tmp_path):
    model.shutdown()
    model.server_close()
    card = run_checks(check_inputs(tmp_path, model.judge()))
    assert (card.reward, card.excused, spent(tmp_path)) == (None, True, Spend())


@pytest.mark.parametrize("status", [200, 503])
def test_an_error_does_not_show_the_key(model, tmp_path, status):
    model.replies = lambda _: (status, {"error": "no room for sk-secret"})
    assert "no room for [key]" in run_checks(check_inputs(tmp_path, model.judge())).message


@pytest.mark.parametrize(
    "reply",
    [*UNCLEAR.values(), stops("length"), stops("content_filter"), stops("stop", refusal="No."), says("Well")],
)
def test_a_failure_that_only_the_agents_image_meets_is_not_excused(model, tmp_path, reply):
    model.replies = lambda body: says("no") if shows_blank(body) else reply
    card = run_checks(check_inputs(tmp_path, model.judge()))
    assert (card.reward, card.excused) == (None, False)


def test_an_image_that_makes_the_judge_too_slow_is_not_excused(model, tmp_path, monkeypatch):
    def post(judge, body, is_anthropic):
        if not shows_blank(body):
            raise TimeoutError
        return real(judge, body, is_anthropic)

    real, model.replies = judge_client._post, [says("no")] * 3
    monkeypatch.setattr(judge_client, "_post", post)
    card = run_checks(check_inputs(tmp_path, model.judge()))
    assert (card.reward, card.excused, spent(tmp_path).turns) == (None, False, 6)


def test_an_outage_excuses_neither_a_failed_gate_nor_a_broken_judgement(model, tmp_path):
    model.replies = lambda _: (503, {})
    gate = {"name": "gate", "gate": True, "judge": {"path": "missing.png", "question": "Red?"}}
    card = run_checks(check_inputs(tmp_path, model.judge(), LOOKS, gate))
    assert (card.reward, card.excused) == (0, False)
    model.replies = [says("Well"), (401, {}), (401, {})]
    card = run_checks(check_inputs(tmp_path, model.judge(), LOOKS, LOOKS | {"name": "second"}))
    assert (card.reward, card.excused) == (None, False)


@pytest.mark.parametrize(
    ("api", "usage"),
    [
        ("OpenAI", {"prompt_tokens": 1000, "completion_tokens": 50}),
        ("OpenAI", {"prompt_tokens": 1000, "completion_tokens": 1, "total_tokens": 1050}),
        ("Anthropic", {"input_tokens": 400, "cache_read_input_tokens": 600, "output_tokens": 50}),
    ],
)
def test_usage_is_priced_even_if_the_answer_is_useless(model, tmp_path, api, usage):
    model.replies = [(200, says("Well")[1] | {"usage": usage})]
    assert run_checks(check_inputs(tmp_path, model.judge(api))).reward is None
    assert spent(tmp_path) == Spend(turns=1, input_tokens=1000, output_tokens=50, usd=0.0025)


@pytest.mark.parametrize("usage", [None, {"prompt_tokens": 0, "completion_tokens": 0}])
def test_missing_usage_is_estimated(model, tmp_path, usage):
    model.replies = [(200, says("yes")[1] | {"usage": usage})]
    run_checks(check_inputs(tmp_path, model.judge()))
    spend = spent(tmp_path)
    assert (spend.turns_without_usage, spend.usd) == (1, 0)
    assert spend.estimated_usd == pytest.approx(1440 * 2 / 1e6, rel=0.02)


def test_retries_outlast_the_graders_timeout_and_the_verdict_has_the_cost(model, tmp_path):
    model.replies = [says("yes"), (401, {}), (401, {})]
    asked = check_inputs(tmp_path, model.judge(), LOOKS, LOOKS | {"name": "second"})
    verdict = asyncio.run(graders.evaluate_checks(asked, 0.001, tmp_path))
    assert (verdict.grade, verdict.excused, verdict.judge_spend.turns) == ("GraderError", True, 1)


@pytest.mark.parametrize("output", [None, b"text", picture((64, 64))[:60]], ids=["missing", "text", "cut"])
def test_a_bad_image_scores_0_without_asking(run_check, model, output):
    assert run_check("judge", output, judge=model.judge(), question="Red?").score == 0
    assert not model.requests


def test_the_judge_is_not_asked_once_a_gate_has_failed(model, tmp_path):
    (tmp_path / "out.png").write_bytes(picture())
    specs = (
        {"name": "looks", "judge": {"path": "out.png", "question": "Red?"}},
        {"name": "exists", "gate": True, "exact": {"path": "done", "expected": ""}},
    )
    card = run_checks(CheckInputs(specs, str(tmp_path), "/", str(tmp_path), judge=model.judge()))
    assert (card.reward, card.message, model.requests) == (0, "gate 'exists' failed: done is missing", [])


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP"])
def test_a_large_photo_is_shown_whole_and_upright(run_check, model, form):
    model.replies, saved, exif = [says("yes")], io.BytesIO(), Image.Exif()
    exif[0x0112] = 6  # to be turned clockwise
    photo = Image.new("RGB", (4100, 205), "white")
    photo.paste("black", (0, 0, 2050, 205))
    photo.save(saved, form, exif=exif)
    run_check("judge", saved.getvalue(), judge=model.judge(), question="Dark above?")
    data = model.requests[0][2]["messages"][0]["content"][-2]["image_url"]["url"].partition(",")[2]
    shown = Image.open(io.BytesIO(base64.b64decode(data))).convert("L")
    assert (shown.width, shown.height) == (pytest.approx(51, abs=1), 1024)
    assert shown.crop((0, 0, shown.width, 500)).getextrema()[1] < 10
    assert shown.crop((0, 524, shown.width, 1024)).getextrema()[0] > 245


def test_sixteen_bits_of_grey_are_not_shown_as_white(run_check, model):
    model.replies, saved = [says("yes")], io.BytesIO()
    Image.new("I;16", (2, 2), 100 * 257).save(saved, "PNG")
    run_check("judge", saved.getvalue(), judge=model.judge(), question="Grey?")
    data = model.requests[0][2]["messages"][0]["content"][-2]["image_url"]["url"].partition(",")[2]
    assert Image.open(io.BytesIO(base64.b64decode(data))).getpixel((0, 0)) == (100, 100, 100)
