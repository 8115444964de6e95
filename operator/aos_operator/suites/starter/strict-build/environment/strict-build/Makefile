CFLAGS = -std=c17 -pedantic -Wall -Wextra -Wstrict-prototypes -Wold-style-definition -Werror

tally: main.c table.c table.h
	gcc $(CFLAGS) -o $@ main.c table.c
