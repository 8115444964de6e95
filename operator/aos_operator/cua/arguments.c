/* Describes each kind of argument in a tool's schema, and checks a value that is given for it. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "cua.h"

enum { MAX_CLICKS = 3, MAX_AMOUNT = 1000, MAX_DURATION = 60 };

static const char *const NAMES[] = {
    [POINT] = "coordinate",    [START_POINT] = "start_coordinate",
    [BUTTON] = "button",       [CLICKS] = "clicks",
    [DIRECTION] = "direction", [AMOUNT] = "amount",
    [DURATION] = "duration",   [TEXT] = "text",
    [KEYS] = "keys",           [SAVE_PATH] = "save_path",
};
/* Other unknown arguments are ignored, as in ALE. Ignoring these would click in the wrong place. */
static const char *const MISTAKEN_NAMES[] = {"x", "y", "coordinates"};
/* X reports the wheel as buttons too. */
static const struct choice BUTTONS[] = {{"left", 1}, {"right", 3}, {"middle", 2}};
static const struct choice DIRECTIONS[] = {{"up", 4}, {"down", 5}, {"left", 6}, {"right", 7}};

static json_t *choice_schema(const struct choice *choices, size_t count)
{
    json_t *names = json_array();
    for (size_t index = 0; index < count; index++)
        json_array_append_new(names, json_string(choices[index].name));
    return json_pack("{ss so}", "type", "string", "enum", names);
}

static json_t *number_schema(const char *type, int least, int most)
{
    return json_pack("{ss si si}", "type", type, "minimum", least, "maximum", most);
}

static json_t *list_schema(const char *type, int least, int most)
{
    return json_pack("{ss s{ss} si si}", "type", "array", "items", "type", type, "minItems", least,
                     "maxItems", most);
}

static json_t *schema_of(enum kind kind)
{
    switch (kind) {
    case POINT:
    case START_POINT:
        return list_schema("number", 2, 2);
    case BUTTON:
        return choice_schema(BUTTONS, COUNT(BUTTONS));
    case CLICKS:
        return number_schema("integer", 1, MAX_CLICKS);
    case DIRECTION:
        return choice_schema(DIRECTIONS, COUNT(DIRECTIONS));
    case AMOUNT:
        return number_schema("number", 0, MAX_AMOUNT);
    case DURATION:
        return number_schema("number", 0, MAX_DURATION);
    case KEYS:
        return list_schema("string", 1, MAX_KEYS);
    default:
        return json_pack("{ss}", "type", "string");
    }
}

static const char *unit_of(enum kind kind)
{
    if (kind != POINT && kind != START_POINT)
        return "";
    return in_pixels ? " It is [x, y] in a screenshot's pixels, from the top left."
                     : " It is [x, y], normalized: [0, 0] is the top left and [1000, 1000] the bottom right.";
}

json_t *input_schema(const struct parameter *parameters)
{
    json_t *properties = json_object(), *required = json_array();
    for (const struct parameter *it = parameters; it < parameters + MAX_PARAMETERS && it->description; it++) {
        json_t *schema = schema_of(it->kind);
        json_object_set_new(schema, "description", json_sprintf("%s%s", it->description, unit_of(it->kind)));
        json_object_set_new(properties, NAMES[it->kind], schema);
        if (it->is_required)
            json_array_append_new(required, json_string(NAMES[it->kind]));
    }
    return json_pack("{ss so so}", "type", "object", "properties", properties, "required", required);
}

static bool is_within(json_t *value, int least, int most)
{
    return json_is_number(value) && json_number_value(value) >= least && json_number_value(value) <= most;
}

/* Returns NULL for any other value, and for a string that has a NUL. */
static const char *text_of(json_t *value)
{
    const char *text = json_string_value(value);
    return text && strlen(text) == json_string_length(value) ? text : NULL;
}

/* The far edge is still on the screen. */
static int to_pixel(double value, int side)
{
    return (int)fmin(round(in_pixels ? value : value / NORMALIZED_MAX * side), side - 1);
}

