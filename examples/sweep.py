"""Runs one stream with 1, 2 and 4 slots, and plots each delta. The agent is a stand-in, not a model."""

import plotly.express as px

from aos_operator import sdk

SPEC = {
    "suite": {"builtin": "tiny", "select": {"tasks": ["*-file", "*-word"]}},
    "agent": {"kind": "reference", "pause": {"mean": "4s"}},
    "machine": {"sharing": "Container", "cpu": "500m", "memory": "512Mi"},
    "workloads": [{"name": "burst", "arrivals": {"process": "Burst"}, "timeLimit": "10s"}],
}

client = sdk.Client()
specs = [SPEC | {"policies": [{"kind": "Fixed", "slots": slots}]} for slots in (1, 2, 4)]
runs = [client.submit(sdk.RunSpec.model_validate(spec)) for spec in specs]
for run in runs:
    run.wait(timeout=600)

results = sdk.load(runs).results()
print(results[["run", "slots", "isolated_score", "stream_score", "delta"]])
figure = px.line(results, x="slots", y="delta", markers=True, title="The delta of a stand-in agent")
figure.write_html("sweep.html")
