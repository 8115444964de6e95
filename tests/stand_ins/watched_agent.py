"""Takes a real agent through one turn with the scripted model, and prints what it tried to reach.

It needs namespaces of its own for the network, mounts and processes. Its input is a Job, as JSON.
"""

import asyncio
import json
import socket
import subprocess
import sys
import time
from pathlib import Path

import msgspec
from packets import Watch

from aos_operator.agents.launch import BUNDLE_PROGRAMS, Launch
from aos_operator.scripted.model import ScriptedModel
from aos_operator.scripted.script import Line, Script
from aos_operator.scripted.server import serving

HOME, WORK = Path("/opt/home"), Path("/opt/work")
COMMAND = 'echo "$HOME" "$(npm config get offline --no-update-notifier 2>/dev/null || echo false)" > seen'
SKILL = "---\nname: own-skill\ndescription: Helps with nothing.\n---\nDo nothing.\n"
# Some agents send their reports a little after a turn.
LINGER_SECONDS = 3


class Job(msgspec.Struct):
    bundle: str  # its archive
    launch: Launch
    api: str
    has_mcp: bool


def unpack(bundle):
    """Its layer is the archive's largest file."""
    script = """
        mount -t tmpfs none /opt && mkdir /opt/home /opt/work /opt/tmp && mount --bind /opt/tmp /var/tmp
        tar -xOf "$0" "$(tar -tvf "$0" | sort -nk3 | tail -1 | awk '{print $NF}')" | tar -xC / opt/agent
        mount --bind -o ro /opt/agent /opt/agent
    """
    subprocess.run(["sh", "-ec", script, bundle], check=True)


def server_arguments(transport):
    return [str(Path(__file__).with_name("mcp_server.py")), transport, f"said-over-{transport}"]


def converse(agent, job):
    def send(**message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=agent.stdin, flush=True)

    def call(method, **params):
        send(id=method, method=method, params=params)
        for message in map(json.loads, agent.stdout):
            if message.get("method") == "session/request_permission":
                option = next(it for it in message["params"]["options"] if it["kind"] == "allow_once")
                outcome = {"outcome": "selected", "optionId": option["optionId"]}
                send(id=message["id"], result={"outcome": outcome})
            elif "method" not in message:
                assert "result" in message, message
                return message["result"]
            elif "id" in message:
                send(id=message["id"], error={"code": -32601, "message": "Method not found"})
        raise EOFError(method)

    call("initialize", protocolVersion=1, clientCapabilities={}, clientInfo={"name": "test", "version": "1"})
    if job.launch.acp.auth_method:
        call("authenticate", methodId=job.launch.acp.auth_method)
    servers = [
        {"type": "http", "name": "http", "url": "http://127.0.0.1:8001/mcp", "headers": []},
        {"type": "sse", "name": "sse", "url": "http://127.0.0.1:8002/sse", "headers": []},
        {"name": "stdio", "command": sys.executable, "args": server_arguments("stdio"), "env": []},
    ]
    session = call("session/new", cwd=str(WORK), mcpServers=servers * job.has_mcp)["sessionId"]
    if job.launch.acp.mode:
        call("session/set_mode", sessionId=session, modeId=job.launch.acp.mode)
    call("session/prompt", sessionId=session, prompt=[{"type": "text", "text": "Do it."}])
    time.sleep(LINGER_SECONDS)


def run(job, url):
    Path("/opt/skills/own-skill").mkdir(parents=True)
    Path("/opt/skills/own-skill/SKILL.md").write_text(SKILL)
    Path("/opt/prompt").write_text("Do it.")
    Path("/opt/launch").write_text(job.launch.script)
    env = {
        "PATH": f"/usr/local/bin:/usr/bin:/bin:{BUNDLE_PROGRAMS}",
        "HOME": str(HOME),
        "TMPDIR": "/opt/tmp",
        "AOS_PROMPT_FILE": "/opt/prompt",
        "AOS_SKILLS_DIR": "/opt/skills",
        "AOS_MODEL_URL": url + "/v1" * (job.api == "OpenAI"),
        "AOS_MODEL_API": job.api,
        "AOS_MODEL_NAME": "org/model-1.5",
        "AOS_MODEL_KEY": "placeholder",
    }
    pipe = subprocess.PIPE
    agent = subprocess.Popen(["sh", "/opt/launch"], env=env, cwd=WORK, stdin=pipe, stdout=pipe, text=True)
    if job.launch.acp:
        converse(agent, job)
    try:
        agent.communicate(timeout=10 if job.launch.acp else None)
    except subprocess.TimeoutExpired:
        agent.kill()


async def main(job):
    watch, requests, refused = Watch(), [], []
    unpack(job.bundle)
    for transport, port in (("http", "8001"), ("sse", "8002")):
        await asyncio.create_subprocess_exec(sys.executable, *server_arguments(transport), port)
    words = [Line(tool=f"word_over_{it}") for it in ("http", "sse", "stdio")]
    lines = (Line(shell=COMMAND), *words * job.has_mcp)
    model = ScriptedModel("org/model-1.5", Script(lines, solves=False))

    def respond(request):
        requests.append(request.body.decode())
        response = model.respond(request)
        refused.extend([request.path] * (response.status != 200 and request.method == "POST"))
        return response

    listener = socket.create_server(("127.0.0.1", 0))
    async with serving(respond, listener):
        await asyncio.to_thread(run, job, f"http://127.0.0.1:{listener.getsockname()[1]}")
    seen = (WORK / "seen").read_text().split() if (WORK / "seen").exists() else None
    print(json.dumps({"attempts": watch.finish(), "seen": seen, "requests": requests, "refused": refused}))


if __name__ == "__main__":
    asyncio.run(main(msgspec.json.decode(sys.stdin.read(), type=Job)))
