/* Keeps the supervisor responsive among many busy processes.
 *
 * It may not raise its own priority. So once the sandbox is crowded, it lowers that of every other process
 * alike, which leaves the tasks' shares of the CPU as they were. */
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "supervisor.h"

enum { LOWEST_PRIORITY = 19, MAX_PASSES = 5, RESET_ON_FORK = 1, SLICE_NANOSECONDS = 100000 };

static bool is_lowered;

/* From Linux 6.12, a process with a short time slice runs as soon as it wakes. Older kernels ignore this. */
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

static bool lower_thread(id_t thread)
{
    return getpriority(PRIO_PROCESS, thread) < LOWEST_PRIORITY &&
           !setpriority(PRIO_PROCESS, thread, LOWEST_PRIORITY);
}

/* Returns whether it changed any. Only a process's own user may do this. */
static bool lower_threads(pid_t pid)
{
    char path[64];
    struct stat status;
    bool has_changed = false;
    snprintf(path, sizeof path, "/proc/%d/task", pid);
    DIR *folder = opendir(path);
    if (!folder)
        return false;
    bool has_switched = !fstat(dirfd(folder), &status) && status.st_uid && !seteuid(status.st_uid);
    for (struct dirent *entry; (entry = readdir(folder));)
        if (atoi(entry->d_name) > 1)
            has_changed |= lower_thread((id_t)atoi(entry->d_name));
    closedir(folder);
    if (has_switched && (seteuid(0) || prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)))
        _exit(1);
    return has_changed;
}

void lower_all_priorities(void)
{
    is_lowered = true;
    /* A process may fork before its turn comes, so this repeats until a pass changes nothing. */
    for (int pass = 0, has_changed = true; has_changed && pass < MAX_PASSES; pass++) {
        DIR *folder = opendir("/proc");
        if (!folder)
            return;
        has_changed = false;
        for (struct dirent *entry; (entry = readdir(folder));)
            if (atoi(entry->d_name) > 1)
                has_changed |= lower_threads(atoi(entry->d_name));
        closedir(folder);
    }
}

bool are_priorities_lowered(void)
{
    return is_lowered;
}

void match_lowered_priority(void)
{
    if (is_lowered)
        lower_thread(0);
}
