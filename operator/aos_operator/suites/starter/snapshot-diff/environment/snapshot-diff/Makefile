after.csv: generate.c
	gcc -O1 -o generate generate.c
	./generate
