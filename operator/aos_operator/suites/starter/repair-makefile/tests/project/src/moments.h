#ifndef MOMENTS_H
#define MOMENTS_H

struct moments {
    double count, mean, squares;
};

void moments_add(struct moments *m, double value);
double moments_deviation(const struct moments *m);

#endif
