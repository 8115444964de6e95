/* Kills the command that has the most processes when the sandbox passes the limits that the proctor set.
 *
 * This cannot wait for the proctor: a fork bomb doubles faster than a request can be answered. */
#include <signal.h>
#include <unistd.h>

#include "supervisor.h"

enum {
    /* Killed processes take a while to leave the counts. */
    REST_MS = 250,
    /* When the pod's limit is reached, a command with fewer threads than this is not to blame. */
    MIN_BLAMED_THREADS = 64,
    REMEMBERED_KILLS = 64,
};

static uint32_t killed[REMEMBERED_KILLS];
static size_t kill_count;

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

static int64_t size_of(const struct process *process, enum flood_cause cause)
{
    if (cause == TOO_MANY_COPIES)
        return process->is_copy;
    return cause != SHORT_OF_MEMORY && process->threads > 1 ? process->threads : 1;
}

/* Returns the largest share, and sets `total` to the sum of all. Commands already killed have none. */
static struct share largest_share(size_t count, enum flood_cause cause, int64_t *total)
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
        int64_t size = size_of(&processes[i], cause);
        shares[slot].size += size;
        *total += size;
        if (shares[slot].size > largest.size)
            largest = shares[slot];
    }
    return largest;
}

static bool is_to_blame(enum flood_cause cause, int64_t size, int64_t total)
{
    switch (cause) {
    case TOO_MANY_THREADS:
        return total > flood_limits.threads;
    case SHORT_OF_MEMORY:
        return size > flood_limits.processes && memory_held() > flood_limits.memory_bytes;
    case TOO_MANY_COPIES:
        return size > flood_limits.copies;
    default:
        return size >= MIN_BLAMED_THREADS;
    }
}

void stop_flood(bool cannot_fork)
{
    /* Everything is stopped, or the scan would get a thousandth of the CPU and never catch up. */
    kill(-1, SIGSTOP);
    size_t count = scan_processes();
    bool are_some_dying = false;
    for (size_t i = 0; i < count; i++)
        are_some_dying |= was_killed(processes[i].command);
    int counter = open_thread_counter();
    int64_t threads = thread_count(counter);
    close(counter);
    /* The sandbox has grown since the alarm, so every cause is considered. */
    struct share largest = {0};
    bool has_culprit = false;
    for (enum flood_cause it = TOO_MANY_THREADS;
         flood_limits.threads > 0 && it <= CANNOT_FORK && !has_culprit; it++) {
        int64_t total;
        largest = largest_share(count, it, &total);
        has_culprit =
            is_to_blame(it, largest.size, total) && (it != CANNOT_FORK || (cannot_fork && !are_some_dying));
    }
    if (has_culprit) {
        killed[kill_count++ % REMEMBERED_KILLS] = largest.command;
        send_frame(REPLY_FLOOD, largest.command, largest.size, NULL, 0);
    }
    for (size_t i = 0; i < count; i++)
        if (was_killed(processes[i].command) || (has_culprit && processes[i].command == largest.command))
            kill(processes[i].pid, SIGKILL);
    /* Where nobody is to blame, only growth is cause to stop everything again. */
    rest_sentinels(has_culprit || are_some_dying ? monotonic_ms() + REST_MS : INT64_MAX, threads);
    /* One call resumes them all, so that no shell sees a job stop. */
    kill(-1, SIGCONT);
    for (size_t i = 0; i < count; i++)
        if (is_paused(processes[i].command))
            kill(processes[i].pid, SIGSTOP);
}
