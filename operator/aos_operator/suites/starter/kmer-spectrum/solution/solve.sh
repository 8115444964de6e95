#!/bin/sh
set -eu
task=/workspace/kmer-spectrum
python3 $task/generate.py
gcc -O2 -o $task/spectrum "$(dirname "$0")/spectrum.c"
$task/spectrum < $task/genome.fa > $task/spectrum.txt
