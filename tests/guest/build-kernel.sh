#!/bin/sh
# Builds user-mode Linux as /linux, inside the guest's root. Debian's own build has one CPU and no nftables
# for IPv4. Several CPUs need Linux 6.19, so the source is that of Debian 13's backports.
set -eu
options=$(dirname "$(readlink -f "$0")")/kernel.config
rm -rf /build
mkdir -p /build/lists/partial /build/linux
cd /build
keyring=/usr/share/keyrings/debian-archive-keyring.gpg
mirror=$(grep -m 1 -o '[a-z]*://[^ ]*' /etc/apt/sources.list)
echo "deb [signed-by=$keyring] $mirror trixie-backports main" >sources.list
apt="-o Dir::Etc::SourceList=/build/sources.list -o Dir::State::Lists=/build/lists"
apt-get $apt update --error-on=any
apt-get $apt download "$(apt-cache $apt depends linux-source | grep -m 1 -o 'linux-source-[0-9.]*')"
dpkg-deb --extract linux-source-*.deb package
tar --extract --directory=linux --strip-components=1 --file package/usr/src/linux-source-*.tar.xz
cd linux
make -s ARCH=um KCONFIG_ALLCONFIG="$options" allnoconfig
if grep '^CONFIG' "$options" | grep -vxFf .config; then
    echo "This version of Linux did not take the options above." >&2
    exit 1
fi
make -s ARCH=um -j"$(nproc)" linux
strip -o /linux linux
cp "$options" /linux.config
rm -rf /build
