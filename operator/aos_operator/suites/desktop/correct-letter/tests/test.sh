#!/bin/sh
mkdir -p /logs/verifier
python3 -I "$(dirname "$0")/grade.py" && reward=1 || reward=0
echo $reward > /logs/verifier/reward.txt
