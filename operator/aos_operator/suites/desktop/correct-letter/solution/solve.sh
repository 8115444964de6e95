#!/bin/sh
set -eu
cua() { /aos/bin/cua --pixels --settle "$@"; }
# Selects the word that starts at a line and a column, both counted from 0.
select_word() {
    cua click "{\"coordinate\": [$((644 + 8 * $2)), $((81 + 17 * $1))]}"
    cua key '{"keys": ["ctrl", "shift", "right"]}'
}

select_word 0 8
cua type '{"text": "Marlow"}'
select_word 2 34
cua type '{"text": "36"}'
select_word 3 3
cua key '{"keys": ["delete"]}'
select_word 4 43
cua type '{"text": "April"}'
select_word 5 33
cua type '{"text": "stables"}'
cua key '{"keys": ["ctrl", "s"]}'
