#!/bin/sh
mkdir -p /logs/verifier
echo 0 > /logs/verifier/reward.txt
python3 -I "$(dirname "$0")/grade.py" || echo "failed: the work could not be checked"
