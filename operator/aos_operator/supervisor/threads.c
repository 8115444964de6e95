/* Reports how long each of the sandbox's threads has wanted a CPU, and how long the node's were idle. */
#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "supervisor.h"

/* Reads the start of a file into `scratch`, zero-terminated. It is empty on failure. */
static const char *read_start(int folder, const char *path)
{
    int file = openat(folder, path, O_RDONLY | O_CLOEXEC);
    ssize_t size = file < 0 ? 0 : read(file, scratch, 255);
    if (file >= 0)
        close(file);
    scratch[size > 0 ? size : 0] = '\0';
    return scratch;
}

static int64_t node_idle_nanoseconds(void)
{
    int64_t idle = 0, waiting_for_disk = 0;
    sscanf(read_start(AT_FDCWD, "/proc/stat"), "cpu %*s %*s %*s %" SCNd64 " %" SCNd64, &idle,
           &waiting_for_disk);
    return (idle + waiting_for_disk) * (1000000000 / sysconf(_SC_CLK_TCK));
}

/* Returns the number of CPUs on which a thread may run. */
static int allowed_cpus(pid_t id)
{
    cpu_set_t set;
    return sched_getaffinity(id, sizeof set, &set) ? 0 : CPU_COUNT(&set);
}

/* Returns false if the deadline came first. */
static bool add_threads_of(pid_t pid, int cpus, int64_t deadline)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task", pid);
    DIR *folder = opendir(path);
    if (!folder)
        return true;
    struct dirent *entry;
    while ((entry = readdir(folder)) && monotonic_ms() < deadline) {
        int id = atoi(entry->d_name);
        int64_t running, waiting;
        snprintf(path, sizeof path, "%d/schedstat", id);
        if (id && sscanf(read_start(dirfd(folder), path), "%" SCNd64 " %" SCNd64, &running, &waiting) == 2)
            add_to_reply((int64_t[]){id, running + waiting, allowed_cpus(id) < cpus}, 3 * sizeof(int64_t));
    }
    bool is_complete = !entry;
    closedir(folder);
    return is_complete;
}

/* Adds each thread's id, the nanoseconds for which it has run or waited to run, and whether it is pinned to
 * some of the CPUs. A last pair has whether those are all the threads, and the node's idle time. Among many
 * busy threads the supervisor gets little CPU, so the scan stops after `max_ms`. */
void add_threads_to_reply(int64_t max_ms)
{
    int64_t deadline = monotonic_ms() + (int32_t)max_ms;
    DIR *folder = opendir("/proc");
    bool is_complete = folder;
    int cpus = allowed_cpus(0);
    for (struct dirent *entry; is_complete && (entry = readdir(folder));) {
        pid_t pid = atoi(entry->d_name);
        is_complete = pid <= 1 || add_threads_of(pid, cpus, deadline);
    }
    if (folder)
        closedir(folder);
    add_to_reply((int64_t[]){is_complete, node_idle_nanoseconds()}, 2 * sizeof(int64_t));
}
