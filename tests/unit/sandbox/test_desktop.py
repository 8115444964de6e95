"""A task's desktop, with a real supervisor, X server and programs. `cua` is built with the sanitizers."""

import asyncio
import base64
import io
import json
import re
import shlex
import shutil
import subprocess
from contextlib import asynccontextmanager, nullcontext
from types import SimpleNamespace

import pytest
from PIL import Image

from aos_operator.proctor.pristine.baseline import Baseline
from aos_operator.proctor.run.pauser import Pauser
from aos_operator.proctor.run.pod_stream import PodStream
from aos_operator.proctor.sandbox import desktop as desktop_module
from aos_operator.proctor.sandbox.control import SandboxCommandError
from aos_operator.proctor.sandbox.desktop import DesktopSession
from aos_operator.proctor.sandbox.task_shell import TaskShell
from aos_operator.proctor.sandbox.x_servers import SERVERS
from aos_operator.protocol.messages import GradingSettings
from aos_operator.stream.events import Interrupted, LeftOut
from aos_operator.suites.task import DESKTOP_PROGRAM, Desktop, Environment
from tests.runs import ROOT
from tests.unit.sandbox.conftest import SANITIZERS
from tests.unit.sandbox.network import private_network
from tests.unit.sandbox.running import run, sh
from tests.unit.sandbox.test_pod_trial import step, trial  # noqa: F401
from tests.waiting import until

pytestmark = [pytest.mark.anyio, pytest.mark.slow]

PACKAGES = "xvfb openbox xterm x11-utils dbus-daemon tigervnc-standalone-server xserver-xorg-video-dummy"
HEADERS = "libjansson-dev libpng-dev libxcb-xtest0-dev"
ENVIRONMENT = Environment(env={"LANG": "C.UTF-8"})
TYPEWRITER = "xterm -geometry 80x24+0+0 -e sh -c 'stty -icanon; exec cat > /tmp/typed'"
RECORDER = "exec xev -geometry 800x600+0+0 -bw 0 > /tmp/events"
NO_MANAGER = desktop_module._WINDOW_MANAGERS
DEVICES = """cd /dev; mknod -m 666 tty c 5 0; mknod -m 666 urandom c 1 9
mkdir pts; mount -t devpts -o ptmxmode=666 none pts; ln -s pts/ptmx ."""


@pytest.fixture(scope="session")
def cua(supervisor, tmp_path_factory):
    packages = f"{PACKAGES} {HEADERS}".split()
    if not shutil.which("dpkg"):
        pytest.skip(f"needs Debian's packages {' '.join(packages)}")
    if subprocess.run(["dpkg", "--status", *packages], capture_output=True, check=False).returncode:
        subprocess.run(["sh", ROOT / "scripts/apt-install.sh", "", *packages], check=True)
    program, sources = (
        tmp_path_factory.mktemp("cua") / "cua",
        (ROOT / "operator/aos_operator/cua").glob("*.c"),
    )
    options = ["-std=c11", "-D_GNU_SOURCE", "-g", "-Wall", "-Wextra", "-Wconversion", "-Wshadow", "-Werror"]
    libraries = ["-lxcb-xtest", "-lxcb", "-ljansson", "-lpng", "-lm"]
    subprocess.run(["gcc", *options, *SANITIZERS, "-o", program, *sources, *libraries], check=True)
    return program


class Screen:
    def __init__(self, sandbox):
        self.sandbox, self.user = sandbox, None
        self.session = DesktopSession(TaskShell(sandbox, None, GradingSettings()))

    async def open(self, *programs, user=None):
        desktop, self.user = Desktop(800, 600, programs), user
        await self.session.open(desktop, ENVIRONMENT, user)
        await self.session.open_programs(desktop)
        return self

    async def try_call(self, tool, *options, **arguments):
        command = [DESKTOP_PROGRAM, *options, tool, json.dumps(arguments)]
        code, output = await run(self.sandbox, command, self.user)
        return code, output.removesuffix("\n")

    async def call(self, tool, *options, **arguments):
        code, output = await self.try_call(tool, *options, **arguments)
        assert code == 0, output
        return output

    async def text_ending(self, path, end):
        async with asyncio.timeout(60):
            while True:
                text = (await self.sandbox.files.read(path, 2**22) or b"").decode(errors="replace")
                if end in text:
                    return text
                await asyncio.sleep(0.05)

    async def events(self):
        """Return what the recorder has got, up to a last key that shows that it has got everything."""
        await self.call("key", keys=["pause"])
        text = await self.text_ending("/tmp/events", "Pause")
        pattern = r"(Button|Key)(Press|Release) event.*?root:\((\d+),(\d+)\).*?(?:button |keysym \w+, )(\w+)"
        found = re.findall(pattern, text, re.DOTALL)
        return [
            f"{'+' if way == 'Press' else '-'}{name}" + f"@{x},{y}" * (kind == "Button")
            for kind, way, x, y, name in found
            if name != "Pause"
        ]

    @asynccontextmanager
    async def client(self):
        """Yields a function that sends a line to the MCP server, and returns its next."""
        with self.sandbox.command(is_piped=True) as server:
            await self.sandbox.start(server, [DESKTOP_PROGRAM], None, {})

            async def send(line):
                await server.pipes.write(line + b"\n")
                reply = b""
                while not reply.endswith(b"\n"):
                    reply += (part := await server.pipes.read())
                    assert part, server.output.content()
                return json.loads(reply)

            yield send


