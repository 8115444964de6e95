#!/bin/sh
# Creates .venv. Debian and Ubuntu ship Python without its venv module, so that is installed first.
set -eu
python=${PYTHON:-python3}

if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
    echo "aos-operator needs Python 3.11 or later. Name one: make PYTHON=python3.12" >&2
    exit 1
fi

if ! "$python" -c 'import ensurepip' 2>/dev/null; then
    package=$("$python" -c 'import sys; print("python%d.%d-venv" % sys.version_info[:2])')
    sudo=
    [ "$(id -u)" = 0 ] || sudo=sudo
    echo "Installing $package"
    $sudo apt-get update -qq
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y "$package"
fi

[ -x .venv/bin/pip ] || "$python" -m venv .venv
