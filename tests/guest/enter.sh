#!/bin/sh
# enter.sh ROOT [OUTER INNER]... -- COMMAND...
# Makes ROOT the root of this mount namespace, which must be a new one, and runs the command there.
set -eu
root=$1
shift
mount --make-rprivate /
mount --bind "$root" "$root"
mount -t proc proc "$root/proc"
mount -t tmpfs -o mode=755 tmpfs "$root/run"
mount --rbind /dev "$root/dev"
mount -t tmpfs -o size=100% tmpfs "$root/dev/shm"
while [ "$1" != -- ]; do
    if [ -d "$1" ]; then mkdir -p "$root$2"; else touch "$root$2"; fi
    mount --rbind "$1" "$root$2"
    shift 2
done
shift
# Unlike chroot, this leaves no path to the host's files, and lets containers start inside.
cd "$root"
pivot_root . mnt
umount --lazy /mnt
exec "$@"