def request(method, **params):
    return json.dumps({"jsonrpc": "2.0", "id": "a", "method": method, "params": params}).encode()


def replacing(program, script):
    path = f"/usr/local/bin/{program}"
    return f"printf '#!/bin/sh\\n%s\\n' {shlex.quote(script)} > {path}; chmod +x {path}"


@pytest.fixture
def new_screen(new_sandbox, cua):
    """The screens of one test share a network, which is not the machine's."""

    async def new(without=(), container="sandbox"):
        # Such a device is an overlay's mark for a deleted file.
        hidden = ["tmp/.X0-lock", "tmp/.X11-unix", *(f"usr/bin/{it}" for it in without)]
        image = f"cp {cua} .{DESKTOP_PROGRAM}; mkdir -p usr/bin; mkdir -m 1777 tmp"
        image += "".join(f"; mknod {it} c 0 0" for it in hidden)
        sandbox = await new_sandbox(image, container, network=network)
        await sh(sandbox, DEVICES)
        return Screen(sandbox)

    with private_network() as network:
        yield new


async def test_the_mouse_goes_where_ales_coordinates_say(new_screen):
    screen = await (await new_screen(NO_MANAGER)).open(RECORDER)
    answers = [
        await screen.call("click", coordinate=[500, 250.5]),
        await screen.call("click", coordinate=[1000, 1000], button="right", clicks=2),
        await screen.call("click", "--pixels", coordinate=[700, 20], button="middle"),
        await screen.call("cursor_position"),
        await screen.call("cursor_position", "--pixels"),
        await screen.call("drag", start_coordinate=[100, 100], coordinate=[300, 900]),
        await screen.call("scroll", direction="left", amount=2),
        await screen.call("mouse_down"),
        await screen.call("mouse_move", coordinate=[0, 0]),
        await screen.call("mouse_up", button=None),
        await screen.call("get_screen_size"),
        await screen.call("wait", duration=0.01),
    ]
    assert answers == [
        "Clicked (left, 1x) at [500, 250.5]",
        "Clicked (right, 2x) at [1000, 1000]",
        "Clicked (middle, 1x) at [700, 20]",
        "Cursor at [875, 33]",
        "Cursor at [700, 20]",
        "Dragged (left) from [100, 100] to [300, 900]",
        "Scrolled left 2",
        "Mouse down: left",
        "Moved cursor to [0, 0]",
        "Mouse up: left",
        "Screen size: 800x600",
        "Waited 0.01s",
    ]
    assert await screen.events() == [
        *("+1@400,150", "-1@400,150"),
        *("+3@799,599", "-3@799,599") * 2,
        *("+2@700,20", "-2@700,20"),
        *("+1@80,60", "-1@240,540"),
        *("+6@240,540", "-6@240,540") * 2,
        *("+1@240,540", "-1@0,0"),
    ]


async def test_keys_have_ales_names(new_screen):
    screen = await (await new_screen(NO_MANAGER)).open(RECORDER)
    assert await screen.call("key", keys=["Control", "S"]) == "Pressed: ctrl+s"
    assert await screen.call("key_down", keys=["meta"]) == "Key down: cmd"
    for name in ("Return", "page_up", "ArrowLeft", "F12", "+", "ß"):
        await screen.call("key", keys=[name])
    assert await screen.call("key_up", keys=["cmd"]) == "Key up: cmd"
    assert await screen.call("hold_key", keys=["alt", "ctrl"], duration=0.05) == "Held alt+ctrl for 0.05s"
    assert " ".join(await screen.events()) == (
        "+Control_L +s -s -Control_L +Super_L +Return -Return +Prior -Prior +Left -Left +F12 -F12"
        " +Shift_L +plus -plus -Shift_L +ssharp -ssharp -Super_L +Alt_L +Control_L -Control_L -Alt_L"
    )


