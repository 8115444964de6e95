#!/bin/sh
set -eu
cd /workspace/life-torus
sed -i -e 's/(y - 1) % height/(y + height - 1) % height/' -e 's/x + 1 < height/x + 1 < width/' \
    -e 's/putchar(first\[/putchar(now[/' life.c
make
