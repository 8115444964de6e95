#!/bin/sh
set -eu
cua() { /aos/bin/cua --pixels --settle "$@"; }
click() { for place; do cua click "{\"coordinate\": [$place]}"; done; }
orange=38,184 green=38,200 blue=38,216

click 502,63 # Flood Fill
click $blue 660,330 920,330 600,530
click $orange 480,330 880,530
click $green 440,530
cua key '{"keys": ["ctrl", "s"]}'
