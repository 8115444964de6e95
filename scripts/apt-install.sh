#!/bin/sh
# apt-install.sh "PROGRAM..." PACKAGE...
# Installs Debian's packages, unless one of the programs is on the PATH or this system has no apt.
set -eu
for name in $1; do
    command -v "$name" >/dev/null && exit 0
done
shift
command -v apt-get >/dev/null || exit 0
[ "$(id -u)" = 0 ] && as_root= || as_root=sudo
echo "Installing with apt: $*"
# One broken third-party source fails the update, though the install may well succeed.
$as_root apt-get update -qq || true
$as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq -y --no-install-recommends -o DPkg::Lock::Timeout=300 "$@" >/dev/null
