/* Kills the command that has the most processes when the sandbox passes the limits that the proctor set.
 *
 * This cannot wait for the proctor: a fork bomb doubles faster than a request can be answered. */
#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "supervisor.h"

enum {
    CHECK_MS = 20,
    REST_MS = 250,
    /* The pod's own limit on processes cannot be read. Above this many, a fork tests whether it is reached.
     */
    PROBE_ABOVE = 256,
    /* When the pod's limit is reached, a command with fewer threads than this is not to blame. */
    MIN_BLAMED_THREADS = 64,
    REMEMBERED_KILLS = 64,
    /* Among more processes than this, the supervisor might not get the CPU in time. */
    CROWD = 128,
};

enum cause { TOO_MANY_THREADS, SHORT_OF_MEMORY, CANNOT_FORK };

static int64_t max_threads, max_processes, max_memory;
static int64_t next_check_at, next_probe_at;
/* Killed processes take a while to leave the counts, so after a stop only growth is cause for another. */
static int64_t resting_until, threads_at_rest;
static uint32_t killed[REMEMBERED_KILLS];
static size_t kill_count;

void set_flood_limits(int64_t threads, int64_t process_count, int64_t memory_bytes)
{
    max_threads = threads;
    max_processes = process_count;
    max_memory = memory_bytes;
}

static bool has_flood_limits(void)
{
    return max_threads > 0;
}

static bool was_killed(uint32_t command)
{
    for (size_t i = 0; command && i < REMEMBERED_KILLS; i++)
        if (killed[i] == command)
            return true;
    return false;
}

struct share {
    uint32_t command;
    int64_t size;
};

/* Returns the largest share, and sets `total` to the sum of all. Commands already killed have none. */
static struct share largest_share(size_t count, bool counts_threads, int64_t *total)
{
    static struct share shares[MAX_COMMANDS];
    struct share largest = {0};
    size_t used = 0;
    *total = 0;
    for (size_t i = 0; i < count; i++) {
        if (was_killed(processes[i].command))
            continue;
        size_t slot = 0;
        while (slot < used && shares[slot].command != processes[i].command)
            slot++;
        if (slot == MAX_COMMANDS)
            continue;
        if (slot == used)
            shares[used++] = (struct share){.command = processes[i].command};
        int64_t size = counts_threads && processes[i].threads > 1 ? processes[i].threads : 1;
        shares[slot].size += size;
        *total += size;
        if (shares[slot].size > largest.size)
            largest = shares[slot];
    }
    return largest;
}

static bool is_to_blame(enum cause cause, int64_t size, int64_t total, bool are_some_dying)
{
    switch (cause) {
    case TOO_MANY_THREADS:
        /* The cgroup also counts processes that are starting or ending, which a scan misses. */
        return total > max_threads - max_threads / 4;
    case SHORT_OF_MEMORY:
        return size > max_processes;
    default:
        return size >= MIN_BLAMED_THREADS && !are_some_dying;
    }
}

/* Always returns true. */
static bool stop_flood(enum cause cause)
{
    next_check_at = INT64_MAX;
    /* Everything is stopped first, or the scan would get a thousandth of the CPU and never catch up. */
    kill(-1, SIGSTOP);
    size_t count = scan_processes();
    bool are_some_dying = false;
    for (size_t i = 0; i < count; i++)
        are_some_dying |= was_killed(processes[i].command);
    int64_t total;
    struct share largest = largest_share(count, cause != SHORT_OF_MEMORY, &total);
    bool has_culprit = is_to_blame(cause, largest.size, total, are_some_dying);
    if (has_culprit) {
        killed[kill_count++ % REMEMBERED_KILLS] = largest.command;
        send_frame(REPLY_FLOOD, largest.command, largest.size, NULL, 0);
    }
    /* Children resume before their parents, so that no shell sees a job stop. */
    for (size_t i = count; i--;) {
        uint32_t command = processes[i].command;
        if (was_killed(command) || (has_culprit && command == largest.command))
            kill(processes[i].pid, SIGKILL);
        else if (!is_paused(command))
            kill(processes[i].pid, SIGCONT);
    }
    next_check_at = monotonic_ms() + CHECK_MS;
    resting_until = monotonic_ms() + REST_MS;
    threads_at_rest = thread_count() < 0 ? (int64_t)count : thread_count();
    return true;
}

void handle_failed_fork(void)
{
    if (has_flood_limits())
        stop_flood(CANNOT_FORK);
}

static bool can_fork(void)
{
    pid_t pid = fork();
    if (pid == 0)
        _exit(0);
    return pid > 0 || errno != EAGAIN;
}

bool check_for_flood(void)
{
    int64_t now = monotonic_ms();
    if (!has_flood_limits() || now < next_check_at)
        return false;
    next_check_at = now + CHECK_MS;
    int64_t threads = thread_count();
    if (threads < 0)
        threads = (int64_t)count_processes();
    if (threads > CROWD && !are_priorities_lowered() && count_processes() > CROWD)
        lower_all_priorities();
    if (now < resting_until && threads <= threads_at_rest + threads_at_rest / 8)
        return false;
    if (threads > max_threads)
        return stop_flood(TOO_MANY_THREADS);
    if (threads > max_processes && memory_held() > max_memory && (int64_t)count_processes() > max_processes)
        return stop_flood(SHORT_OF_MEMORY);
    if (threads <= PROBE_ABOVE || now < next_probe_at)
        return false;
    next_probe_at = now + REST_MS;
    return !can_fork() && stop_flood(CANNOT_FORK);
}
