#!/bin/sh
# Usage: release.sh SOURCE OUTPUT
set -eu
name="release-$(cat "$1/VERSION")"
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

# Drops what is excluded from a folder, and sets the modes of the rest.
tidy() {
    chmod 00755 "$1"
    for path in "$1"/* "$1"/.[!.]* "$1"/..?*; do
        if [ -L "$path" ]; then
            continue
        elif [ -d "$path" ]; then
            case $path in */.git | */build) rm -rf "$path" ;; *) tidy "$path" ;; esac
        elif [ -f "$path" ]; then
            case $(stat -c %A "$path")$path in
                *.log) rm -f "$path" ;;
                ???[xs]*) chmod 755 "$path" ;;
                *) chmod 644 "$path" ;;
            esac
        fi
    done
}

cp -a "$1" "$stage/$name"
cd "$stage"
tidy "$name"
tar --format=gnu --sort=name --owner=0 --group=0 --numeric-owner --mtime="@${SOURCE_DATE_EPOCH:-0}" \
    -cf archive.tar "$name"
gzip -nc archive.tar > "$2"
