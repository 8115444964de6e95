/* Talks to the task's X server: sends it input by the XTEST extension, and reads its screen. */
#include <errno.h>
#include <png.h>
#include <signal.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>
#include <unistd.h>
#include <xcb/xtest.h>

#include "cua.h"

/* Some agents hide DISPLAY from their MCP servers. proctor/sandbox/desktop.py has the same display. */
#define SOCKET_PATH "/tmp/.X11-unix/X0"

enum { MAX_SILENT_SECONDS = 90 }; /* longer than any pause within a call */

xcb_connection_t *connection;
xcb_screen_t *screen;
static volatile sig_atomic_t server = -1, silent_seconds;

/* Returns a socket on which `attach` has succeeded, or -1. An abstract name is the same in the whole pod. */
static int open_socket(bool is_abstract, __typeof__(connect) attach)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    strcpy(address.sun_path + is_abstract, SOCKET_PATH);
    socklen_t size = offsetof(struct sockaddr_un, sun_path) + sizeof SOCKET_PATH;
    int file = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (file >= 0 && attach(file, (struct sockaddr *)&address, size)) {
        close(file);
        return -1;
    }
    return file;
}

/* X clients try the abstract name before the file. While it is bound and nothing listens, they use the file.
 */
bool reserve_display(void)
{
    static int reservation;
    return (reservation = open_socket(true, bind)) >= 0 ||
           fail("cannot reserve display :0: %s", strerror(errno));
}

bool is_display_contested(void)
{
    int file = open_socket(true, connect);
    if (file < 0)
        return false;
    close(file);
    return !fail("another X server in the pod has display :0; give it another number, or do not start it");
}

/* Ticks are counted, so that time for which a policy has paused the agent is not. */
static void count_tick(int number)
{
    (void)number;
    if (++silent_seconds > MAX_SILENT_SECONDS)
        shutdown(server, SHUT_RDWR);
}

static void set_ticks(time_t seconds)
{
    silent_seconds = 0;
    signal(SIGALRM, count_tick);
    setitimer(ITIMER_REAL, &(struct itimerval){{seconds, 0}, {seconds, 0}}, NULL);
}

void *answered(void *reply)
{
    if (reply)
        silent_seconds = 0;
    else
        fail("the desktop does not answer; its X server was stopped or killed");
    return reply;
}

bool open_screen(void)
{
    signal(SIGPIPE, SIG_IGN);
    if ((server = open_socket(false, connect)) < 0)
        return fail("there is no desktop at %s; the task has none, or its X server was killed", SOCKET_PATH);
    set_ticks(1);
    connection = xcb_connect_to_fd(server, NULL);
    const xcb_query_extension_reply_t *xtest = xcb_get_extension_data(connection, &xcb_test_id);
    if (answered((void *)xtest) && (xtest->present || fail("the X server lacks the XTEST extension"))) {
        screen = xcb_setup_roots_iterator(xcb_get_setup(connection)).data;
        return true;
    }
    close_screen();
    return false;
}

void close_screen(void)
{
    set_ticks(0);
    xcb_disconnect(connection);
}

bool synchronize(void)
{
    void *reply = answered(xcb_get_input_focus_reply(connection, xcb_get_input_focus(connection), NULL));
    bool has_answered = reply;
    free(reply);
    return has_answered;
}

void send_input(uint8_t type, uint8_t detail)
{
    xcb_test_fake_input(connection, type, detail, XCB_CURRENT_TIME, XCB_NONE, 0, 0, 0);
}

void move_pointer(struct point to)
{
    xcb_test_fake_input(connection, XCB_MOTION_NOTIFY, 0, XCB_CURRENT_TIME, screen->root, (int16_t)to.x,
                        (int16_t)to.y, 0);
}

bool find_pointer(struct point *at, uint16_t *modifiers)
{
    xcb_query_pointer_reply_t *reply =
        answered(xcb_query_pointer_reply(connection, xcb_query_pointer(connection, screen->root), NULL));
    if (!reply)
        return false;
    *at = (struct point){reply->root_x, reply->root_y};
    *modifiers = reply->mask;
    free(reply);
    return true;
}

/* `pixels` has four bytes for each: blue, green, red and one that is unused. It is overwritten. */
static uint8_t *encode(uint8_t *pixels, uint16_t width, uint16_t height, size_t *size)
{
    for (size_t index = 0; index < (size_t)width * height; index++)
        memmove(pixels + 3 * index, pixels + 4 * index, 3);
    png_image image = {.version = PNG_IMAGE_VERSION,
                       .width = width,
                       .height = height,
                       .format = PNG_FORMAT_BGR,
                       .flags = PNG_IMAGE_FLAG_FAST};
    uint8_t *png = malloc(*size = PNG_IMAGE_PNG_SIZE_MAX(image));
    if (png && png_image_write_to_memory(&image, png, size, 0, pixels, 0, NULL))
        return png;
    fail("there is too little memory for a screenshot");
    free(png);
    return NULL;
}

uint8_t *capture(size_t *size)
{
    uint16_t width = screen->width_in_pixels, height = screen->height_in_pixels;
    xcb_get_image_cookie_t request =
        xcb_get_image(connection, XCB_IMAGE_FORMAT_Z_PIXMAP, screen->root, 0, 0, width, height, UINT32_MAX);
    xcb_get_image_reply_t *reply = answered(xcb_get_image_reply(connection, request, NULL));
    uint8_t *png = NULL;
    if (reply && xcb_get_image_data_length(reply) == 4L * width * height)
        png = encode(xcb_get_image_data(reply), width, height, size);
    else if (reply)
        fail("the screen must have 24 bits of colour");
    free(reply);
    return png;
}

static xcb_get_window_attributes_reply_t *attributes_of(xcb_window_t window)
{
    return xcb_get_window_attributes_reply(connection, xcb_get_window_attributes(connection, window), NULL);
}

bool has_window_manager(void)
{
    xcb_get_window_attributes_reply_t *root = attributes_of(screen->root);
    bool has_one = root && root->all_event_masks & XCB_EVENT_MASK_SUBSTRUCTURE_REDIRECT;
    free(root);
    return has_one;
}

/* Toolkits and window managers also map windows that nobody can see. */
static bool is_shown(xcb_window_t window)
{
    xcb_get_window_attributes_reply_t *state = attributes_of(window);
    xcb_get_geometry_reply_t *size =
        xcb_get_geometry_reply(connection, xcb_get_geometry(connection, window), NULL);
    bool is_visible = state && size && state->map_state == XCB_MAP_STATE_VIEWABLE &&
                      state->_class == XCB_WINDOW_CLASS_INPUT_OUTPUT && size->width > 1 && size->height > 1;
    free(state);
    free(size);
    return is_visible;
}

int count_windows(void)
{
    xcb_query_tree_reply_t *tree =
        xcb_query_tree_reply(connection, xcb_query_tree(connection, screen->root), NULL);
    int count = 0;
    for (int index = 0; tree && index < xcb_query_tree_children_length(tree); index++)
        count += is_shown(xcb_query_tree_children(tree)[index]);
    free(tree);
    return count;
}
