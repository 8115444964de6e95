/* Threads that watch for a fork bomb, and stop every process when they see one. flood.c does the rest.
 *
 * Among thousands of busy processes, the scheduler may pass over a thread for seconds. One that has slept
 * for long is owed the CPU, so several take turns, and it is enough that one of them gets it. They run
 * only while there are limits, so that an idle container takes no CPU or memory from a shared machine. */
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "supervisor.h"

enum {
    CHECK_MS = 20,
    STACK_BYTES = 128 << 10,
    /* The pod's own limit on processes cannot be read. Above this many, a fork tests whether it is reached.
     */
    PROBE_ABOVE = 256,
    PROBE_MS = 250,
    /* The cgroup also counts our own threads and those that are starting or ending, which a scan does not. */
    UNSEEN_THREADS = 48,
    RESET_ON_FORK = 1,
    SLICE_NANOSECONDS = 300000,
};

struct flood_limits flood_limits;
static int alarm_file = -1;
static _Atomic enum flood_cause alarm_cause;
static _Atomic intptr_t first_turn; /* a sentinel with an earlier turn has been replaced */
static _Atomic int64_t next_probe_at, resting_until, threads_at_rest;

/* From Linux 6.12, a thread with a short time slice runs as soon as it wakes. Older kernels ignore this. */
void shorten_time_slice(void)
{
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime, deadline, period;
    } attributes = {
        .size = sizeof attributes,
        .flags = RESET_ON_FORK,
        .nice = getpriority(PRIO_PROCESS, 0),
        .runtime = SLICE_NANOSECONDS,
    };
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}

/* The child shares the descriptors, or it could keep a new script open for writing, and so unable to run. */
pid_t fork_and_exit(void)
{
    long pid = syscall(SYS_clone, CLONE_FILES | SIGCHLD, 0, 0, 0, 0);
    if (pid == 0)
        syscall(SYS_exit, 0);
    return (pid_t)pid;
}

static enum flood_cause look(int counter)
{
    int64_t threads = thread_count(counter), now = monotonic_ms();
    if (threads < threads_at_rest / 2)
        threads_at_rest = 0;
    bool is_resting = now < resting_until && threads <= threads_at_rest + threads_at_rest / 8;
    /* The limit holds even for a sandbox that rests just below it. */
    if (threads - UNSEEN_THREADS > flood_limits.threads &&
        !(is_resting && threads_at_rest - UNSEEN_THREADS > flood_limits.threads))
        return TOO_MANY_THREADS;
    if (threads > PROBE_ABOVE && now >= next_probe_at) {
        next_probe_at = now + PROBE_MS;
        if (fork_and_exit() < 0 && errno == EAGAIN)
            return CANNOT_FORK;
    }
    if (is_resting)
        return NO_FLOOD;
    if (threads > flood_limits.copies + flood_limits.copies / 4)
        return TOO_MANY_COPIES;
    return threads > flood_limits.processes && memory_held() > flood_limits.memory_bytes ? SHORT_OF_MEMORY
                                                                                         : NO_FLOOD;
}

static void *watch(void *turn)
{
    /* A descriptor of its own, since a thread that is passed over in mid-read would hold up the others. */
    int counter = open_thread_counter();
    shorten_time_slice();
    while ((intptr_t)turn >= first_turn) {
        int64_t round = SENTINELS * CHECK_MS,
                wait = round - (monotonic_ms() + (intptr_t)turn * CHECK_MS) % round;
        nanosleep(&(struct timespec){.tv_nsec = wait * 1000000}, NULL);
        enum flood_cause cause = flood_limits.threads > 0 && !alarm_cause ? look(counter) : NO_FLOOD;
        if (cause) {
            kill(-1, SIGSTOP);
            alarm_cause = cause;
            eventfd_write(alarm_file, 1);
        }
    }
    close(counter);
    return NULL;
}

int open_alarm(void)
{
    return alarm_file = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
}

int64_t restart_sentinels(void)
{
    pthread_attr_t attributes;
    pthread_t thread;
    intptr_t first = first_turn += SENTINELS;
    int error = pthread_attr_init(&attributes);
    if (error)
        return -error;
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    for (intptr_t turn = first; flood_limits.threads > 0 && turn < first + SENTINELS && !error; turn++)
        error = pthread_create(&thread, &attributes, watch, (void *)turn);
    pthread_attr_destroy(&attributes);
    return -error;
}

enum flood_cause read_alarm(void)
{
    eventfd_t count;
    eventfd_read(alarm_file, &count);
    return alarm_cause;
}

void rest_sentinels(int64_t until, int64_t threads)
{
    resting_until = until;
    threads_at_rest = threads;
    alarm_cause = NO_FLOOD;
}
