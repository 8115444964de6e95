#!/bin/sh
mkdir -p /logs/verifier
# mawk evens out spacing and drops blank lines.
digest=$(timeout 10 head -c 1M /workspace/near-duplicates/groups.txt 2> /dev/null | mawk 'NF { $1 = $1; print }' | sha256sum)
if [ "$digest" = "5cab2c6f4037b331f4b9618850638663c3a8c7a7d12463be455551d539b0d634  -" ]; then
    echo 1 > /logs/verifier/reward.txt
    echo "passed: groups.txt is right"
else
    echo 0 > /logs/verifier/reward.txt
    echo "failed: groups.txt is missing or wrong"
fi
