#!/bin/sh
set -eu
cua() { /aos/bin/cua --pixels --settle "$@"; }

cua click '{"coordinate": [420, 241]}' # D2
cua type '{"text": "36\n60\n24\n0\n13\n9\n75\n\n"}'
cua type '{"text": "=SUMPRODUCT(B2:B8,D2:D8)\n"}'
cua key '{"keys": ["ctrl", "s"]}'
