#!/bin/sh
mkdir -p /logs/verifier
# mawk evens out spacing and drops blank lines.
digest=$(timeout 10 head -c 1M /workspace/kmer-spectrum/spectrum.txt 2> /dev/null | mawk 'NF { $1 = $1; print }' | sha256sum)
if [ "$digest" = "a7f03de3a6ab7df3e2311735b8d0c5794825c3de9c74d10da2f4016724cfc185  -" ]; then
    echo 1 > /logs/verifier/reward.txt
    echo "passed: spectrum.txt is right"
else
    echo 0 > /logs/verifier/reward.txt
    echo "failed: spectrum.txt is missing or wrong"
fi
