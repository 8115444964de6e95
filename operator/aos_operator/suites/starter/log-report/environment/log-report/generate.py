"""Writes the logs, the same on every run, to logs/ beside this file."""

import gzip
import random
from datetime import datetime, timedelta, timezone
from pathlib import Path

PATHS = [
    f"/{area}/{page}" for area in ("api", "shop", "help") for page in ("items", "search", "cart", "status")
]
STATUSES = [200] * 12 + [201, 301, 304, 304, 404, 404, 500]
ZONES = [timezone(timedelta(minutes=minutes)) for minutes in (0, -300, 330, 540)]

rng = random.Random(11)
rng.shuffle(PATHS)
lines = []
for number in range(4000):
    time = datetime.fromtimestamp(1709078400 + 80 * number + rng.randrange(80), rng.choice(ZONES))
    method = rng.choice(["GET", "GET", "GET", "POST", "DELETE"])
    target = PATHS[int(rng.random() ** 1.5 * len(PATHS))]
    if target.startswith("/api") and rng.random() < 0.8:
        target += f"?page={rng.randrange(40)}"
    status = rng.choice(STATUSES)
    sent = "-" if status == 304 else rng.randrange(200, 90000)
    fields = [
        f"r{number:05}",
        time.isoformat(),
        method,
        target,
        status,
        sent,
        int(3 / (rng.random() ** 2 + 0.001)),
    ]
    if rng.random() < 0.02:
        del fields[rng.randrange(1, 7) :]
    lines.append(" ".join(map(str, fields)) + "\n")

logs = Path(__file__).parent / "logs"
logs.mkdir(exist_ok=True)
for index, name in enumerate(["access.log.3.gz", "access.log.2.gz", "access.log.1", "access.log"]):
    text = "".join(lines[1000 * index : 1000 * index + 1060]).encode()
    (logs / name).write_bytes(gzip.compress(text, mtime=0) if name.endswith(".gz") else text)
