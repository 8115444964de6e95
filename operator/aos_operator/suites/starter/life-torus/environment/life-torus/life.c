/* Conway's Game of Life on a torus. Usage: life GENERATIONS < grid */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LONGEST 4000

static size_t width, height;

static void step(const char *now, char *next) {
    for (size_t y = 0; y < height; y++) {
        const char *above = now + (y - 1) % height * width;
        const char *row = now + y * width;
        const char *below = now + (y + 1) % height * width;
        for (size_t x = 0; x < width; x++) {
            size_t left = x ? x - 1 : width - 1;
            size_t right = x + 1 < height ? x + 1 : 0;
            int around = above[left] + above[x] + above[right] + row[left] + row[right] +
                         below[left] + below[x] + below[right];
            next[y * width + x] = (around | row[x]) == 3;
        }
    }
}

int main(int argc, char **argv) {
    static char first[LONGEST * LONGEST], second[LONGEST * LONGEST], line[LONGEST + 2];
    if (argc != 2) {
        fputs("usage: life GENERATIONS < grid\n", stderr);
        return 2;
    }
    for (; height < LONGEST && fgets(line, sizeof line, stdin); height++) {
        width = strspn(line, "#.");
        for (size_t x = 0; x < width; x++)
            first[height * width + x] = line[x] == '#';
    }
    char *now = first, *next = second;
    for (int remaining = atoi(argv[1]); remaining > 0; remaining--) {
        step(now, next);
        char *spare = now;
        now = next;
        next = spare;
    }
    for (size_t y = 0; y < height; y++) {
        for (size_t x = 0; x < width; x++)
            putchar(first[y * width + x] ? '#' : '.');
        putchar('\n');
    }
    return 0;
}
