#!/bin/sh
set -eu
cp "$(dirname "$0")/release.sh" /workspace/reproducible-release/
cd /workspace/reproducible-release
sh release.sh "$PWD/example" "$PWD/example.tar.gz"
