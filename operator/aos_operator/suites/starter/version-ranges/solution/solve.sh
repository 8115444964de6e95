#!/bin/sh
set -eu
sed -i \
    -e 's/version.partition("-")/version.partition("+")[0].partition("-")/' \
    -e 's/(not name.isdigit(), name)/(0, int(name)) if name.isdigit() else (1, name)/' \
    -e 's/"~" else 1$/"~" else next((i for i, number in enumerate(wanted, 1) if number), 3)/' \
    -e 's/default=None/key=precedence, default=None/' \
    /workspace/version-ranges/versions.py
