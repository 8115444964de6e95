/* Turns keys' names and text into presses of the X server's keys.
 *
 * A character that the keyboard lacks is first given to a spare key. Programs look a key up only when they
 * read its press, so the spare keys keep their characters, and get others only once the programs are at rest.
 */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <X11/keysym.h>

#include "cua.h"

/* These are multimedia keys, or unused. */
enum { FIRST_SPARE = 136, SPARES = 67 };
enum { UNICODE_SYMBOLS = 0x01000000, FUNCTION_KEYS = 20, MAX_NAME_SHOWN = 40 };
static const double QUIET_SECONDS = 0.1, REST_SECONDS = 5;

/* The first name is pynput's, and the others are what models also write. */
static const struct {
    xcb_keysym_t symbol;
    const char *names[6];
} NAMED_KEYS[] = {
    {XK_Control_L, {"ctrl", "control", "ctrl_l"}},
    {XK_Control_R, {"ctrl_r"}},
    {XK_Shift_L, {"shift", "shift_l"}},
    {XK_Shift_R, {"shift_r"}},
    {XK_Alt_L, {"alt", "option", "alt_l"}},
    {XK_Alt_R, {"alt_r"}},
    {XK_Super_L, {"cmd", "meta", "command", "win", "super", "cmd_l"}},
    {XK_Super_R, {"cmd_r"}},
    {XK_Return, {"enter", "return", "\n"}},
    {XK_Escape, {"esc", "escape"}},
    {XK_Tab, {"tab", "\t"}},
    {XK_space, {"space"}},
    {XK_BackSpace, {"backspace"}},
    {XK_Delete, {"delete"}},
    {XK_Insert, {"insert"}},
    {XK_Up, {"up", "arrowup"}},
    {XK_Down, {"down", "arrowdown"}},
    {XK_Left, {"left", "arrowleft"}},
    {XK_Right, {"right", "arrowright"}},
    {XK_Home, {"home"}},
    {XK_End, {"end"}},
    {XK_Prior, {"page_up", "pageup"}},
    {XK_Next, {"page_down", "pagedown"}},
    {XK_Caps_Lock, {"caps_lock", "capslock"}},
    {XK_Num_Lock, {"num_lock"}},
    {XK_Scroll_Lock, {"scroll_lock"}},
    {XK_Print, {"print_screen", "printscreen"}},
    {XK_Pause, {"pause"}},
    {XK_Menu, {"menu"}},
};

/* Each key's symbols, without and with Shift. */
static xcb_keysym_t layout[UINT8_MAX + 1][2];

uint32_t next_character(const char **text)
{
    uint32_t point = (uint8_t) * (*text)++;
    int more = (point >= 0xc0) + (point >= 0xe0) + (point >= 0xf0);
    for (point &= more ? 0x3fu >> more : 0x7f; more; more--)
        point = point << 6 | ((uint8_t) * (*text)++ & 0x3f);
    return point;
}

/* Returns 0 for a control character that no key types. */
static xcb_keysym_t symbol_of(uint32_t character)
{
    if (character == '\n' || character == '\r')
        return XK_Return;
    if (character == '\t')
        return XK_Tab;
    if (character < ' ' || (character >= 0x7f && character < 0xa0))
        return 0;
    return character <= 0xff ? character : UNICODE_SYMBOLS | character;
}

static bool is_key(struct key *key, xcb_keysym_t symbol, const char *name)
{
    key->symbol = symbol;
    snprintf(key->name, sizeof key->name, "%s", name);
    return true;
}

bool find_key(const char *name, struct key *key)
{
    for (size_t row = 0; row < COUNT(NAMED_KEYS); row++)
        for (size_t index = 0; index < COUNT(NAMED_KEYS->names) && NAMED_KEYS[row].names[index]; index++)
            if (!strcasecmp(name, NAMED_KEYS[row].names[index]))
                return is_key(key, NAMED_KEYS[row].symbol, NAMED_KEYS[row].names[0]);
    for (uint32_t number = 1; number <= FUNCTION_KEYS; number++) {
        char function[8];
        snprintf(function, sizeof function, "f%u", number);
        if (!strcasecmp(name, function))
            return is_key(key, XK_F1 + number - 1, function);
    }
    /* As in ALE, ["ctrl", "S"] has no Shift. */
    const char lower[] = {(char)tolower((uint8_t)*name), 0}, *single = *name && name[1] ? name : lower;
    const char *rest = single;
    xcb_keysym_t symbol = symbol_of(next_character(&rest));
    if (symbol && !*rest)
        return is_key(key, symbol, single);
    return fail(
        "there is no key \"%s\"; list each key apart, as in [\"ctrl\", \"s\"], by one character or as "
        "ctrl, shift, alt, cmd, enter, esc, tab, space, backspace, delete, up, down, left, right, home, "
        "end, page_up, page_down or f1 to f12",
        strlen(name) > MAX_NAME_SHOWN ? "..." : name);
}

