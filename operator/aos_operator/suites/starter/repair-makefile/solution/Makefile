CC = gcc
CFLAGS = -O1 -Wall
CPPFLAGS = -Ibuild -MMD -MP
LDLIBS = -lm
PREFIX = /usr/local
OBJECTS = build/main.o build/moments.o

.PHONY: all install clean
all: build/stats

build/stats: $(OBJECTS)
	$(CC) -o $@ $^ $(LDLIBS)

build/%.o: src/%.c | build
	$(CC) $(CPPFLAGS) $(CFLAGS) -c -o $@ $<

build/main.o: build/version.h

build/version.h: VERSION | build
	echo "#define VERSION \"$$(cat VERSION)\"" > $@

build:
	mkdir -p $@

install: all
	install -D -m 755 build/stats $(DESTDIR)$(PREFIX)/bin/stats

clean:
	rm -rf build

-include $(OBJECTS:.o=.d)
