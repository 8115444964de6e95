#!/bin/sh
set -eu
cp "$(dirname "$0")/Makefile" /workspace/sort-kernels/
make -C /workspace/sort-kernels
