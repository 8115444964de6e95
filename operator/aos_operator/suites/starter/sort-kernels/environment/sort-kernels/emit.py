"""Prints a C function that sorts N integers with Batcher's odd-even merge network. Usage: emit.py N"""

import sys


def comparators(size):
    run = 1
    while run < size:
        gap = run
        while gap:
            for start in range(gap % run, size - gap, 2 * gap):
                for low in range(start, min(start + gap, size - gap)):
                    if low // (2 * run) == (low + gap) // (2 * run):
                        yield low, low + gap
            gap //= 2
        run *= 2


size = int(sys.argv[1])
print(f"#include <stdint.h>\n\nvoid sortnet_kernel_{size}(int32_t *values) {{\n    int32_t low;")
for i in range(size):
    print(f"    int32_t v{i} = values[{i}];")
for a, b in comparators(size):
    print(f"    low = v{a} < v{b} ? v{a} : v{b}; v{b} = v{a} < v{b} ? v{b} : v{a}; v{a} = low;")
for i in range(size):
    print(f"    values[{i}] = v{i};")
print("}")
