# Replays conversations, 1, 2, 4 and 8 at once. The four in this file are made up:
#   aosctl run examples/replay.yaml --suite examples/trajectories.jsonl
apiVersion: aos-operator.dev/v1alpha1
kind: BenchmarkRun
metadata:
  name: replay
spec:
  # --suite replaces this. For kubectl, put in what `aosctl suite push FILE.jsonl` prints.
  suite: {digest: "sha256:0000000000000000000000000000000000000000000000000000000000000000"}
  agent:
    kind: replay
    replay: {conversations: 32}
  model:
    # A dry run. For your own server, write {name: MODEL, url: "http://vllm:8000/v1"}.
    scripted: {timeToFirstToken: 50ms, timePerOutputToken: 2ms}
  policies:
    - {kind: Fixed, slots: 1}
    - {kind: Fixed, slots: 2}
    - {kind: Fixed, slots: 4}
    - {kind: Fixed, slots: 8}
