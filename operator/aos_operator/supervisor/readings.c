/* Reads the container's cgroup, through descriptors that were opened before any task's code ran. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "supervisor.h"

#define CGROUP "/sys/fs/cgroup/"

/* A charge that fails may be as large as a few huge pages, so the peak stops short of the limit. */
enum { LIMIT_MARGIN_BYTES = 8 << 20 };

static bool is_v2;
static int cpu = -1, memory_stat = -1, memory_events = -1, memory_usage = -1, memory_peak = -1,
           memory_limit = -1, cpu_quota = -1, cpu_period = -1, node_memory = -1;

static int open_file(const char *path)
{
    return open(path, O_RDONLY | O_CLOEXEC);
}

const char *open_readings(void)
{
    node_memory = open_file("/proc/meminfo");
    memory_usage = open_file(CGROUP "memory.current");
    is_v2 = memory_usage >= 0;
    if (is_v2) {
        cpu = open_file(CGROUP "cpu.stat");
        memory_events = open_file(CGROUP "memory.events");
        memory_stat = open_file(CGROUP "memory.stat");
        memory_peak = open_file(CGROUP "memory.peak");
        memory_limit = open_file(CGROUP "memory.max");
        cpu_quota = open_file(CGROUP "cpu.max");
    } else {
        cpu = open_file(CGROUP "cpuacct/cpuacct.usage");
        memory_stat = open_file(CGROUP "memory/memory.stat");
        memory_events = open_file(CGROUP "memory/memory.oom_control");
        memory_usage = open_file(CGROUP "memory/memory.usage_in_bytes");
        memory_peak = open_file(CGROUP "memory/memory.max_usage_in_bytes");
        memory_limit = open_file(CGROUP "memory/memory.limit_in_bytes");
        cpu_quota = open_file(CGROUP "cpu/cpu.cfs_quota_us");
        cpu_period = open_file(CGROUP "cpu/cpu.cfs_period_us");
    }
    if (cpu < 0 || memory_usage < 0)
        return "none";
    /* gVisor gives only the total, which includes mapped files. */
    if (memory_stat < 0)
        return "cgroup-total";
    return is_v2 ? "cgroup-v2" : "cgroup-v1";
}

/* Reads a file from its start. The text lasts until the thread's next call, and is empty on failure. */
static const char *read_text(int file)
{
    static _Thread_local char text[8192];
    ssize_t size = file < 0 ? 0 : pread(file, text, sizeof text - 1, 0);
    text[size > 0 ? size : 0] = '\0';
    return text;
}

/* Returns the number after `key` on the line that starts with it, or 0. */
int64_t number_after(const char *text, const char *key)
{
    for (const char *found = text; (found = strstr(found, key)); found++)
        if (found == text || found[-1] == '\n')
            return strtoll(found + strlen(key), NULL, 10);
    return 0;
}

int64_t oom_kills(void)
{
    return number_after(read_text(memory_events), "oom_kill ");
}

static int64_t read_number(int file)
{
    return strtoll(read_text(file), NULL, 10);
}

static int64_t nanoseconds(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

int64_t monotonic_ms(void)
{
    return nanoseconds(CLOCK_MONOTONIC) / 1000000;
}

int open_thread_counter(void)
{
    return open_file(is_v2 ? CGROUP "pids.current" : CGROUP "pids/pids.current");
}

int64_t thread_count(int counter)
{
    return counter < 0 ? (int64_t)count_processes() : read_number(counter);
}

static int64_t shared_bytes(const char *stat)
{
    return number_after(stat, is_v2 ? "shmem " : "total_shmem ");
}

/* The memory that the kernel cannot reclaim, including its own for page tables and stacks. */
int64_t memory_held(void)
{
    int64_t usage = read_number(memory_usage);
    const char *stat = read_text(memory_stat);
    return usage - number_after(stat, is_v2 ? "file " : "total_cache ") + shared_bytes(stat);
}

/* Returns 0 if there is no limit. */
static int64_t limit_in_millicores(void)
{
    char *rest;
    int64_t quota = strtoll(read_text(cpu_quota), &rest, 10);
    int64_t period = is_v2 ? strtoll(rest, NULL, 10) : read_number(cpu_period);
    return quota > 0 && period > 0 ? quota * 1000 / period : 0;
}

int64_t reply_with_sample(int64_t max_scan_ms)
{
    struct {
        int64_t cpu_nanoseconds, memory_bytes, oom_kills, has_reached_limit, limit_bytes, node_free_bytes,
            file_time, peak_bytes, limit_millicores, taken_at;
    } sample;
    /* The scan goes first, so that the readings are fresh even if it was slow. */
    add_threads_to_reply(max_scan_ms);
    const char *text = read_text(memory_stat);
    sample.memory_bytes = memory_stat < 0
                              ? read_number(memory_usage)
                              : number_after(text, is_v2 ? "anon " : "total_rss ") + shared_bytes(text);
    text = read_text(memory_events);
    sample.oom_kills = number_after(text, "oom_kill ");
    sample.has_reached_limit = number_after(text, "oom ") > 0;
    sample.limit_bytes = read_number(memory_limit);
    sample.limit_millicores = limit_in_millicores();
    /* cgroup v2 has a peak only from Linux 5.19. */
    sample.peak_bytes = memory_peak < 0 ? sample.limit_bytes : read_number(memory_peak);
    if (!is_v2)
        sample.has_reached_limit = sample.peak_bytes >= sample.limit_bytes - LIMIT_MARGIN_BYTES;
    sample.node_free_bytes = number_after(read_text(node_memory), "MemAvailable:") * 1024;
    /* No file that changes from now on gets an earlier time than this clock shows. */
    sample.file_time = nanoseconds(CLOCK_REALTIME_COARSE);
    sample.cpu_nanoseconds = is_v2 ? number_after(read_text(cpu), "usage_usec ") * 1000 : read_number(cpu);
    sample.taken_at = nanoseconds(CLOCK_MONOTONIC);
    add_to_reply(&sample, sizeof sample);
    return 0;
}
