#include <stdio.h>
#include <string.h>

#include "format.h"
#include "moments.h"
#include "version.h"

int main(int argc, char **argv) {
    if (argc > 1 && strcmp(argv[1], "--version") == 0) {
        puts(VERSION);
        return 0;
    }
    struct moments m = {0};
    for (double value; scanf("%lf", &value) == 1;)
        moments_add(&m, value);
    printf("%.*f %.*f\n", DIGITS, m.mean, DIGITS, moments_deviation(&m));
    return 0;
}
