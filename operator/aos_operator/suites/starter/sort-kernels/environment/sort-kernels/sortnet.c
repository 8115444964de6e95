#include "sortnet.h"

#include <string.h>

#define KERNEL(n) void sortnet_kernel_##n(int32_t *values);
#include "sizes.h"
#undef KERNEL

const struct kernel {
    size_t size;
    void (*sort)(int32_t *values);
} sortnet_kernels[] = {
#define KERNEL(n) {n, sortnet_kernel_##n},
#include "sizes.h"
};

size_t sortnet_limit(void) {
    return sortnet_kernels[sizeof sortnet_kernels / sizeof *sortnet_kernels - 1].size;
}

int sortnet_sort(int32_t *values, size_t count) {
    if (count > sortnet_limit())
        return -1;
    const struct kernel *kernel = sortnet_kernels;
    while (kernel->size < count)
        kernel++;
    int32_t padded[kernel->size];
    for (size_t i = 0; i < kernel->size; i++)
        padded[i] = i < count ? values[i] : INT32_MAX;
    kernel->sort(padded);
    memcpy(values, padded, count * sizeof *values);
    return 0;
}
