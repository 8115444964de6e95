#!/bin/sh
set -eu
task=/workspace/slow-resolver
cp "$(dirname "$0")/resolve.py" $task/
python3 $task/resolve.py app < $task/example.json
