/* The tools. Their names, arguments and answers are those of ALE's server. */
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cua.h"

enum { DRAG_STEPS = 8, PREVIEW_CHARACTERS = 50 };
static const double DRAG_STEP_SECONDS = 0.02;

#define ANSWER(...) answer(json_sprintf(__VA_ARGS__))

static json_t *answer(json_t *text)
{
    return json_pack("{s[{ss so}]}", "content", "type", "text", "text", text);
}

static const char *chord_of(const struct arguments *it)
{
    static char chord[MAX_KEYS * (sizeof it->keys->name + 1)];
    char *end = chord;
    for (size_t index = 0; index < it->key_count; index++)
        end = stpcpy(stpcpy(end, index ? "+" : ""), it->keys[index].name);
    return chord;
}

static json_t *key(const struct arguments *it)
{
    if (!prepare_keys(it->keys, it->key_count))
        return NULL;
    press_keys(it->keys, it->key_count);
    release_keys(it->keys, it->key_count);
    return ANSWER("Pressed: %s", chord_of(it));
}

static json_t *key_down(const struct arguments *it)
{
    if (!prepare_keys(it->keys, it->key_count))
        return NULL;
    press_keys(it->keys, it->key_count);
    return ANSWER("Key down: %s", chord_of(it));
}

static json_t *key_up(const struct arguments *it)
{
    if (!prepare_keys(it->keys, it->key_count))
        return NULL;
    release_keys(it->keys, it->key_count);
    return ANSWER("Key up: %s", chord_of(it));
}

static json_t *hold_key(const struct arguments *it)
{
    if (!prepare_keys(it->keys, it->key_count))
        return NULL;
    press_keys(it->keys, it->key_count);
    if (!synchronize())
        return NULL;
    pause_for(it->duration);
    release_keys(it->keys, it->key_count);
    return ANSWER("Held %s for %gs", chord_of(it), it->duration);
}

static json_t *type(const struct arguments *it)
{
    const char *end = it->text;
    for (int count = 0; *end && count < PREVIEW_CHARACTERS; count++)
        next_character(&end);
    int size = (int)(end - it->text);
    return type_text(it->text) ? ANSWER("Typed: \"%.*s%s\"", size, it->text, *end ? "..." : "") : NULL;
}

static json_t *mouse_move(const struct arguments *it)
{
    move_pointer(it->coordinate.pixel);
    return ANSWER("Moved cursor to %s", it->coordinate.label);
}

/* The events go in one batch, so that a double click is one however busy the machine is. */
static void click_at(const struct coordinate *place, uint8_t button, int count)
{
    if (place->is_given)
        move_pointer(place->pixel);
    for (; count; count--) {
        send_input(XCB_BUTTON_PRESS, button);
        send_input(XCB_BUTTON_RELEASE, button);
    }
}

static json_t *click(const struct arguments *it)
{
    const struct coordinate *place = &it->coordinate;
    click_at(place, it->button.button, it->clicks);
    return ANSWER("Clicked (%s, %dx)%s%s", it->button.name, it->clicks, place->is_given ? " at " : "",
                  place->label);
}

static json_t *scroll(const struct arguments *it)
{
    const struct coordinate *place = &it->coordinate;
    click_at(place, it->direction.button, it->amount);
    return ANSWER("Scrolled %s %d%s%s", it->direction.name, it->amount, place->is_given ? " at " : "",
                  place->label);
}

/* Toolkits begin a drag at one motion and follow it at later ones, so there are several. */
static json_t *drag(const struct arguments *it)
{
    struct point from, to = it->coordinate.pixel;
    uint16_t modifiers;
    if (it->start.is_given)
        move_pointer(it->start.pixel);
    if (!find_pointer(&from, &modifiers))
        return NULL;
    send_input(XCB_BUTTON_PRESS, it->button.button);
    for (int step = 1; synchronize(); step++) {
        pause_for(DRAG_STEP_SECONDS);
        if (step > DRAG_STEPS)
            break;
        move_pointer((struct point){from.x + (to.x - from.x) * step / DRAG_STEPS,
                                    from.y + (to.y - from.y) * step / DRAG_STEPS});
    }
    send_input(XCB_BUTTON_RELEASE, it->button.button);
    const char *start = it->start.is_given ? it->start.label : "current";
    return ANSWER("Dragged (%s) from %s to %s", it->button.name, start, it->coordinate.label);
}

