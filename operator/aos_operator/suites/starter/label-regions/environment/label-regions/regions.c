/* Counts the regions of each value in a map. Usage: regions < map.pgm */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

typedef uint16_t label_t;

static int width, height;
static unsigned char *pixels;
static label_t *labels;

static void *allocate(size_t count, size_t size) {
    void *memory = calloc(count, size);
    if (!memory) {
        fputs("out of memory\n", stderr);
        exit(1);
    }
    return memory;
}

static void fill(int x, int y, unsigned char value, label_t label) {
    if (x < 0 || x >= width || y < 0 || y >= height)
        return;
    size_t at = (size_t)y * width + x;
    if (labels[at] || pixels[at] != value)
        return;
    labels[at] = label;
    fill(x + 1, y, value, label);
    fill(x - 1, y, value, label);
    fill(x, y + 1, value, label);
    fill(x, y - 1, value, label);
}

int main(void) {
    int depth;
    if (scanf("P5 %d %d %d\n", &width, &height, &depth) != 3 || width < 1 || height < 1 || depth != 255) {
        fputs("not a binary PGM image\n", stderr);
        return 1;
    }
    size_t size = (size_t)width * height, found = 0, regions[256] = {0}, largest[256] = {0};
    pixels = allocate(size, 1);
    labels = allocate(size, sizeof *labels);
    if (fread(pixels, 1, size, stdin) != size) {
        fputs("the image is cut short\n", stderr);
        return 1;
    }
    for (size_t at = 0; at < size; at++)
        if (!labels[at]) {
            regions[pixels[at]]++;
            fill(at % width, at / width, pixels[at], ++found);
        }
    size_t *areas = allocate(found + 1, sizeof *areas);
    for (size_t at = 0; at < size; at++)
        if (++areas[labels[at]] > largest[pixels[at]])
            largest[pixels[at]] = areas[labels[at]];
    for (int value = 0; value < 256; value++)
        if (regions[value])
            printf("%d %zu %zu\n", value, regions[value], largest[value]);
    return 0;
}
