"""Whether a replay's client keeps up: 256 conversations at once, on real pods, against a scripted server.

The server has set latencies and no limit on its load, so they alone fix the most throughput there can be.
"""

import sys
import tempfile
from pathlib import Path

from aos_operator.host.home import Home
from aos_operator.sdk.embedded import cluster_up
from aos_operator.stream.events import Ended, Sampled, Turn
from aos_operator.stream.usage import cores_between
from tests import trajectories
from tests.e2e.bench import Bench
from tests.kubectl import Kubectl
from tests.stand_ins.replay_server_pod import ReplayServerPod

SLOTS, CONVERSATIONS, TURNS = 256, 512, 6
FIRST_TOKEN_SECONDS, TOKENS, SPREAD = 0.3, 200, 100
TOKENS_A_SECOND = (20, 40, 80, 160)  # of each answer
SYSTEM_PROMPT = "A line of a long system prompt, as an agent has.\n" * 1000


def measure(bench, server, file, rate):
    name = f"at-{rate}"
    server.configure(
        first=FIRST_TOKEN_SECONDS, gap=1 / rate, tokens=TOKENS, spread=SPREAD, answer=trajectories.bash("ls")
    )
    manifest = trajectories.run(
        server.model, [SLOTS], name, conversations=CONVERSATIONS, parameters={"seed": rate}
    )
    del manifest["spec"]["suite"]
    bench.run_suite(manifest, file)
    # Every slot is in use until the window closes, so only that time is compared.
    closed = sorted(it.at for it in bench.events(Ended, name))[CONVERSATIONS - SLOTS]
    turns = [it for it in bench.events(Turn, name) if it.sent < closed]
    inside = [(it, min(1, (closed - it.sent) / it.latency)) for it in turns]
    tokens = sum(it.output_tokens * share for it, share in inside)
    due = sum((FIRST_TOKEN_SECONDS + (it.output_tokens - 1) / rate) * share for it, share in inside)
    samples = [it for it in bench.events(Sampled, name) if it.at <= closed]
    allowed = SLOTS * tokens / due
    print(
        f"| {rate} | {allowed:,.0f} | {tokens / closed:,.0f} | {tokens / closed / allowed:.1%}"
        f" | {cores_between(samples[0], samples[-1]):.2f} | {max(it.memory_bytes for it in samples) >> 20} |",
        flush=True,
    )


def main():
    cluster_up()
    home = Home.default()
    kubectl = Kubectl(home.kubectl, home.kubeconfig).new_namespace()
    print("| Tokens/s of an answer | Allowed, tokens/s | Reached | Share | Client's cores | Its MiB |")
    try:
        server = ReplayServerPod(kubectl, cpu="500m")
        with tempfile.TemporaryDirectory() as folder:
            rows = (
                trajectories.conversation(f"c{it}", ["ls"] * TURNS, system=SYSTEM_PROMPT) for it in range(32)
            )
            file = trajectories.write(Path(folder) / "trajectories.jsonl", *rows)
            for rate in map(int, sys.argv[1:] or TOKENS_A_SECOND):
                measure(Bench(kubectl, home), server, file, rate)
    finally:
        kubectl("delete", "namespace", kubectl.namespace, "--wait=false")


if __name__ == "__main__":
    main()
