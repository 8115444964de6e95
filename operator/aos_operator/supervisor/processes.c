/* Finds the sandbox's processes and the command that each belongs to. Nothing here forks.
 *
 * A process belongs to the same command as its parent. An orphan is known by its session, or else by a mark
 * that survives exec, setsid, a new user and an empty environment: the soft limit on file locks, which Linux
 * does not enforce. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "supervisor.h"

enum { MAX_PROCESSES = 65536, MAX_ARGUMENT_BYTES = 4096, MAX_SIGNAL_ROUNDS = 100, SHELLS_STOP_MS = 1000 };
enum { FORKED_WITHOUT_EXEC = 0x40 };
static const int64_t FIRST_MARK = INT64_C(1) << 40;
static const uint32_t UNKNOWN = UINT32_MAX;

struct process processes[MAX_PROCESSES];

void mark_as_command(uint32_t id)
{
    struct rlimit limit;
    if (!getrlimit(RLIMIT_LOCKS, &limit)) {
        limit.rlim_cur = (rlim_t)(FIRST_MARK + id);
        setrlimit(RLIMIT_LOCKS, &limit);
    }
}

/* Reads the start of a file of the process into `scratch`, zero-terminated, and returns its size. */
static size_t read_process_file(pid_t pid, const char *name)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = file < 0 ? 0 : read(file, scratch, MAX_ARGUMENT_BYTES);
    if (file >= 0)
        close(file);
    size = size < 0 ? 0 : size;
    scratch[size] = '\0';
    return (size_t)size;
}

static bool read_process(pid_t pid, struct process *process)
{
    read_process_file(pid, "stat");
    /* The process chooses its name, which is in brackets and may hold some. */
    const char *fields = strrchr(scratch, ')');
    char state;
    unsigned flags;
    *process = (struct process){.pid = pid, .command = UNKNOWN};
    if (!fields ||
        sscanf(fields,
               ") %c %" SCNd32 " %*s %" SCNd32 " %*s %*s %u %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s"
               " %" SCNd32 " %*s %" SCNu64 " %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %" SCNu64,
               &state, &process->parent, &process->session, &flags, &process->threads, &process->started,
               &process->ignored_signals) != 7)
        return false;
    process->state = state;
    process->is_fork = flags & FORKED_WITHOUT_EXEC;
    return true;
}

static size_t read_processes(bool in_full)
{
    size_t count = 0;
    DIR *folder = opendir("/proc");
    if (!folder)
        return 0;
    for (struct dirent *entry; count < MAX_PROCESSES && (entry = readdir(folder));) {
        pid_t pid = atoi(entry->d_name);
        if (pid > 1 && (!in_full || read_process(pid, &processes[count])))
            count++;
    }
    closedir(folder);
    return count;
}

size_t count_processes(void)
{
    return read_processes(false);
}

static int by_pid(const void *left, const void *right)
{
    return *(const int32_t *)left - *(const int32_t *)right;
}

static uint32_t command_without_parent(const struct process *process)
{
    uint32_t command = command_led_by(process->session, false);
    /* A command's first process has neither session nor mark until it has had the CPU. */
    if (command || (command = command_led_by(process->pid, true)))
        return command;
    read_process_file(process->pid, "limits");
    int64_t limit = number_after(scratch, "Max file locks ");
    return limit > FIRST_MARK && limit < FIRST_MARK + UNKNOWN ? (uint32_t)(limit - FIRST_MARK) : 0;
}

size_t scan_processes(void)
{
    size_t count = read_processes(true);
    qsort(processes, count, sizeof *processes, by_pid);
    for (size_t i = 0; i < count; i++) {
        struct process *top = &processes[i];
        const struct process *maker = bsearch(&top->parent, processes, count, sizeof *processes, by_pid);
        top->is_copy = top->is_fork && (!maker || maker->is_fork);
        /* The steps are counted, since pids that were reused during the scan could form a cycle. */
        for (size_t step = 0; top->command == UNKNOWN && step < count; step++) {
            struct process *parent = bsearch(&top->parent, processes, count, sizeof *processes, by_pid);
            if (!parent)
                break;
            top = parent;
        }
        if (top->command == UNKNOWN)
            top->command = command_without_parent(top);
        processes[i].command = top->command;
    }
    return count;
}

static void add_process_file(pid_t pid, const char *name)
{
    uint32_t size = (uint32_t)read_process_file(pid, name);
    add_to_reply(&size, sizeof size);
    add_to_reply(scratch, size);
}

int64_t reply_with_processes(void)
{
    size_t count = scan_processes();
    for (size_t i = 0; i < count; i++) {
        add_to_reply(&processes[i], sizeof *processes);
        read_process_file(processes[i].pid, "status");
        add_to_reply(&(uint32_t){(uint32_t)number_after(scratch, "Uid:")}, sizeof(uint32_t));
        add_process_file(processes[i].pid, "comm");
        add_process_file(processes[i].pid, "cmdline");
    }
    return (int64_t)count;
}

/* A shell that saw its job stop would put that in the background, so it must be the first to stop.
 * A shell with job control ignores SIGTTOU. */
static void wait_until_stopped_if_shell(struct process process, int *milliseconds_left)
{
    if (!(process.ignored_signals >> (SIGTTOU - 1) & 1))
        return;
    while (read_process(process.pid, &process) && !strchr("TtZX", process.state) &&
           (*milliseconds_left)-- > 0)
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
}

/* Stops each process as it is found, so that none can fork out of reach, until a scan finds no new one.
 * Then sends the signal to all, and returns their number. */
int64_t signal_command(uint32_t id, int signal_number)
{
    static int32_t found[MAX_PROCESSES];
    size_t count = 0;
    int milliseconds_left = SHELLS_STOP_MS; /* counted in naps, since the container may be throttled */
    if (!id)
        return -EINVAL;
    for (int round = 0; round < MAX_SIGNAL_ROUNDS; round++) {
        size_t known = count, scanned = scan_processes();
        for (size_t i = 0; i < scanned && count < MAX_PROCESSES; i++) {
            const struct process *process = &processes[i];
            if (process->command != id || bsearch(&process->pid, found, known, sizeof *found, by_pid))
                continue;
            if (signal_number != SIGCONT)
                kill(process->pid, SIGSTOP);
            if (signal_number == SIGSTOP)
                wait_until_stopped_if_shell(*process, &milliseconds_left);
            found[count++] = process->pid;
        }
        if (count == known || signal_number == SIGCONT)
            break;
        qsort(found, count, sizeof *found, by_pid);
    }
    for (size_t i = count; i--;)
        kill(found[i], signal_number);
    set_paused(id, signal_number == SIGSTOP);
    return (int64_t)count;
}