static json_t *mouse_down(const struct arguments *it)
{
    send_input(XCB_BUTTON_PRESS, it->button.button);
    return ANSWER("Mouse down: %s", it->button.name);
}

static json_t *mouse_up(const struct arguments *it)
{
    send_input(XCB_BUTTON_RELEASE, it->button.button);
    return ANSWER("Mouse up: %s", it->button.name);
}

static json_t *wait_for(const struct arguments *it)
{
    pause_for(it->duration);
    return ANSWER("Waited %gs", it->duration);
}

static json_t *cursor_position(const struct arguments *it)
{
    (void)it;
    struct point at;
    uint16_t modifiers;
    if (!find_pointer(&at, &modifiers))
        return NULL;
    double across = in_pixels ? 1 : (double)NORMALIZED_MAX / screen->width_in_pixels;
    double down = in_pixels ? 1 : (double)NORMALIZED_MAX / screen->height_in_pixels;
    return ANSWER("Cursor at [%ld, %ld]", lround(at.x * across), lround(at.y * down));
}

static json_t *get_screen_size(const struct arguments *it)
{
    (void)it;
    int width = screen->width_in_pixels, height = screen->height_in_pixels;
    json_t *result = ANSWER("Screen size: %dx%d", width, height);
    json_object_set_new(result, "structuredContent", json_pack("{si si}", "width", width, "height", height));
    return result;
}

