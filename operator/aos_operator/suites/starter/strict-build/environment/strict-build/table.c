#include "table.h"

static room;

void record(word)
char *word;
{
    int i;

    total++;
    for (i = 0; i < used; i++)
        if (!strcmp(entries[i].word, word)) {
            entries[i].count++;
            return;
        }
    if (used == room)
        entries = realloc(entries, (room = 2 * room + 8) * sizeof *entries);
    entries[used].word = strdup(word);
    entries[used++].count = 1;
}

static order(a, b)
struct entry *a, *b;
{
    if (a->count != b->count)
        return a->count < b->count ? 1 : -1;
    return strcmp(a->word, b->word);
}

void rank()
{
    qsort(entries, used, sizeof *entries, order);
}
