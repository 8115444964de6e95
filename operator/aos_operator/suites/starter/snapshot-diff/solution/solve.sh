#!/bin/sh
set -eu
make -C /workspace/snapshot-diff
python3 "$(dirname "$0")/compare.py"
