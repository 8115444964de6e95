#!/bin/sh
set -eu
task=/workspace/label-regions
sed -i -e 's/uint16_t label_t/uint32_t label_t/' -e 's/"P5 %d %d %d\\n"/"P5 %d %d %d%*c"/' \
    -e "/^static void fill/r $(dirname "$0")/fill.c" -e '/^static void fill/,/^}/d' $task/regions.c
make -C $task
