/* Waits for the desktop's programs to deal with their input, however little CPU they get.
 *
 * A program that has events to read, or a window to draw, has a thread that is runnable. */
#include <errno.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "cua.h"

static const double SAMPLE_SECONDS = 0.02;

void pause_for(double seconds)
{
    struct timespec left = {(time_t)seconds, (long)((seconds - (double)(time_t)seconds) * 1e9)};
    while (nanosleep(&left, &left) && errno == EINTR)
        continue;
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static bool is_busy(const char *stat_file)
{
    char text[128] = "";
    FILE *file = fopen(stat_file, "re");
    if (!file)
        return false;
    (void)!fread(text, 1, sizeof text - 1, file);
    fclose(file);
    const char *name_end = strrchr(text, ')');
    return name_end && name_end[1] && (name_end[2] == 'R' || name_end[2] == 'D');
}

static bool is_any_busy(void)
{
    glob_t threads;
    bool is_found = false;
    if (glob("/proc/[0-9]*/task/*/stat", GLOB_NOSORT, NULL, &threads))
        return false;
    for (size_t index = 0; index < threads.gl_pathc && !is_found; index++) {
        int pid = atoi(threads.gl_pathv[index] + strlen("/proc/"));
        /* The first process is the supervisor. */
        is_found = pid != 1 && pid != getpid() && is_busy(threads.gl_pathv[index]);
    }
    globfree(&threads);
    return is_found;
}

void wait_for_rest(double quiet, double limit)
{
    /* Samples are counted, since time also passes while the whole container is throttled or paused. */
    double deadline = now() + limit;
    for (int in_a_row = 0; in_a_row * SAMPLE_SECONDS < quiet && now() < deadline;) {
        pause_for(SAMPLE_SECONDS);
        in_a_row = is_any_busy() ? 0 : in_a_row + 1;
    }
}
