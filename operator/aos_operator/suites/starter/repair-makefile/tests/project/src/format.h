#ifndef FORMAT_H
#define FORMAT_H

#define DIGITS 3

#endif