static json_t *base64(const uint8_t *data, size_t size)
{
    static const char DIGITS[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    char *text = malloc(size / 3 * 4 + 4), *end = text;
    for (size_t start = 0; text && start < size; start += 3) {
        uint32_t bits = 0;
        for (size_t index = start; index < start + 3; index++)
            bits = bits << 8 | (index < size ? data[index] : 0);
        for (size_t digit = 0; digit < 4; digit++)
            *end++ = start + digit <= size ? DIGITS[bits >> (18 - 6 * digit) & 63] : '=';
    }
    json_t *string = json_stringn_nocheck(text, (size_t)(end - text));
    free(text);
    return string;
}

static bool save(const char *path, const uint8_t *png, size_t size)
{
    /* A pipe would block, and this program's own output carries the protocol. */
    struct stat existing;
    if (!stat(path, &existing) && !S_ISREG(existing.st_mode))
        return fail("save_path must name a regular file, such as /tmp/screen.png");
    FILE *file = fopen(path, "we");
    bool is_written = file && fwrite(png, 1, size, file) == size;
    if ((file && fclose(file)) || !is_written)
        return fail("save_path cannot be written (%s); choose a folder that exists and is yours",
                    strerror(errno));
    return true;
}

static json_t *screenshot(const struct arguments *it)
{
    size_t size;
    uint8_t *png = capture(&size);
    json_t *result = NULL;
    if (png && (!it->save_path || save(it->save_path, png, size))) {
        result = it->save_path ? ANSWER("Screenshot captured and saved to %s", it->save_path)
                               : ANSWER("Screenshot captured");
        json_t *image =
            json_pack("{ss so ss}", "type", "image", "data", base64(png, size), "mimeType", "image/png");
        json_array_append_new(json_object_get(result, "content"), image);
    }
    free(png);
    return result;
}

#define KEY_NAMES                                                                                            \
    "Each is one character, or ctrl, shift, alt, cmd, enter, esc, tab, space, backspace, delete, up, down, " \
    "left, right, home, end, page_up, page_down, or f1 to f12."
#define ANY_BUTTON BUTTON, false, "The mouse button. The default is left."

static const struct tool {
    const char *name;
    json_t *(*run)(const struct arguments *);
    const char *description;
    struct parameter parameters[MAX_PARAMETERS];
} TOOLS[] = {
    {"screenshot",
     screenshot,
     "See the desktop's screen.",
     {{SAVE_PATH, false, "An absolute path at which to save the PNG too. Its folder must exist."}}},
    {"click",
     click,
     "Click the desktop's mouse.",
     {{POINT, false, "Where to click, if not at the cursor."},
      {ANY_BUTTON},
      {CLICKS, false, "2 for a double click, or 3 for a triple one. The default is 1."}}},
    {"mouse_move", mouse_move, "Move the desktop's mouse cursor.", {{POINT, true, "Where to."}}},
    {"drag",
     drag,
     "Drag the desktop's mouse with a button held.",
     {{POINT, true, "Where the drag ends."},
      {START_POINT, false, "Where it starts, if not at the cursor."},
      {ANY_BUTTON}}},
    {"mouse_down", mouse_down, "Press a button of the desktop's mouse, and keep it down.", {{ANY_BUTTON}}},
    {"mouse_up", mouse_up, "Release a button of the desktop's mouse.", {{ANY_BUTTON}}},
    {"scroll",
     scroll,
     "Turn the wheel of the desktop's mouse.",
     {{DIRECTION, true, "Which way to scroll."},
      {AMOUNT, true, "By how many notches."},
      {POINT, false, "Where to move the cursor first."}}},
    {"type",
     type,
     "Type text into whatever has the desktop's focus.",
     {{TEXT, true, "The text, in any script. A newline presses enter."}}},
    {"key",
     key,
     "Press and release a key of the desktop, or several together, such as [\"ctrl\", \"c\"].",
     {{KEYS, true, KEY_NAMES}}},
    {"key_down",
     key_down,
     "Press keys of the desktop, and keep them down until key_up.",
     {{KEYS, true, KEY_NAMES}}},
    {"key_up", key_up, "Release keys of the desktop that key_down has pressed.", {{KEYS, true, KEY_NAMES}}},
    {"hold_key",
     hold_key,
     "Hold keys of the desktop down for a time.",
     {{KEYS, true, KEY_NAMES}, {DURATION, true, "In seconds."}}},
    {"wait", wait_for, "Give the desktop's programs time.", {{DURATION, true, "In seconds."}}},
    {"cursor_position", cursor_position, "Get the coordinate of the desktop's mouse cursor.", {{0}}},
    {"get_screen_size",
     get_screen_size,
     "Get the width and height of the desktop's screen, in pixels.",
     {{0}}},
};

json_t *list_tools(void)
{
    json_t *tools = json_array();
    for (const struct tool *it = TOOLS; it < TOOLS + COUNT(TOOLS); it++)
        json_array_append_new(tools, json_pack("{ss ss so}", "name", it->name, "description", it->description,
                                               "inputSchema", input_schema(it->parameters)));
    return json_pack("{so}", "tools", tools);
}

static const struct tool *find_tool(const char *name)
{
    char names[COUNT(TOOLS) * 20], *end = names;
    for (const struct tool *it = TOOLS; it < TOOLS + COUNT(TOOLS); it++) {
        if (name && !strcmp(name, it->name))
            return it;
        end = stpcpy(stpcpy(end, it == TOOLS ? "" : ", "), it->name);
    }
    fail("there is no such tool; use one of %s", names);
    return NULL;
}

json_t *call_tool(const char *name, json_t *given)
{
    const struct tool *tool = find_tool(name);
    struct arguments arguments;
    json_t *result = NULL;
    if (tool && open_screen()) {
        if (read_arguments(tool->parameters, given, &arguments) && (result = tool->run(&arguments)) &&
            !synchronize()) {
            json_decref(result);
            result = NULL;
        }
        close_screen();
    }
    if (!result) {
        result = ANSWER("Error: %s", json_string_value(failure));
        json_object_set_new(result, "isError", json_true());
    }
    return result;
}
