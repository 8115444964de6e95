/* What the source files of `cua` offer each other. A function that returns false or NULL has called fail. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <xcb/xcb.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* main.c */
extern bool in_pixels;  /* coordinates are pixels, and not thousandths of the screen */
extern json_t *failure; /* the text of the latest one */
bool fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* rest.c */
void pause_for(double seconds);
/* Waits until the container's other processes have had nothing to do for `quiet` seconds, at most `limit`. */
void wait_for_rest(double quiet, double limit);

/* screen.c: the connection to the X server, which each call makes anew */
struct point {
    int x, y;
};
extern xcb_connection_t *connection;
extern xcb_screen_t *screen;
bool open_screen(void);
void close_screen(void);
/* Waits until the server has carried out every request so far. */
bool synchronize(void);
/* Passes on a reply, and fails if there is none. */
void *answered(void *reply);
void send_input(uint8_t type, uint8_t detail);
void move_pointer(struct point to);
bool find_pointer(struct point *at, uint16_t *modifiers);
/* Returns a PNG, which the caller frees. */
uint8_t *capture(size_t *size);
bool has_window_manager(void);
int count_windows(void);
bool reserve_display(void);
bool is_display_contested(void);

/* keyboard.c */
enum { MAX_KEYS = 16, MAX_CHARACTERS = 10000 };
struct key {
    xcb_keysym_t symbol;
    char name[16];
};
bool find_key(const char *name, struct key *key);
/* Must precede the other two, which wait for nothing. So a busy server has no time to repeat a key. */
bool prepare_keys(const struct key *keys, size_t count);
void press_keys(const struct key *keys, size_t count);
void release_keys(const struct key *keys, size_t count); /* in reverse */
bool type_text(const char *text);
/* Returns the code point at `*text`, which must be valid UTF-8, and moves past it. */
uint32_t next_character(const char **text);

/* arguments.c */
enum kind { POINT, START_POINT, BUTTON, CLICKS, DIRECTION, AMOUNT, DURATION, TEXT, KEYS, SAVE_PATH };
enum { MAX_PARAMETERS = 3, NORMALIZED_MAX = 1000 };
struct parameter {
    enum kind kind;
    bool is_required;
    const char *description; /* NULL in the entries that a tool does not use */
};
struct coordinate {
    bool is_given;
    struct point pixel;
    char label[48]; /* as the caller wrote it */
};
struct choice {
    const char *name;
    uint8_t button;
};
struct arguments {
    struct coordinate coordinate, start;
    struct choice button, direction;
    int clicks, amount;
    double duration;
    const char *text, *save_path;
    struct key keys[MAX_KEYS];
    size_t key_count;
};
json_t *input_schema(const struct parameter *parameters);
bool read_arguments(const struct parameter *parameters, json_t *given, struct arguments *arguments);

/* tools.c: both return MCP's result */
json_t *list_tools(void);
json_t *call_tool(const char *name, json_t *given);

/* mcp.c */
int serve(void);
