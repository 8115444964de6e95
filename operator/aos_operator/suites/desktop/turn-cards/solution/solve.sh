#!/bin/sh
set -eu
cua() { /aos/bin/cua --pixels --settle "$@"; }
press() { for key; do cua key "{\"keys\": [\"$key\"]}"; done; }
save() {
    press s
    cua key '{"keys": ["alt", "y"]}'
}

press r
save
press right right r r
save
press right h
save
press right l
save
