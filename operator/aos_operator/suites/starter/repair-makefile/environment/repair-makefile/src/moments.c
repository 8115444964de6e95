#include "moments.h"

#include <math.h>

void moments_add(struct moments *m, double value) {
    double step = value - m->mean;
    m->count += 1;
    m->mean += step / m->count;
    m->squares += step * (value - m->mean);
}

double moments_deviation(const struct moments *m) {
    return m->count > 0 ? sqrt(m->squares / m->count) : 0;
}
