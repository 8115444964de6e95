/* Preloaded into user-mode Linux, this makes all of the guest's time pass SLOWDOWN times slower.
 *
 * Every timeout, quota and sleep in the guest stretches alike, so its programs see a faster machine. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <time.h>

static const int64_t SECOND = 1000000000;
static int64_t slowdown;
static int (*real_clock_gettime)(clockid_t, struct timespec *);
static int (*real_timer_settime)(timer_t, int, const struct itimerspec *, struct itimerspec *);

__attribute__((constructor)) static void set_up(void)
{
    slowdown = atoi(getenv("SLOWDOWN"));
    real_clock_gettime = dlsym(RTLD_NEXT, "clock_gettime");
    real_timer_settime = dlsym(RTLD_NEXT, "timer_settime");
}

static struct timespec scaled(struct timespec time, int64_t times, int64_t over)
{
    int64_t nanoseconds = (time.tv_sec * SECOND + time.tv_nsec) * times / over;
    return (struct timespec){nanoseconds / SECOND, nanoseconds % SECOND};
}

int clock_gettime(clockid_t clock, struct timespec *time)
{
    int result = real_clock_gettime(clock, time);
    if (!result && clock == CLOCK_MONOTONIC)
        *time = scaled(*time, 1, slowdown);
    return result;
}

int timer_settime(timer_t timer, int flags, const struct itimerspec *times, struct itimerspec *old)
{
    struct itimerspec slow = {scaled(times->it_interval, slowdown, 1), scaled(times->it_value, slowdown, 1)};
    return real_timer_settime(timer, flags, &slow, old);
}
