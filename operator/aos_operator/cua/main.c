/* The tools with which an agent sees and drives its task's desktop. They are those of Agents' Last Exam.
 *
 * The agent starts this program itself, so its work counts as the task's and it has the agent's rights. It is
 * static, and needs nothing of the image but the X server.
 *
 *     cua [--pixels]                          serve MCP on standard input and output
 *     cua [--pixels] [--settle] TOOL [JSON]   call one tool, and print its text
 *
 * For the harness:
 *
 *     cua --await screen|manager|COUNT   wait for that, or for more than COUNT windows; print their number
 *     cua --rest                         wait briefly for the container's processes to finish their work
 *     cua --reserve                      keep the pod's other containers from posing as the X server */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cua.h"

static const double QUIET_SECONDS = 0.3, SETTLE_SECONDS = 30, REST_SECONDS = 5, POLL_SECONDS = 0.05;

bool in_pixels;
json_t *failure;

bool fail(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    json_t *text = json_vsprintf(format, values);
    va_end(values);
    json_decref(failure);
    failure = text ? text : json_string("the arguments must be UTF-8");
    return false;
}

static int report_failure(void)
{
    fprintf(stderr, "%s\n", json_string_value(failure));
    return 1;
}

static bool has_come(const char *what)
{
    if (!strcmp(what, "screen"))
        return true;
    return strcmp(what, "manager") ? count_windows() > atoi(what) : has_window_manager();
}

/* The proctor limits the time that this takes. */
static int await(const char *what)
{
    while (!open_screen())
        pause_for(POLL_SECONDS);
    if (is_display_contested())
        return report_failure();
    while (synchronize() && !has_come(what))
        pause_for(POLL_SECONDS);
    if (strcmp(what, "screen"))
        wait_for_rest(QUIET_SECONDS, SETTLE_SECONDS);
    printf("%d\n", count_windows());
    int status = synchronize() ? 0 : report_failure();
    close_screen();
    return status;
}

static int call_once(const char *tool, const char *text, bool settles)
{
    json_error_t error;
    json_t *given = json_loads(text, JSON_ALLOW_NUL, &error);
    if (!given) {
        fprintf(stderr, "the arguments must be JSON, such as '{\"coordinate\": [500, 300]}': %s\n",
                error.text);
        return 1;
    }
    json_t *result = call_tool(tool, given), *first = json_array_get(json_object_get(result, "content"), 0);
    bool has_failed = json_is_true(json_object_get(result, "isError"));
    fprintf(has_failed ? stderr : stdout, "%s\n", json_string_value(json_object_get(first, "text")));
    json_decref(result);
    json_decref(given);
    if (settles && !has_failed)
        wait_for_rest(QUIET_SECONDS, SETTLE_SECONDS);
    return has_failed;
}

int main(int count, char **arguments)
{
    if (count == 3 && !strcmp(arguments[1], "--await"))
        return await(arguments[2]);
    if (count == 2 && !strcmp(arguments[1], "--rest")) {
        wait_for_rest(QUIET_SECONDS, REST_SECONDS);
        return 0;
    }
    if (count == 2 && !strcmp(arguments[1], "--reserve")) {
        if (!reserve_display())
            return report_failure();
        for (;;)
            pause();
    }
    bool settles = false;
    int next = 1;
    for (; next < count; next++) {
        if (!strcmp(arguments[next], "--pixels"))
            in_pixels = true;
        else if (!strcmp(arguments[next], "--settle"))
            settles = true;
        else
            break;
    }
    if (next == count && !settles)
        return serve();
    if (next == count || next + 2 < count || arguments[next][0] == '-') {
        fputs("usage: cua [--pixels] [--settle] TOOL ['JSON'], or cua [--pixels] to serve MCP\n", stderr);
        return 2;
    }
    return call_once(arguments[next], next + 1 < count ? arguments[next + 1] : "{}", settles);
}
