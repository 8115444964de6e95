#!/bin/sh
set -eu
cd /workspace/strict-build
sed -i -e 's/^struct entry \*entries;/extern &/' -e 's/^unsigned long used/extern &/' \
    -e 's/record()/record(const char *word)/' -e 's/rank()/rank(void)/' table.h
sed -i -e '1i #define _POSIX_C_SOURCE 200809L\n#include <stdlib.h>\n#include <string.h>\n' \
    -e 's/^static room;/struct entry *entries;\nunsigned long used, total;\nstatic unsigned long room;/' \
    -e 's/^void record(word)/void record(const char *word)/' -e '/^char \*word;/d' \
    -e 's/int i;/unsigned long i;/' -e 's/rank()/rank(void)/' \
    -e 's/^static order(a, b)/static int order(const void *left, const void *right)/' \
    -e '/^struct entry \*a, \*b;/d' \
    -e '/if (a->count != b->count)/i \    const struct entry *a = left, *b = right;\n' table.c
sed -i -e '1c #include <ctype.h>\n#include <stdio.h>\n#include <stdlib.h>' \
    -e 's/^main(argc, argv)/int main(int argc, char **argv)/' -e '/^char \*\*argv;/d' \
    -e 's/int c, i, length = 0, lines;/int c;\n    size_t i, length = 0;/' \
    -e 's/int minimum/unsigned long minimum/' -e 's/%d/%lu/' main.c
make
