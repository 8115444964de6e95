#!/bin/sh
mkdir -p /logs/verifier
echo 0 > /logs/verifier/reward.txt
fail() { echo "failed: $1"; exit; }
export LC_ALL=C
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch" || exit

for file in main.c table.c table.h; do
    timeout 10 head -c 1M "/workspace/strict-build/$file" > $file || fail "$file cannot be read"
done
grep -Eq '^\s*#\s*pragma|_Pragma\s*\(|__attribute(__)?\s*\(|__extension__' main.c table.c table.h &&
    fail "the sources use a pragma or an attribute"
timeout -s KILL 60 gcc -std=c17 -pedantic -Wall -Wextra -Wstrict-prototypes -Wold-style-definition -Werror \
    -o tally main.c table.c 2> /dev/null || fail "the strict build does not succeed"

: > empty
printf 'The cat, the DOG; the dog\047s bone2bone \303\251 zebra' > prose
{ seq 3 7 4000 | tr 0-9 a-j; seq 5 11 4000 | tr 0-9 A-J; printf '%05000d\n' 0 | tr 0 q; } > many
for input in empty prose many; do
    grep -o '[A-Za-z]\+' $input | tr A-Z a-z > words
    for minimum in "" 2; do
        expected=$(sort words | uniq -c | sort -k1,1nr -k2 | mawk -v least="${minimum:-1}" \
            '{ total += $1 } $1 >= least { print $1, $2 } END { print total + 0, "total" }')
        (ulimit -f 2048; ulimit -v 100000; timeout -s KILL 20 ./tally $minimum < $input > output 2> /dev/null) &&
            [ "$(cat output)" = "$expected" ] || fail "it builds, but 'tally $minimum' is wrong on input '$input'"
    done
done
echo 1 > /logs/verifier/reward.txt
echo "passed: the strict build and all word counts"
