#!/bin/bash
shopt -s globstar dotglob nullglob
mkdir -p /logs/verifier
echo 0 > /logs/verifier/reward.txt
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp -r "$(dirname "$0")/project" "$scratch/tree"
cd "$scratch/tree" || exit
timeout 10 head -c 1M /workspace/repair-makefile/Makefile > Makefile

run() { timeout -s KILL 20 "$@"; }
make_() { run make "$@" > /dev/null 2>&1 < /dev/null; }
stats() { echo 2 4 4 4 5 5 7 10 | run "$@" 2> /dev/null | head -c 100; }
# Dating every file back lets a rebuild be seen without waiting for the clock.
age() { touch -d @1000000000 -- **; }
rewritten() { for file; do [ -f "$file" ] && [ "$file" -nt src/main.c ] && printf '%s ' "$file"; done; }

build() { make_ && [ "$(stats build/stats)" = "5.125 2.260" ] && [ -f build/main.o ] && [ -f build/moments.o ]; }
incremental() {
    age && make_ && [ -z "$(rewritten build/**)" ] &&
        age && sed -i 's/DIGITS 3/DIGITS 1/' src/format.h && make_ &&
        [ "$(rewritten build/*.o)" = "build/main.o " ] && [ "$(stats build/stats)" = "5.1 2.3" ] &&
        age && touch src/moments.h && make_ && [ "$(rewritten build/*.o)" = "build/main.o build/moments.o " ]
}
version() {
    age && echo 7.0.3 > VERSION && make_ && [ "$(stats build/stats --version)" = 7.0.3 ] &&
        rm -r build && make_ build/main.o && [ -f build/main.o ]
}
install() {
    make_ install DESTDIR="$scratch/a" && make_ install DESTDIR="$scratch/b" PREFIX=/opt/stats &&
        [ -n "$(stats "$scratch/a/usr/local/bin/stats")" ] && [ -n "$(stats "$scratch/b/opt/stats/bin/stats")" ]
}
clean() {
    mkdir -p build && touch clean build/stats && kept=$(printf '%s\n' ** | grep -Ev '^build(/|$)') &&
        make_ clean && [ "$(printf '%s\n' **)" = "$kept" ]
}

build || { echo "failed: make does not build a working build/stats"; exit; }
count=1 passed=" build" failed=
for check in incremental install version clean; do
    if $check; then count=$((count + 1)) passed="$passed $check"; else failed="$failed $check"; fi
done
mawk "BEGIN { print $count / 5 }" > /logs/verifier/reward.txt
echo "passed:$passed; failed:${failed:- none}"
