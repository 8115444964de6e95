#!/bin/sh
set -eu
cua() { /aos/bin/cua --pixels --settle "$@"; }
click() { for place; do cua click "{\"coordinate\": [$place]}"; done; }
# Moves the icons at some places into a new folder.
move() {
    folder=$1
    shift
    click 900,600
    cua key_down '{"keys": ["ctrl"]}'
    click "$@"
    cua key_up '{"keys": ["ctrl"]}'
    cua key '{"keys": ["ctrl", "x"]}'
    cua key '{"keys": ["ctrl", "shift", "n"]}'
    cua type "{\"text\": \"$folder\\n\"}"
    cua key '{"keys": ["ctrl", "l"]}'
    cua type "{\"text\": \"/workspace/invoices/$folder\\n\"}"
    click 900,600
    cua key '{"keys": ["ctrl", "v"]}'
    cua key '{"keys": ["alt", "up"]}'
}

cua key '{"keys": ["ctrl", "3"]}' # Thumbnail View
move paid 362,150 778,150 1054,150 362,305
move void 640,150 1054,150
