"""Compares the report with the expected one, key by key."""

import json
from pathlib import Path

expected = json.loads(Path(__file__).with_name("expected.json").read_text())
path = Path("/workspace/log-report/report.json")
try:
    report = json.loads(path.read_text()) if path.is_file() and path.stat().st_size < 100_000 else None
except ValueError:
    report = None
if not isinstance(report, dict):
    print("failed: report.json is missing or is not a JSON object")
    raise SystemExit

checks = {key: report.get(key) == value for key, value in expected.items()}
Path("/logs/verifier/reward.txt").write_text(f"{sum(checks.values()) / len(checks):.4g}\n")
print(", ".join(f"{name} {'passed' if ok else 'failed'}" for name, ok in checks.items()))
