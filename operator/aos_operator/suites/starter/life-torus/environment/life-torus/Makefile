.DELETE_ON_ERROR:

final.txt: life start.txt
	./life 1001 < start.txt > $@

life: life.c
	gcc -O2 -Wall -o $@ $<

start.txt: generate.py
	python3 $< > $@