async def test_text_in_any_script_arrives_whole_at_a_program_that_is_behind(new_screen):
    """The program shares one core with busy ones, so it reads each press long after it was sent."""
    screen = await (await new_screen()).open(f"exec taskset -c 0 nice -n 19 {TYPEWRITER}")
    many = "".join(map(chr, range(0x4E00, 0x4E00 + 200)))
    text = "".join(map(chr, range(32, 127))) + f"\té É ß ñ Ωω Жж — 🙂\n{many}é"
    await screen.call("key", keys=["caps_lock"])
    with screen.sandbox.command() as busy:
        await screen.sandbox.start(busy, "taskset -c 0 timeout 1 sh -c 'while :; do :; done'", None, {})
        assert await screen.call("type", text=text) == f'Typed: "{text[:50]}..."'
    await screen.call("type", text="ø\r\nend")
    assert await screen.text_ending("/tmp/typed", "end") == f"{text}ø\nend"


@pytest.mark.parametrize("server", ["Xvfb", "Xtigervnc", "Xorg"])
async def test_an_mcp_client_sees_the_screen_of_any_server(new_screen, server):
    hidden = [it for it in SERVERS if it != server]
    screen = await (await new_screen([*NO_MANAGER, *hidden])).open("xterm -bg '#123456' -geometry 20x5+0+0")
    async with screen.client() as send:
        greeting = await send(request("initialize", protocolVersion="2025-03-26"))
        assert (greeting["id"], greeting["result"]["protocolVersion"]) == ("a", "2025-03-26")
        notification = b'{"jsonrpc": "2.0", "method": "notifications/initialized"}\n'
        tools = (await send(notification + request("tools/list")))["result"]["tools"]
        reply = await send(request("tools/call", name="screenshot", arguments={"save_path": "/tmp/a.png"}))
    schemas = {it["name"]: it["inputSchema"] for it in tools}
    assert {
        name: " ".join(it + "?" * (it not in schema["required"]) for it in schema["properties"])
        for name, schema in schemas.items()
    } == {
        "screenshot": "save_path?",
        "click": "coordinate? button? clicks?",
        "mouse_move": "coordinate",
        "drag": "coordinate start_coordinate? button?",
        "mouse_down": "button?",
        "mouse_up": "button?",
        "scroll": "direction amount coordinate?",
        "type": "text",
        "key": "keys",
        "key_down": "keys",
        "key_up": "keys",
        "hold_key": "keys duration",
        "wait": "duration",
        "cursor_position": "",
        "get_screen_size": "",
    }
    text, picture = reply["result"]["content"]
    assert (text["text"], picture["mimeType"]) == ("Screenshot captured and saved to /tmp/a.png", "image/png")
    png = base64.b64decode(picture["data"], validate=True)
    assert png == await screen.sandbox.files.read("/tmp/a.png", 2**22)
    image = Image.open(io.BytesIO(png))
    assert (image.size, image.getpixel((100, 50)), image.getpixel((700, 500))) == (
        (800, 600),
        (18, 52, 86),
        (0, 0, 0),
    )


