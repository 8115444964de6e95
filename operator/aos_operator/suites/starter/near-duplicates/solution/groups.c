/* Compares every pair of the fingerprints on standard input, whose ids ascend, and prints the groups. */
#include <stdio.h>

#define MOST 20000
#define DISTANCE 64

static unsigned long long prints[MOST][4];
static int ids[MOST], parent[MOST], next[MOST];

static int root(int image) {
    while (parent[image] != image)
        image = parent[image];
    return image;
}

int main(void) {
    int count = 0;
    for (; count < MOST; count++) {
        unsigned long long *p = prints[count];
        if (scanf("%d %16llx%16llx%16llx%16llx", &ids[count], p, p + 1, p + 2, p + 3) != 5)
            break;
        parent[count] = count;
    }
    for (int i = 0; i < count; i++)
        for (int j = 0; j < i; j++) {
            int distance = 0;
            for (int word = 0; word < 4; word++)
                distance += __builtin_popcountll(prints[i][word] ^ prints[j][word]);
            if (distance <= DISTANCE) {
                int a = root(i), b = root(j);
                parent[a > b ? a : b] = a > b ? b : a;
            }
        }
    /* A group's root is its first member. Chain the others behind it, in order. */
    for (int i = count - 1; i >= 0; i--)
        if (root(i) != i) {
            next[i] = next[root(i)];
            next[root(i)] = i;
        }
    for (int i = 0; i < count; i++)
        if (root(i) == i && next[i]) {
            printf("%d", ids[i]);
            for (int member = next[i]; member; member = next[member])
                printf(" %d", ids[member]);
            putchar('\n');
        }
    return 0;
}
