/* Prints the 13-mer spectrum of the FASTA file on standard input. */
#include <ctype.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define K 13
#define KMERS (1u << 2 * K)

/* A count takes three bytes, in two tables: 192 MiB for all 13-mers, each counted up to 16 million. */
static uint16_t high[KMERS];
static uint8_t low[KMERS];

int main(void) {
    static const uint8_t codes[256] = {['A'] = 1, ['C'] = 2, ['G'] = 3, ['T'] = 4};
    uint32_t kmer = 0, run = 0, most = 0;
    for (int c; (c = getchar_unlocked()) != EOF;) {
        if (c == '\n')
            continue;
        if (c == '>')
            while (c != '\n' && c != EOF)
                c = getchar_unlocked();
        int code = codes[toupper(c) & 255];
        run = code ? run + 1 : 0;
        kmer = (kmer << 2 | ((code - 1) & 3)) % KMERS;
        if (run >= K)
            high[kmer] += ++low[kmer] == 0;
    }
    uint32_t *spectrum = calloc(1 << 24, sizeof *spectrum);
    if (!spectrum)
        return 1;
    for (kmer = 0; kmer < KMERS; kmer++) {
        uint32_t count = high[kmer] << 8 | low[kmer];
        spectrum[count]++;
        most = count > most ? count : most;
    }
    for (uint32_t count = 1; count <= most; count++)
        if (spectrum[count])
            printf("%u %u\n", count, spectrum[count]);
    return 0;
}
