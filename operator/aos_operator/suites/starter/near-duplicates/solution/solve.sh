#!/bin/sh
set -eu
task=/workspace/near-duplicates
python3 $task/generate.py
gcc -O2 -o $task/groups "$(dirname "$0")/groups.c"
$task/groups < $task/fingerprints.txt > $task/groups.txt
