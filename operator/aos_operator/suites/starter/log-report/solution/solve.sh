#!/bin/sh
set -eu
task=/workspace/log-report
python3 $task/generate.py
gzip -dcf $task/logs/* | python3 "$(dirname "$0")/report.py" > $task/report.json
