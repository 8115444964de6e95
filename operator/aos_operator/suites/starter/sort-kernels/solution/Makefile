CC = gcc
CFLAGS = -O2 -frecord-gcc-switches -fPIC
SIZES := $(shell sed -n 's/^KERNEL(\([0-9]*\))/\1/p' sizes.h)
KERNELS := $(SIZES:%=build/kernel_%.o)

.DELETE_ON_ERROR:

build/libsortnet.so: build/libsortnet.so.1
	ln -sf $(<F) $@

build/libsortnet.so.1: build/sortnet.o $(KERNELS) build/exports.map
	$(CC) -shared -Wl,-soname,$(@F) -Wl,--version-script=build/exports.map -o $@ $(filter %.o,$^)

build/exports.map: | build
	echo '{ global: sortnet_limit; sortnet_sort; local: *; };' > $@

build/sortnet.o: sortnet.c sortnet.h sizes.h | build
	$(CC) $(CFLAGS) -c -o $@ $<

$(KERNELS): %.o: %.c
	$(CC) $(CFLAGS) -c -o $@ $<

$(KERNELS:.o=.c): build/kernel_%.c: emit.py | build
	python3 emit.py $* > $@

build:
	mkdir -p $@
