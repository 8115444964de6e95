.DELETE_ON_ERROR:

summary.txt: regions map.pgm
	./regions < map.pgm > $@

regions: regions.c
	gcc -O2 -Wall -o $@ $<

map.pgm: generate.py
	python3 $< > $@
