#!/bin/sh
# Usage: release.sh SOURCE OUTPUT
set -eu
name="release-$(cat "$1/VERSION")"
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

cp -a "$1" "$stage/$name"
tar -C "$stage" -cf "$stage/$name.tar" "$name"
gzip -c "$stage/$name.tar" > "$2"