static bool read_coordinate(json_t *value, const char *name, struct coordinate *coordinate)
{
    int width = screen->width_in_pixels, height = screen->height_in_pixels;
    int right = in_pixels ? width : NORMALIZED_MAX, bottom = in_pixels ? height : NORMALIZED_MAX;
    json_t *across = json_array_get(value, 0), *down = json_array_get(value, 1);
    if (json_array_size(value) != 2 || !is_within(across, 0, right) || !is_within(down, 0, bottom))
        return fail("%s must be [x, y], from [0, 0] to [%d, %d], in %s", name, right, bottom,
                    in_pixels ? "pixels" : "thousandths of the screen and not in pixels");
    double x = json_number_value(across), y = json_number_value(down);
    *coordinate = (struct coordinate){.is_given = true, .pixel = {to_pixel(x, width), to_pixel(y, height)}};
    snprintf(coordinate->label, sizeof coordinate->label, "[%g, %g]", x, y);
    return true;
}

static bool read_choice(json_t *value, const struct choice *choices, size_t count, struct choice *chosen)
{
    const char *name = text_of(value);
    for (size_t index = 0; name && index < count; index++) {
        if (!strcmp(name, choices[index].name)) {
            *chosen = choices[index];
            return true;
        }
    }
    return false;
}

static bool read_keys(json_t *value, struct arguments *arguments)
{
    size_t count = arguments->key_count = json_array_size(value);
    bool is_list = count >= 1 && count <= MAX_KEYS;
    for (size_t index = 0; is_list && index < count; index++) {
        const char *name = text_of(json_array_get(value, index));
        if ((is_list = name) && !find_key(name, &arguments->keys[index]))
            return false;
    }
    return is_list || fail("keys must be a list of 1 to %d names, such as [\"ctrl\", \"s\"]", MAX_KEYS);
}

/* `value` is NULL if a required argument is missing. */
static bool read_argument(enum kind kind, json_t *value, struct arguments *arguments)
{
    double number = json_number_value(value);
    switch (kind) {
    case POINT:
    case START_POINT:
        return read_coordinate(value, NAMES[kind],
                               kind == POINT ? &arguments->coordinate : &arguments->start);
    case BUTTON:
        return read_choice(value, BUTTONS, COUNT(BUTTONS), &arguments->button) ||
               fail("button must be left, right or middle");
    case DIRECTION:
        return read_choice(value, DIRECTIONS, COUNT(DIRECTIONS), &arguments->direction) ||
               fail("direction must be up, down, left or right");
    case CLICKS:
        if (!is_within(value, 1, MAX_CLICKS) || number != round(number))
            return fail("clicks must be 1, 2 or 3");
        arguments->clicks = (int)number;
        return true;
    case AMOUNT:
        if (!is_within(value, 0, MAX_AMOUNT))
            return fail("amount must be a number of the wheel's notches, from 0 to %d", MAX_AMOUNT);
        arguments->amount = (int)ceil(number);
        return true;
    case DURATION:
        arguments->duration = number;
        return is_within(value, 0, MAX_DURATION) ||
               fail("duration must be from 0 to %d seconds; for longer, call the tool again", MAX_DURATION);
    case KEYS:
        return read_keys(value, arguments);
    case TEXT:
        return (arguments->text = text_of(value)) || fail("text must be a string, with no NUL");
    default:
        return ((arguments->save_path = text_of(value)) && *arguments->save_path == '/') ||
               fail("save_path must be an absolute path, such as /tmp/screen.png");
    }
}

bool read_arguments(const struct parameter *parameters, json_t *given, struct arguments *arguments)
{
    *arguments = (struct arguments){.button = BUTTONS[0], .clicks = 1};
    if (given && !json_is_null(given) && !json_is_object(given))
        return fail("the arguments must be an object");
    for (size_t index = 0; index < COUNT(MISTAKEN_NAMES); index++)
        if (json_object_get(given, MISTAKEN_NAMES[index]))
            return fail("there is no argument %s; give a place as coordinate: [x, y]", MISTAKEN_NAMES[index]);
    for (const struct parameter *it = parameters; it < parameters + MAX_PARAMETERS && it->description; it++) {
        json_t *value = json_object_get(given, NAMES[it->kind]);
        if ((it->is_required || (value && !json_is_null(value))) &&
            !read_argument(it->kind, value, arguments))
            return false;
    }
    return true;
}
