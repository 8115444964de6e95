"""Checks that each scan is in its folder, unchanged, and that there is no other file."""

import hashlib
import json
import sys
from pathlib import Path

expected = json.loads(Path(__file__).with_name("expected.json").read_text())
files = (it for it in Path("invoices").rglob("*") if it.is_file())
found = {str(it.relative_to("invoices")): hashlib.sha256(it.read_bytes()).hexdigest() for it in files}
if wrong := sorted({name for name, _ in found.items() ^ expected.items()}):
    sys.exit(f"failed: missing, changed or out of place: {', '.join(wrong)}")
