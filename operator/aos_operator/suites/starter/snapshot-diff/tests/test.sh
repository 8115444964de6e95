#!/bin/sh
mkdir -p /logs/verifier
count=0 passed= failed=
check() {
    # grep supplies a missing last newline and drops blank lines.
    digest=$(timeout 10 head -c 1M "/workspace/snapshot-diff/$1.txt" 2> /dev/null | grep -a . | sha256sum)
    if [ "$digest" = "$2  -" ]; then count=$((count + 1)) passed="$passed $1"; else failed="$failed $1"; fi
}
check added a3545a3096e3d096d4597778a474d88ff1e3e539c9a09cf4f80f77efb48801aa
check removed 20e8aac893d805985be782c2c2ddadb8c3d2ac082f393ef1c1898d64079252cc
check changed da21c317d966eaa8850d96f3862414f86ad085d25d5aa578cc6d2daef15076f0
mawk "BEGIN { print $count / 3 }" > /logs/verifier/reward.txt
echo "passed:${passed:- none}; failed:${failed:- none}"
