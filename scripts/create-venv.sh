#!/bin/sh
# Creates .venv. Debian and Ubuntu ship Python without its venv module, so that is installed first.
set -eu
python=${PYTHON:-python3}

is_new_enough() {
    "$1" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null
}

apt_install() {
    sh "$(dirname "$0")/apt-install.sh" "" "$1"
}

# Ubuntu 22.04's python3 is 3.10, and it packages 3.11 under its own name.
if [ "$python" = python3 ] && ! is_new_enough python3; then
    for python in python3.13 python3.12 python3.11; do
        is_new_enough "$python" && break
    done
    is_new_enough "$python" || apt_install "$python-venv" || true
fi

if ! is_new_enough "$python"; then
    echo "aos-operator needs Python 3.11 or later. Name one: make PYTHON=python3.12" >&2
    exit 1
fi

if ! "$python" -c 'import ensurepip' 2>/dev/null; then
    apt_install "$("$python" -c 'import sys; print("python%d.%d-venv" % sys.version_info[:2])')"
fi

[ -x .venv/bin/pip ] || "$python" -m venv .venv
