"""Prints the report on the log lines that arrive on standard input."""

import json
import math
import sys
from collections import Counter, defaultdict
from datetime import UTC, datetime

requests = {fields[0]: fields[1:] for fields in map(str.split, sys.stdin) if len(fields) == 7}
statuses, paths, days, durations = Counter(), Counter(), Counter(), defaultdict(list)
for time, method, target, status, sent, milliseconds in requests.values():
    statuses[status] += 1
    paths[target.partition("?")[0]] += 1
    days[datetime.fromisoformat(time).astimezone(UTC).date().isoformat()] += 0 if sent == "-" else int(sent)
    durations[method].append(int(milliseconds))

report = {
    "by_status": statuses,
    "top_paths": sorted(paths, key=lambda path: (-paths[path], path))[:5],
    "bytes_by_day": days,
    "p95_ms": {method: sorted(ms)[math.ceil(95 * len(ms) / 100) - 1] for method, ms in durations.items()},
}
print(json.dumps(report, indent=2, sort_keys=True))
