/* Writes before.csv and after.csv, the same on every run. */
#include <stdint.h>
#include <stdio.h>

#define OBJECTS 320000

static unsigned mix(uint64_t number, uint64_t salt) {
    uint64_t x = (number * 4 + salt + 1) * 0x9e3779b97f4a7c15;
    x = (x ^ x >> 31) * 0xd6e8feb86659fd93;
    return (x ^ x >> 29) * 0xd6e8feb86659fd93 >> 32;
}

int main(void) {
    static const char *const folders[] = {"media", "logs", "Backups", "cache"};
    FILE *before = fopen("before.csv", "w"), *after = fopen("after.csv", "w");
    if (!before || !after)
        return 1;
    fputs("key,size,checksum\n", before);
    fputs("checksum,key,size\n", after);
    for (uint64_t row = 0; row < OBJECTS; row++) {
        unsigned n = row * 104729 % OBJECTS;
        if (mix(n, 0) % 400 != 0)
            fprintf(before, "%s/%u,%u,%08x\n", folders[n % 4], n, mix(n, 1) % 900000, mix(n, 2));
        n = row * 350377 % OBJECTS;
        unsigned fate = mix(n, 0) % 400;
        if (fate != 1)
            fprintf(after, "%08X,%s/%u,%u\n", mix(n, fate == 2 ? 3 : 2), folders[n % 4], n,
                    mix(n, 1) % 900000 + (fate == 3));
    }
    return fclose(before) || fclose(after);
}
