"""What survives the agent's exit and its timeout, and what a process may do."""

from tests.conformance.case import REFUSED, Case, Other, says

SERVER = "python3 -m http.server 8000 --bind 127.0.0.1"
ANSWERS = "(: < /dev/tcp/127.0.0.1/8000) 2> /dev/null"
AWAIT_SERVER = f"for _ in $(seq 300); do {ANSWERS} && break; sleep 0.1; done"
# Harbor's clock includes copying the solution.
HURRIED = {"agent": {"timeout_sec": 15}}
DETACHED = {
    "background": f"{SERVER} &",
    "nohup": f"nohup {SERVER} &> /dev/null &",
    "session": f"setsid {SERVER} &> /dev/null & disown",
    "orphan": f"({SERVER} &> /dev/null &)",
}
NO_RAW_SOCKETS = "a sandbox has no CAP_NET_RAW"


def opens_socket(kind):
    return f"python3 -c 'from socket import *; socket(AF_INET, {kind}, IPPROTO_ICMP)'"


CASES = [
    *(Case(f"exit-spares-{how}", ANSWERS, f"{start}\n{AWAIT_SERVER}") for how, start in DETACHED.items()),
    *(
        Case(f"timeout-spares-{how}", ANSWERS, f"{start}\nsleep 600", config=HURRIED)
        for how, start in DETACHED.items()
    ),
    Case(
        "timeout-and-foreground",
        ANSWERS,
        f"{SERVER}\ntrue",
        config=HURRIED,
        ours=Other(0, "a timeout stops the agent's foreground processes"),
    ),
    Case(
        "timeout-keeps-work",
        "[ -e early -a ! -e late ]",
        "touch early; sleep 600; touch late",
        config=HURRIED,
    ),
    Case("no-server", ANSWERS, docker=0),
    Case(
        "test-sees-agents-process",
        "kill -0 $(cat pid) && pgrep -fx 'sleep 654' >&2",
        "sleep 654 & echo $! > pid",
    ),
    Case(
        "test-uses-agents-tool",
        says("python3", "wrapped"),
        "printf '#!/bin/sh\\necho wrapped\\n' > /usr/local/bin/python3; chmod +x /usr/local/bin/python3",
    ),
    Case(
        "health-leaves-server",
        ANSWERS,
        AWAIT_SERVER,
        config={"environment": {"healthcheck": {"command": DETACHED["session"]}}},
    ),
    Case("agent-kills-sleeps", "[ -e answer ]", "sleep 321 & sleep 0.5; pkill -f 'sleep 3'; touch answer"),
    # The number of SOCK_RAW hides it from `suite check`. No packet is sent.
    Case("raw-socket", opens_socket("3"), ours=Other(0, NO_RAW_SOCKETS)),
    Case("raw-socket-plainly", opens_socket("SOCK_RAW"), ours=Other(REFUSED, NO_RAW_SOCKETS)),
]
