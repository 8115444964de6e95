static uint32_t *stack;
static size_t stacked;

static void visit(size_t at, unsigned char value, label_t label) {
    if (!labels[at] && pixels[at] == value) {
        labels[at] = label;
        stack[stacked++] = at;
    }
}

/* A pixel is labelled as it is stacked, so the stack never holds more entries than the map has pixels. */
static void fill(int x, int y, unsigned char value, label_t label) {
    if (!stack)
        stack = allocate((size_t)width * height, sizeof *stack);
    visit((size_t)y * width + x, value, label);
    while (stacked) {
        uint32_t at = stack[--stacked];
        x = at % width;
        y = at / width;
        if (y > 0)
            visit(at - width, value, label);
        if (y + 1 < height)
            visit(at + width, value, label);
        if (x > 0)
            visit(at - 1, value, label);
        if (x + 1 < width)
            visit(at + 1, value, label);
    }
}
