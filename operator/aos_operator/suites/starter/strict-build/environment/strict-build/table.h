struct entry {
    char *word;
    unsigned long count;
};

struct entry *entries;
unsigned long used, total;

void record();
void rank();