BAD_CALLS = [
    ("click", {"coordinate": [1200, 5]}, "to [1000, 1000], in thousandths of the screen and not in pixels"),
    ("click", {"coordinate": "5,5"}, "coordinate must be [x, y]"),
    ("click", {"x": 5, "y": 5}, "give a place as coordinate: [x, y]"),
    ("click", {"clicks": 1.5}, "clicks must be 1, 2 or 3"),
    ("click", {"button": "back"}, "left, right or middle"),
    ("click", [], "must be an object"),
    ("drag", {"coordinate": [1, 1], "start_coordinate": [-1, 1]}, "start_coordinate must be"),
    ("mouse_move", {}, "coordinate must be"),
    ("scroll", {"direction": "down", "amount": 1e9}, "from 0 to 1000"),
    ("scroll", {"amount": 1}, "up, down, left or right"),
    ("key", {"keys": ["a", "ctrl+s"]}, 'no key "ctrl+s"; list each key apart'),
    ("key", {"keys": ["é" * 500]}, "there is no key"),
    ("key", {"keys": [""]}, "there is no key"),
    ("key", {"keys": "enter"}, "keys must be a list"),
    ("key", {"keys": ["a"] * 17}, "1 to 16 names"),
    ("type", {"text": "a" * 10001}, "at most 10000 characters; type it in parts"),
    ("type", {"text": "a\x1b"}, "U+001B; press such keys with the tool key"),
    ("type", {"text": "a\0b"}, "with no NUL"),
    ("wait", {"duration": 61}, "from 0 to 60 seconds"),
    ("screenshot", {"save_path": "a.png"}, "absolute path"),
    ("screenshot", {"save_path": "/none/a.png"}, "No such file or directory"),
    ("screenshot", {"save_path": "/dev/stdout"}, "regular file"),
    ("double_click", {}, "use one of screenshot, click,"),
]


async def test_a_bad_call_names_the_fix_and_does_nothing(new_screen):
    screen = await (await new_screen(NO_MANAGER)).open(RECORDER)
    async with screen.client() as send:
        for name, arguments, fix in BAD_CALLS:
            result = (await send(request("tools/call", name=name, arguments=arguments)))["result"]
            assert result["isError"], name
            assert fix in result["content"][0]["text"]
        lines = [b"{", b"\xff", b"[]", request("ping", padding="x" * 2**21), request("resources/list")]
        assert [(await send(it))["error"]["code"] for it in lines] == [-32700, -32700, -32600, -32700, -32601]
        assert (await send(request("ping")))["result"] == {}
    assert await screen.events() == []


async def test_the_desktop_and_its_tools_have_only_the_agents_rights(new_screen):
    screen = await (await new_screen()).open(TYPEWRITER, user="nobody")
    assert {it.uid for it in await screen.sandbox.processes()} == {65534}
    code, output = await screen.try_call("screenshot", save_path="/etc/screen.png")
    assert (code, "Permission denied" in output) == (1, True)
    await screen.call("screenshot", save_path="/tmp/screen.png")


async def test_desktops_that_share_a_network_offer_each_other_nothing(new_screen):
    first, second, bare = [await new_screen() for _ in range(3)]
    for screen in (first, second):
        await screen.open(TYPEWRITER)
        await screen.call("type", text=f"{'first' if screen is first else 'second'}.")
    assert [await it.text_ending("/tmp/typed", ".") for it in (first, second)] == ["first.", "second."]
    assert (await bare.try_call("screenshot"))[0] == 1
    for display in (":0", "127.0.0.1:0"):
        assert "unable to open display" in (await run(bare.sandbox, f"xdpyinfo -display {display}"))[1]
    assert "MIT-SHM" not in await sh(first.sandbox, "xdpyinfo -display :0")


async def test_a_reserved_display_cannot_be_taken_by_a_neighbour(new_screen):
    holder, own, neighbour = [await new_screen() for _ in range(3)]
    with holder.sandbox.command() as reservation:
        await holder.sandbox.start(reservation, [DESKTOP_PROGRAM, "--reserve"], None, {})
        await sh(holder.sandbox, "until grep -q @/tmp/.X11-unix/X0 /proc/net/unix; do sleep 0.1; done")
        await own.open(TYPEWRITER)
        assert (await run(neighbour.sandbox, "timeout 30 Xvfb :0"))[0] == 1


async def test_a_desktop_does_not_start_where_its_windows_would_go_to_another_server(new_screen):
    own, neighbour = [await new_screen() for _ in range(2)]
    with neighbour.sandbox.command() as other:
        await neighbour.sandbox.start(other, ["Xvfb", ":0"], None, {})
        await sh(neighbour.sandbox, "until xdpyinfo -display :0; do sleep 0.1; done")
        with pytest.raises(SandboxCommandError, match="another X server in the pod has display :0"):
            await own.open()


async def test_an_images_own_screen_does_not_pass_for_the_desktop(new_screen):
    screen = await new_screen()
    # The desktop's own server fails only once another screen has answered, and the program waits for it.
    late = "echo $$ > /tmp/pid; until [ -e /tmp/go ]; do sleep 0.05; done; exit 1"
    await sh(screen.sandbox, replacing("Xvfb", f"/usr/bin/Xvfb :0 -nolisten local -noreset & {late}"))
    program = "touch /tmp/go; until [ -s /tmp/pid ] && ! kill -0 $(cat /tmp/pid); do sleep 0.05; done; xterm"
    with pytest.raises(SandboxCommandError, match="the desktop's Xvfb exited 1"):
        await screen.open(program)


