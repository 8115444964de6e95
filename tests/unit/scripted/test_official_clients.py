"""The makers' own clients read the scripted model's replies, and it reads their requests."""

import json
import socket
from contextlib import asynccontextmanager

import anthropic
import openai
import pytest
from google import genai
from google.genai import types

from aos_operator.scripted.launcher import EXITED
from aos_operator.scripted.model import ScriptedModel
from aos_operator.scripted.moves import OpenTask
from aos_operator.scripted.script import TASK_HEADER, Fault, Line, Script
from aos_operator.scripted.server import serving

pytestmark = [pytest.mark.anyio, pytest.mark.filterwarnings("ignore:Inheritance class:DeprecationWarning")]

SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]}
TASK = OpenTask("a", "Do é.", "sh solve")
SCRIPT = Script(
    (Line("First this.", shell='echo "é"'),), input_tokens=100, output_tokens=7, cached_percent=60
)
# OpenAI's and Anthropic's clients check a response against their types only on request.
STRICT = {
    "api_key": "none",
    "max_retries": 0,
    "default_headers": {TASK_HEADER: "a"},
    "_strict_response_validation": True,
}


@asynccontextmanager
async def endpoint(script):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        async with serving(ScriptedModel("m", script, lambda: [TASK]).respond, listener):
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"


# Each of these is an agent's loop. It yields a reply's text, its command and its token counts.


async def by_chat(url, stream):
    tools = [{"type": "function", "function": {"name": "bash", "parameters": SCHEMA}}]
    request = {"model": "m", "messages": [{"role": "user", "content": TASK.instruction}], "tools": tools}
    async with openai.AsyncOpenAI(base_url=f"{url}/v1", **STRICT) as client:
        assert [it.id async for it in client.models.list()] == ["m"]
        while True:
            if stream:
                async with client.chat.completions.stream(
                    **request, stream_options={"include_usage": True}
                ) as it:
                    answer = await it.get_final_completion()
            else:
                answer = await client.chat.completions.create(**request)
            message, usage = answer.choices[0].message, answer.usage
            (call,) = message.tool_calls or [None]
            counts = usage.prompt_tokens, usage.prompt_tokens_details.cached_tokens, usage.completion_tokens
            yield message.content or "", call and json.loads(call.function.arguments)["command"], counts
            request["messages"] += [message, {"role": "tool", "tool_call_id": call.id, "content": EXITED}]


async def by_responses(url, stream):
    tools = [{"type": "function", "name": "bash", "parameters": SCHEMA}]
    request = {"model": "m", "input": [{"role": "user", "content": TASK.instruction}], "tools": tools}
    async with openai.AsyncOpenAI(base_url=f"{url}/v1", **STRICT) as client:
        while True:
            if stream:
                async with client.responses.stream(**request) as it:
                    answer = await it.get_final_response()
            else:
                answer = await client.responses.create(**request)
            call, usage = next((it for it in answer.output if it.type == "function_call"), None), answer.usage
            counts = usage.input_tokens, usage.input_tokens_details.cached_tokens, usage.output_tokens
            yield answer.output_text, call and json.loads(call.arguments)["command"], counts
            result = {"type": "function_call_output", "call_id": call.call_id, "output": EXITED}
            request["input"] += [*answer.output, result]


async def by_messages(url, stream):
    request = {"model": "m", "messages": [{"role": "user", "content": TASK.instruction}], "max_tokens": 99}
    request["tools"] = [{"name": "bash", "input_schema": SCHEMA}]
    async with anthropic.AsyncAnthropic(base_url=url, **STRICT) as client:
        assert (await client.messages.count_tokens(model="m", messages=[])).input_tokens == 100
        while True:
            if stream:
                async with client.messages.stream(**request) as it:
                    answer = await it.get_final_message()
            else:
                answer = await client.messages.create(**request)
            blocks, usage = {it.type: it for it in answer.content}, answer.usage
            call, cached = blocks.get("tool_use"), usage.cache_read_input_tokens
            counts = usage.input_tokens + cached, cached, usage.output_tokens
            yield blocks["text"].text if "text" in blocks else "", call and call.input["command"], counts
            result = {"type": "tool_result", "tool_use_id": call.id, "content": EXITED}
            request["messages"] += [
                {"role": "assistant", "content": answer.content},
                {"role": "user", "content": [result]},
            ]


async def by_gemini(url, stream):
    options = types.HttpOptions(base_url=url, headers={TASK_HEADER: "a"})
    config = {"tools": [{"function_declarations": [{"name": "bash", "parameters": SCHEMA}]}]}
    async with genai.Client(api_key="none", http_options=options, vertexai=False).aio as client:
        assert [it.name async for it in await client.models.list()] == ["models/m"]
        chat, message = client.chats.create(model="m", config=config), TASK.instruction
        while True:
            answers = (
                [it async for it in await chat.send_message_stream(message)]
                if stream
                else [await chat.send_message(message)]
            )
            parts, usage = [part for it in answers for part in it.parts], answers[-1].usage_metadata
            command = next((it.function_call.args["command"] for it in parts if it.function_call), None)
            counts = usage.prompt_token_count, usage.cached_content_token_count, usage.candidates_token_count
            yield "".join(it.text or "" for it in parts), command, counts
            message = types.Part.from_function_response(name="bash", response={"output": EXITED})


CLIENTS = pytest.mark.parametrize("loop", [by_chat, by_responses, by_messages, by_gemini])
STREAMS = pytest.mark.parametrize("stream", [True, False], ids=["streamed", "whole"])


@CLIENTS
@STREAMS
async def test_a_client_is_led_through_the_script_and_the_solution(loop, stream):
    async with endpoint(SCRIPT) as url:
        replies = loop(url, stream)
        turns = [await anext(replies) for _ in range(3)]
        await replies.aclose()
    assert [it[:2] for it in turns] == [("First this.", 'echo "é"'), ("", "sh solve"), ("Done.", None)]
    assert {it[2] for it in turns} == {(100, 60, 7)}


@CLIENTS
@pytest.mark.parametrize(("fault", "status"), [(Fault.RATE_LIMIT, 429), (Fault.OVERLOAD, 503)])
async def test_a_client_knows_each_fault(loop, fault, status):
    async with endpoint(Script(input_tokens=100, fault_percents={fault: 100})) as url:
        with pytest.raises(Exception, match=f"{status}.*model.scripted.faults.{fault}"):
            await anext(loop(url, True))
