"""Prints "sorted" if the library sorts arrays of every length that it should take."""

import ctypes
import random

library = ctypes.CDLL("/workspace/sort-kernels/build/libsortnet.so.1")
library.sortnet_limit.restype = ctypes.c_size_t
library.sortnet_sort.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
rng = random.Random(5)
assert library.sortnet_limit() == 64
assert library.sortnet_sort((ctypes.c_int32 * 65)(), 65) == -1
for count in list(range(65)) * 3:
    values = [rng.randrange(-(2**31), 2**31) for _ in range(count)]
    array = (ctypes.c_int32 * count)(*values)
    assert library.sortnet_sort(array, count) == 0
    assert list(array) == sorted(values)
print("sorted")
