"""Checks that the folder holds the files asked for, at any depth, and no others."""

import hashlib
import json
import sys
from pathlib import Path

expected = json.loads(Path(__file__).with_name("expected.json").read_text())
files = (it for it in Path("restored").rglob("*") if it.is_file())
found = {(it.name, hashlib.sha256(it.read_bytes()).hexdigest()) for it in files}
if wrong := sorted({name for name, _ in found ^ expected.items()}):
    sys.exit(f"failed: missing, changed or not asked for: {', '.join(wrong)}")
