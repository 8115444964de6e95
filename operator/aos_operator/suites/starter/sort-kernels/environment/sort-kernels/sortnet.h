#ifndef SORTNET_H
#define SORTNET_H

#include <stddef.h>
#include <stdint.h>

/* The longest array that can be sorted. */
size_t sortnet_limit(void);

/* Sorts in place. Returns 0, or -1 if the array is too long. */
int sortnet_sort(int32_t *values, size_t count);

#endif
