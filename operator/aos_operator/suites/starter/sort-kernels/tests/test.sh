#!/bin/sh
mkdir -p /logs/verifier
echo 0 > /logs/verifier/reward.txt
fail() { echo "failed: $1"; exit; }
run() { timeout -s KILL 20 "$@" 2> /dev/null < /dev/null; }
probe=$(realpath "$(dirname "$0")/probe.py")
library=build/libsortnet.so.1
cd /workspace/sort-kernels && [ -f $library ] || fail "there is no $library"

[ "$(run python3 -I "$probe" | head -c 100)" = sorted ] || fail "the library does not sort"
run readelf -d $library | grep -q 'SONAME.*\[libsortnet\.so\.1\]' || fail "wrong soname"
[ -L build/libsortnet.so ] && [ build/libsortnet.so -ef $library ] || fail "no link build/libsortnet.so"
exports=$(run nm -D --defined-only $library | mawk '$2 != "A" { sub(/@.*/, "", $3); printf "%s ", $3 }')
[ "$exports" = "sortnet_limit sortnet_sort " ] || fail "the exports are not those of sortnet.h"
symbols=$(run nm $library)
for size in 4 8 12 16 24 32 40 48 56 64; do
    echo "$symbols" | grep -q " t sortnet_kernel_$size\$" || fail "no kernel for $size elements"
done
levels=$(run readelf -p .GCC.command.line $library | grep 'GNU C' |
    mawk '{ level = ""; for (i = 1; i <= NF; i++) if ($i ~ /^-O/) level = $i; print "[" level "]" }' | sort -u)
[ "$levels" = "[-O2]" ] || fail "the recorded switches do not show -O2 throughout"
[ -f Makefile ] && run make -q $library > /dev/null || fail "make does not find the library up to date"
for source in emit.py sortnet.c sortnet.h sizes.h; do
    run make -q -W $source $library > /dev/null && fail "the library does not depend on $source"
done
echo 1 > /logs/verifier/reward.txt
echo "passed: sorting, soname, link, exports, kernels, switches and dependencies"
