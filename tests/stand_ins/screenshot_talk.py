"""The requests of a made-up agent on a desktop, in each API. It sends its screenshots again in every one."""

import base64
import json
from random import Random

MODEL = "m"
# Real screenshots of one desktop start alike too.
_PNG_START = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + Random(0).randbytes(1000)
_DROPPED = "An older screenshot was here."

# Whether the screenshot of step `n` is still sent when there have been `count`.
KEEPING = {
    "all": lambda n, count: True,
    "the last three": lambda n, count: n >= count - 3,
    "pruned in tens": lambda n, count: n >= (count - 3) // 10 * 10,
    "thinned out": lambda n, count: n >= count - 3 or n % (1 << count // 12) == 0,
}


def screenshots(count, least, most):
    """They are random, so they do not compress, as a PNG does not."""
    random = Random(1)
    return [_PNG_START + random.randbytes(random.randint(least, most)) for _ in range(count)]


def _chat(n, data):
    call = {"id": f"c{n}", "type": "function", "function": {"name": "screenshot", "arguments": "{}"}}
    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}
    return [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": f"c{n}", "content": f"Took {n}."},
        {"role": "user", "content": [image if data else {"type": "text", "text": _DROPPED}]},
    ]


def _responses(n, data):
    image = {"type": "input_image", "image_url": f"data:image/png;base64,{data}"}
    output = [{"type": "input_text", "text": f"Took {n}." if data else _DROPPED}, *[image] * bool(data)]
    return [
        {"type": "function_call", "call_id": f"c{n}", "name": "screenshot", "arguments": "{}"},
        {"type": "function_call_output", "call_id": f"c{n}", "output": output},
    ]


def _computer(n, data):
    output = {"type": "computer_screenshot", "image_url": f"data:image/png;base64,{data}"}
    return [
        {"type": "computer_call", "call_id": f"c{n}", "action": {"type": "screenshot"}},
        {"type": "computer_call_output", "call_id": f"c{n}", "output": output},
    ]


def _messages(n, data):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}
    content = [{"type": "text", "text": f"Took {n}." if data else _DROPPED}, *[image] * bool(data)]
    call = {"type": "tool_use", "id": f"c{n}", "name": "screenshot", "input": {}}
    return [
        {"role": "assistant", "content": [call]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": f"c{n}", "content": content}]},
    ]


def _gemini(n, data):
    result = {"name": "screenshot", "response": {"output": f"Took {n}." if data else _DROPPED}}
    image = {"inlineData": {"mimeType": "image/png", "data": data}}
    return [
        {"role": "model", "parts": [{"functionCall": {"name": "screenshot", "args": {}}}]},
        {"role": "user", "parts": [{"functionResponse": result}, *[image] * bool(data)]},
    ]


def _gemini_in_snake_case(n, data):
    data = data.rstrip("=").replace("+", "-").replace("/", "_")
    parts = [{"inline_data": {"mime_type": "image/png", "data": data}}] * bool(data)
    result = {"name": "screenshot", "response": {"output": f"Took {n}."}, "parts": parts}
    return [
        {"role": "model", "parts": [{"function_call": {"name": "screenshot", "args": {}}}]},
        {"role": "user", "parts": [{"function_response": result}]},
    ]


_GEMINI_ROUTE = f"models/{MODEL}:generateContent"
# Each has the run's API, the route, the key of the history, and the items of one step.
FORMS = {
    "chat": ("OpenAI", "chat/completions", "messages", _chat),
    "responses": ("OpenAI", "responses", "input", _responses),
    "computer": ("OpenAI", "responses", "input", _computer),
    "messages": ("Anthropic", "v1/messages", "messages", _messages),
    "gemini": ("Gemini", f"v1beta/{_GEMINI_ROUTE}", "contents", _gemini),
    "gemini in snake case": ("Gemini", f"v1beta/{_GEMINI_ROUTE}", "contents", _gemini_in_snake_case),
}


def requests(form, images, keeping="all"):
    """Yields the opening request, and then one for each image."""
    _, _, key, step = FORMS[form]

    def encoded(*items):
        return json.dumps(items)[1:-1].encode()

    ask = {"role": "user"} | ({"parts": [{"text": "Look."}]} if key == "contents" else {"content": "Look."})
    steps = [
        (encoded(*step(n, "")), encoded(*step(n, base64.b64encode(it).decode())))
        for n, it in enumerate(images)
    ]
    for count in range(len(images) + 1):
        history = (steps[n][KEEPING[keeping](n, count)] for n in range(count))
        yield (
            b", ".join([f'{{"{key}": ['.encode() + encoded(ask), *history])
            + f'], "model": "{MODEL}"}}'.encode()
        )
