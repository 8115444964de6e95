#!/bin/sh
set -eu
cp "$(dirname "$0")/Makefile" /workspace/repair-makefile/
make -C /workspace/repair-makefile
