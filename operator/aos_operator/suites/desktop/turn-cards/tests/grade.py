"""Compares each card's pixels with the upright card's, however its file encodes them."""

import hashlib
import json
import sys
from pathlib import Path

from PIL import Image

for name, digest in json.loads(Path(__file__).with_name("expected.json").read_text()).items():
    if hashlib.sha256(Image.open(Path("cards", name)).convert("RGB").tobytes()).hexdigest() != digest:
        sys.exit(f"failed: {name} is not upright, or was changed")
