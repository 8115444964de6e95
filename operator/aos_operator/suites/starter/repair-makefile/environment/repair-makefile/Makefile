CC = gcc
CFLAGS = -O1 -Wall
PREFIX = /usr/local

all: build/version.h build/stats

build/stats: build/main.o
	$(CC) -o $@ $<

build/%.o: src/%.c
	$(CC) $(CFLAGS) -c -o $@ $<

build/version.h:
	mkdir -p build
	echo "#define VERSION \"$$(cat VERSION)\"" > $@

install: all
	cp build/stats $(DESTDIR)/bin

clean:
	rm -f *.o stats