static bool read_layout(void)
{
    const xcb_setup_t *setup = xcb_get_setup(connection);
    uint8_t first = setup->min_keycode, count = (uint8_t)(setup->max_keycode - first + 1);
    xcb_get_keyboard_mapping_reply_t *reply = answered(
        xcb_get_keyboard_mapping_reply(connection, xcb_get_keyboard_mapping(connection, first, count), NULL));
    if (!reply)
        return false;
    const xcb_keysym_t *symbols = xcb_get_keyboard_mapping_keysyms(reply);
    for (int index = 0, width = reply->keysyms_per_keycode; index < count; index++)
        for (int level = 0; level < 2 && level < width; level++)
            layout[first + index][level] = symbols[index * width + level];
    free(reply);
    return true;
}

/* Returns 0 if no key has the symbol. */
static uint8_t code_of(xcb_keysym_t symbol)
{
    for (size_t code = 1; code < COUNT(layout); code++)
        if (layout[code][0] == symbol || layout[code][1] == symbol)
            return (uint8_t)code;
    return 0;
}

/* Gives the spare keys to as many of the symbols as they can take, from the first on. */
static bool assign_spares(const xcb_keysym_t *symbols, size_t count)
{
    if (!synchronize())
        return false;
    wait_for_rest(QUIET_SECONDS, REST_SECONDS);
    memset(layout[FIRST_SPARE], 0, SPARES * sizeof *layout);
    for (size_t index = 0, code = FIRST_SPARE; index < count && code < FIRST_SPARE + SPARES; index++) {
        if (!code_of(symbols[index])) {
            layout[code][0] = layout[code][1] = symbols[index];
            code++;
        }
    }
    xcb_change_keyboard_mapping(connection, SPARES, FIRST_SPARE, 2, layout[FIRST_SPARE]);
    return true;
}

static void send_symbol(xcb_keysym_t symbol, uint8_t type)
{
    uint8_t code = code_of(symbol);
    bool needs_shift = layout[code][0] != symbol;
    if (needs_shift && type == XCB_KEY_PRESS)
        send_input(type, code_of(XK_Shift_L));
    send_input(type, code);
    if (needs_shift && type == XCB_KEY_RELEASE)
        send_input(type, code_of(XK_Shift_L));
}

static void tap(xcb_keysym_t symbol)
{
    send_symbol(symbol, XCB_KEY_PRESS);
    send_symbol(symbol, XCB_KEY_RELEASE);
}

bool prepare_keys(const struct key *keys, size_t count)
{
    if (!read_layout())
        return false;
    xcb_keysym_t symbols[MAX_KEYS];
    bool has_all = true;
    for (size_t index = 0; index < count; index++)
        has_all &= code_of(symbols[index] = keys[index].symbol) != 0;
    return has_all || assign_spares(symbols, count);
}

void press_keys(const struct key *keys, size_t count)
{
    for (size_t index = 0; index < count; index++)
        send_symbol(keys[index].symbol, XCB_KEY_PRESS);
}

void release_keys(const struct key *keys, size_t count)
{
    while (count--)
        send_symbol(keys[count].symbol, XCB_KEY_RELEASE);
}

bool type_text(const char *text)
{
    static xcb_keysym_t symbols[MAX_CHARACTERS];
    size_t count = 0;
    while (*text) {
        if (count == MAX_CHARACTERS)
            return fail("text must have at most %d characters; type it in parts", MAX_CHARACTERS);
        uint32_t character = next_character(&text);
        if (character == '\r' && *text == '\n')
            continue;
        if (!(symbols[count++] = symbol_of(character)))
            return fail("text has the control character U+%04X; press such keys with the tool key",
                        character);
    }
    struct point pointer;
    uint16_t modifiers;
    if (!read_layout() || !find_pointer(&pointer, &modifiers))
        return false;
    if (modifiers & XCB_MOD_MASK_LOCK)
        tap(XK_Caps_Lock);
    for (size_t index = 0; index < count; index++) {
        if (!code_of(symbols[index]) && !assign_spares(symbols + index, count - index))
            return false;
        tap(symbols[index]);
    }
    if (modifiers & XCB_MOD_MASK_LOCK)
        tap(XK_Caps_Lock);
    return true;
}
