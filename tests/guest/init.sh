#!/bin/sh
# The guest's first process. Its root is the host's folder, read-only. This puts the guest's disk over that,
# and starts systemd, which runs session.sh and then powers off.
set -eu
export PATH=/usr/sbin:/usr/bin
mount -t tmpfs tmpfs /tmp
mkdir /tmp/disk /tmp/root
mount -o nobarrier /dev/ubda /tmp/disk
cd /tmp/disk
# Only the imported images are kept from one boot to the next.
mkdir -p home
find . home -mindepth 1 -maxdepth 1 ! -name home ! -name containerd -exec rm -rf {} +
mkdir upper work tmp
chmod 1777 tmp
mount -t overlay -o lowerdir=/,upperdir=upper,workdir=work overlay /tmp/root
cd /tmp/root
mkdir data
mount --bind /tmp/disk data
mount --bind /tmp/disk/tmp tmp
mount -t hostfs -o /session hostfs session
cat >etc/systemd/system/tests.service <<UNIT
[Unit]
SuccessAction=poweroff-force
FailureAction=poweroff-force
[Service]
ExecStart=sh /src/tests/guest/session.sh
StandardOutput=file:/dev/console
TasksMax=infinity
UNIT
pivot_root . mnt
exec /lib/systemd/systemd --unit=tests.service --show-status=no