async def test_what_an_x_server_left_in_the_image_is_no_obstacle(new_screen):
    """An image that was committed from a running container has these, with a pid that is in use again."""
    screen = await new_screen()
    await sh(screen.sandbox, "cd /tmp; printf '%10d\\n' 1 > .X0-lock; mkdir .X11-unix; touch .X11-unix/X0")
    await screen.open(TYPEWRITER, user="nobody")
    await screen.call("type", text="new.")
    assert await screen.text_ending("/tmp/typed", ".") == "new."


async def test_a_desktop_that_cannot_start_says_why(new_screen, monkeypatch):
    bare = await new_screen([*SERVERS, "Xorg"])
    with pytest.raises(SandboxCommandError, match="its image has no X server on PATH; install Xvfb"):
        await bare.open()
    screen = await new_screen()
    with pytest.raises(SandboxCommandError, match=r"program `no-such-editor a` exited 127: .*not found"):
        await screen.open("no-such-editor a")
    monkeypatch.setattr(desktop_module, "START_SECONDS", 0.5)
    with pytest.raises(SandboxCommandError, match=r"program `sleep 100` opened no window within 0\.5s"):
        await screen.session._start("program `sleep 100`", "sleep 100", "0")


async def test_closing_leaves_nothing_and_the_next_step_gets_a_new_desktop(new_screen):
    screen = await (await new_screen()).open("xterm -e sh")
    await screen.call("type", text="trap '' HUP; setsid sleep 500 & echo up > /tmp/up; while :; do :; done\n")
    await screen.text_ending("/tmp/up", "up")
    await screen.session.close()
    assert await screen.sandbox.processes() == []
    assert screen.session.with_display(ENVIRONMENT) == ENVIRONMENT
    await screen.open(TYPEWRITER, user="nobody")
    await screen.call("type", text="again.")
    assert await screen.text_ending("/tmp/typed", ".") == "again."


async def test_grading_trusts_no_process_that_the_agent_could_type_into(new_screen):
    screen = await new_screen()
    await sh(screen.sandbox, "tail -f /dev/null > /dev/null 2>&1 &")
    await screen.open()
    await sh(screen.sandbox, f"DISPLAY=:0 xterm -e sh & {shlex.quote(DESKTOP_PROGRAM)} --await 0")
    baseline = await Baseline.take(screen.sandbox, screen.session.first_command)
    names = {it.name for it in baseline.new_processes(await screen.sandbox.processes())}
    assert "xterm" in names
    assert "tail" not in names


async def test_a_policy_that_pauses_the_agent_pauses_its_desktop(new_screen):
    screen = await (await new_screen()).open(TYPEWRITER)
    workspace = SimpleNamespace(sandbox=screen.sandbox, desktop=screen.session, tolerating_loss=nullcontext)
    pauser = Pauser(None, None)
    with screen.sandbox.command() as agent:
        await screen.sandbox.start(agent, ["sleep", "500"], None, {})
        await pauser._apply({agent: workspace})
        await until(lambda: has_states(screen.sandbox, lambda it: it == {"T"}))
        await pauser.resume_all()
    await screen.call("type", text="awake.")
    assert await screen.text_ending("/tmp/typed", ".") == "awake."


async def test_a_pause_does_not_put_a_terminals_job_in_the_background(new_screen):
    """A shell that sees its job stop takes the terminal back. As a batch process, it waits for a core."""
    screen = await (await new_screen()).open("exec chrt --batch 0 xterm -e bash --norc")
    job = "sh -c 'echo up > /tmp/up; until [ -e /tmp/go ]; do :; done'; echo $?. > /tmp/status\n"
    await screen.call("type", text=job)
    await screen.text_ending("/tmp/up", "up")
    workspace = SimpleNamespace(sandbox=screen.sandbox, desktop=screen.session, tolerating_loss=nullcontext)
    pauser = Pauser(None, None)
    with screen.sandbox.command() as agent:
        await screen.sandbox.start(agent, ["sleep", "500"], None, {})
        for _ in range(40):
            await pauser._apply({agent: workspace})
            await until(lambda: has_states(screen.sandbox, lambda it: it == {"T"}))
            await pauser.resume_all()
            await until(lambda: has_states(screen.sandbox, lambda it: "S" in it))
    await sh(screen.sandbox, "touch /tmp/go")
    assert await screen.text_ending("/tmp/status", ".") == "0.\n"


