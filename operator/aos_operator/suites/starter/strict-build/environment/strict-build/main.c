#include <stdio.h>

#include "table.h"

main(argc, argv)
char **argv;
{
    char *word = 0;
    int c, i, length = 0, lines;
    int minimum = argc > 1 ? atoi(argv[1]) : 1;

    do {
        if (isalpha(c = getchar())) {
            word = realloc(word, length + 2);
            word[length++] = tolower(c);
        } else if (length) {
            word[length] = 0;
            record(word);
            length = 0;
        }
    } while (c != EOF);
    rank();
    for (i = 0; i < used && entries[i].count >= minimum; i++)
        printf("%d %s\n", entries[i].count, entries[i].word);
    printf("%d total\n", total);
}
