#!/bin/sh
set -eu
cua() { /aos/bin/cua --pixels --settle "$@"; }
click() { for place; do cua click "{\"coordinate\": [$place]}"; done; }

click 930,199
cua key_down '{"keys": ["ctrl"]}'
click 930,277 930,329
cua key_up '{"keys": ["ctrl"]}'
cua key '{"keys": ["ctrl", "e"]}'
cua type '{"text": "/workspace/restored"}'
click 1000,592 # Password
cua type '{"text": "harbour-739"}'
click 1042,631 # Extract
