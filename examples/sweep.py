"""Runs one stream with 1, 2 and 4 slots, and plots each delta. The agent is a stand-in, not a model."""

import plotly.express as px

from aos_operator import sdk

SPEC = {
    "suite": {"builtin": "tiny", "select": {"tasks": ["*-file", "*-word"]}},
    "agent": {"kind": "reference", "pause": {"mean": "4s"}},
    "machine": {"sharing": "Container", "cpu": "200m", "memory": "256Mi"},
    "workloads": [{"name": "burst", "arrivals": {"process": "Burst"}, "timeLimit": "10s"}],
}

client = sdk.Client()
specs = [SPEC | {"policies": [{"kind": "Fixed", "slots": slots}]} for slots in (1, 2, 4)]
runs = [client.submit(sdk.RunSpec.model_validate(spec)) for spec in specs]
for run in runs:
    run.wait(timeout=600)

results = sdk.load(runs).results()
print(results[["run", "slots", "isolated_score", "stream_score", "delta"]])
px.line(results, x="slots", y="delta", markers=True, title="A stand-in agent's delta").write_html(
    "sweep.html"
)