async def has_states(sandbox, condition):
    return condition({it.state for it in await sandbox.processes()})


@pytest.fixture
def desktop_trial(trial, new_screen):  # noqa: F811
    """Its tasks keep their agents' processes for the grader, as Harbor's do."""

    async def new_sandbox(container):
        return (await new_screen(container=container)).sandbox

    trial.new_sandbox = new_sandbox
    return trial


async def test_a_last_save_ends_and_then_each_grader_finds_the_desktop_gone(desktop_trial):
    def saving(name):
        text = f"for ((n = 0; n < 30000; n++)); do :; done; touch {name}\n"
        work = f"{DESKTOP_PROGRAM} type {shlex.quote(json.dumps({'text': text}))}"
        return step(work, f'[ -e {name} ] && [ -z "$DISPLAY" ] && ! cat /proc/*/comm | grep -qE "Xvfb|xterm"')

    await desktop_trial.add(
        "a", saving("one"), saving("two"), desktop=Desktop(programs=("xterm -e bash --norc",))
    )
    assert await desktop_trial.run() == {"a": 1}


@pytest.mark.parametrize(("ending", "reward"), [("exit 1", 1), ("exec sleep 500", 0)])
async def test_a_last_save_ends_however_the_agent_stops_unless_its_time_is_up(
    desktop_trial, monkeypatch, ending, reward
):
    """An agent that has reached its own limit on turns exits with an error, straight after a tool's call."""
    let_finish = DesktopSession.let_finish

    async def saving(session):
        await sh(desktop_trial.sandboxes["a"], "touch saved")
        await let_finish(session)

    monkeypatch.setattr(DesktopSession, "let_finish", saving)
    timeout = None if reward else 0.1
    await desktop_trial.add("a", step(ending, "[ -e saved ]"), desktop=Desktop(), timeout=timeout)
    assert await desktop_trial.run() == {"a": reward}


OWN_SCREEN = "Xvfb :0 -screen 0 640x480x24 -noreset & until xdpyinfo -display :0; do sleep 0.1; done"


@pytest.mark.parametrize(
    ("image", "work", "is_optional", "result"),
    [
        (OWN_SCREEN, f"{DESKTOP_PROGRAM} get_screen_size | grep 640", True, 1),
        (OWN_SCREEN, "true", False, "the image runs an X server on :0"),
        (replacing("openbox", "exit 1"), "! grep -q Xvfb /proc/*/comm", True, 1),
        (replacing("openbox", "exit 1"), "true", False, "openbox exited 1"),
        # A kill may not recur, and the task would then have a desktop in only some of its trials.
        (replacing("openbox", "kill -9 $$"), "true", True, "openbox exited 137"),
    ],
    ids=["own screen", "own screen, required", "failure", "failure, required", "kill"],
)
async def test_a_task_goes_without_an_optional_desktop_that_its_image_cannot_give(
    desktop_trial, image, work, is_optional, result
):
    solving = step(f'[ -z "$DISPLAY" ] && {work} && touch done', "[ -e done ]")
    await desktop_trial.add("a", solving, desktop=Desktop(is_optional=is_optional))
    await sh(desktop_trial.sandboxes["a"], image)
    results = await desktop_trial.run()
    if result == 1:
        assert results == {"a": 1}
    else:
        assert result in desktop_trial.journal.of_kind(Interrupted)[0].message


async def test_a_desktop_that_dies_before_its_task_starts_is_not_the_agents_fault(desktop_trial, monkeypatch):
    start_clock = PodStream._start_clock

    async def after_a_crash(stream, version):
        (server, *_) = stream._machine.workspace("a").desktop.commands
        await desktop_trial.sandboxes["a"].stop(server)
        await server.wait(None)
        await start_clock(stream, version)

    monkeypatch.setattr(PodStream, "_start_clock", after_a_crash)
    await desktop_trial.add("a", step("true", "false"), desktop=Desktop())
    assert await desktop_trial.run() == {"a": "SandboxUnusable"}
    (excluded,) = desktop_trial.journal.of_kind(LeftOut)
    assert "the desktop's Xvfb exited 137" in excluded.message
