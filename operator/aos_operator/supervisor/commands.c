/* Starts commands, and forwards their output and their exit codes. */
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "supervisor.h"

/* The proctor keeps only the first and last 256 KiB of a command's output. So beyond the start, output goes
 * into a ring, and only what is in the ring is sent at intervals. A flood then costs what `cat` would. */
enum { TAIL_BYTES = 256 << 10, DIRECT_BYTES = 2 * TAIL_BYTES, RINGS = 3, FLUSH_MS = 100 };
enum { MAX_GROUPS = 1024, MAX_WANTED_PID = 30000 };

struct ring {
    uint64_t size; /* of all that was read into it since it was taken */
    int64_t flush_at;
    struct command *owner;
    char data[TAIL_BYTES];
};

struct command {
    uint32_t id; /* 0 in a free slot */
    pid_t pid;
    int output; /* -1 once every writer has closed it */
    bool has_ended, is_released, is_paused;
    uint64_t output_size;
    struct ring *ring;
    struct pipes pipes;
};

/* A command's ends of its pipes. */
struct streams {
    int input, output, error;
};

static struct command commands[MAX_COMMANDS];
static size_t slots_used;
static struct command *watched[2 * MAX_COMMANDS]; /* by entry of watch_outputs */
static struct ring rings[RINGS];
static int null_device = -1;
static pid_t latest_pid = 1 + SENTINELS;

void prepare_commands(void)
{
    null_device = open("/dev/null", O_RDONLY | O_CLOEXEC);
}

static struct command *find(uint32_t id)
{
    for (size_t i = 0; i < slots_used; i++)
        if (commands[i].id == id)
            return &commands[i];
    return NULL;
}

static void free_if_done(struct command *command)
{
    if (command->has_ended && command->is_released && command->output < 0 && command->pipes.output < 0)
        command->id = 0;
}

uint32_t command_led_by(pid_t pid, bool must_be_running)
{
    for (size_t i = 0; i < slots_used; i++)
        if (commands[i].id && commands[i].pid == pid && !(must_be_running && commands[i].has_ended))
            return commands[i].id;
    return 0;
}

void set_paused(uint32_t id, bool paused)
{
    struct command *command = id ? find(id) : NULL;
    if (command)
        command->is_paused = paused;
}

bool is_paused(uint32_t id)
{
    struct command *command = id ? find(id) : NULL;
    return command && command->is_paused;
}

/* Exits with the codes that a shell uses. */
static _Noreturn void fail(const char *action, const char *subject)
{
    int error = errno;
    dprintf(STDERR_FILENO, "cannot %s %s: %s\n", action, subject, strerror(error));
    _exit(error == ENOENT ? 127 : 126);
}

static void become(uid_t uid, gid_t gid, char *group_list)
{
    gid_t groups[MAX_GROUPS];
    size_t count = 0;
    for (char *end; count < MAX_GROUPS && *group_list; group_list = end + (*end != '\0'))
        groups[count++] = (gid_t)strtoul(group_list, &end, 10);
    if (setgroups(count, groups) || setresgid(gid, gid, gid) || setresuid(uid, uid, uid))
        fail("become", "its user");
}

static _Noreturn void run_in_child(const struct request *request, struct streams streams)
{
    enum { SHELL_WORDS = 4 };
    static char *arguments[SHELL_WORDS + MAX_STRINGS];
    memcpy(arguments, (char *[]){"sh", "-c", "exec \"$@\"", "sh"}, SHELL_WORDS * sizeof *arguments);
    char *const *strings = request->strings;
    size_t argument_count = (size_t)request->numbers[3];
    int64_t delay = request->numbers[2];
    sigset_t none;

    close(connection);
    dup2(streams.input < 0 ? null_device : streams.input, STDIN_FILENO);
    dup2(streams.output < 0 ? streams.error : streams.output, STDOUT_FILENO);
    dup2(streams.error, STDERR_FILENO);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    setsid();
    mark_as_command(request->id);
    if (chdir(strings[0]))
        fail("enter", strings[0]);
    become((uid_t)request->numbers[0], (gid_t)request->numbers[1], strings[1]);
    if (delay > 0)
        nanosleep(&(struct timespec){.tv_sec = delay / 1000, .tv_nsec = delay % 1000 * 1000000}, NULL);
    if (!argument_count)
        _exit(0);
    memcpy(arguments + SHELL_WORDS, strings + 3, argument_count * sizeof *arguments);
    environ = (char **)strings + 3 + argument_count;
    execvp(strings[2], arguments + SHELL_WORDS);
    /* A script without a first line of #! is the shell's to run. */
    if (errno == ENOEXEC)
        execv("/bin/sh", arguments);
    fail("run", strings[2]);
}

/* Makes `wanted` the next pid, in a container where nothing else forks. */
static void use_up_pids_below(int64_t wanted)
{
    while (latest_pid + 1 < wanted && wanted <= MAX_WANTED_PID) {
        pid_t pid = fork_and_exit();
        /* It is killed, since it might be stopped before it can exit. */
        if (pid < 0 || kill(pid, SIGKILL) || waitpid(pid, NULL, 0) < 0 || pid < latest_pid)
            return;
        latest_pid = pid;
    }
}

static bool open_streams(const struct request *request, struct command *ours, struct streams *theirs)
{
    uid_t user = (uid_t)request->numbers[0];
    if (open_pipe(&ours->output, &theirs->error, false, user))
        return false;
    return request->operation != OP_START_PIPED ||
           !(open_pipe(&ours->pipes.input, &theirs->input, true, user) ||
             open_pipe(&ours->pipes.output, &theirs->output, false, user));
}

/* The request's id becomes the command's. Returns the pid of its first process. */
int64_t start_command(const struct request *request)
{
    if (!request->id || find(request->id))
        return -EINVAL;
    struct command *command = find(0);
    if (!command && slots_used == MAX_COMMANDS)
        return -EMFILE;
    struct command started = {.id = request->id, .pid = -1, .output = -1, .pipes = {-1, -1, false}};
    struct streams streams = {-1, -1, -1};
    bool is_open = open_streams(request, &started, &streams);
    if (is_open) {
        make_folder(request->strings[0]);
        use_up_pids_below(request->numbers[5]);
        if ((started.pid = fork()) == 0)
            run_in_child(request, streams);
    }
    int error = errno;
    close_end(&streams.input);
    close_end(&streams.output);
    close_end(&streams.error);
    if (started.pid < 0) {
        close_end(&started.output);
        close_end(&started.pipes.input);
        close_end(&started.pipes.output);
        if (is_open)
            stop_flood(true);
        return -error;
    }
    if (!command)
        command = &commands[slots_used++];
    *command = started;
    return latest_pid = started.pid;
}

int64_t write_input(const struct request *request)
{
    struct command *command = request->numbers[0] ? find((uint32_t)request->numbers[0]) : NULL;
    return command ? write_to_pipe(&command->pipes, request->data, request->data_size) : -ESRCH;
}

int64_t want_piped_output(uint32_t id)
{
    struct command *command = id ? find(id) : NULL;
    if (!command)
        return -ESRCH;
    command->pipes.is_wanted = true;
    return 0;
}

static void flush(struct command *command)
{
    struct ring *ring = command->ring;
    if (!ring)
        return;
    size_t end = ring->size % TAIL_BYTES;
    if (ring->size >= TAIL_BYTES)
        send_frame(REPLY_OUTPUT, command->id, (int64_t)(ring->size - TAIL_BYTES), ring->data + end,
                   TAIL_BYTES - end);
    send_frame(REPLY_OUTPUT, command->id, 0, ring->data, end);
    ring->owner = NULL;
    command->ring = NULL;
}

bool flush_overdue_outputs(void)
{
    bool is_any_held = false;
    for (size_t i = 0; i < RINGS; i++) {
        if (rings[i].owner && rings[i].flush_at <= monotonic_ms())
            flush(rings[i].owner);
        is_any_held |= rings[i].owner != NULL;
    }
    return is_any_held;
}

/* Output is sent whole while every ring is taken. */
static void take_ring(struct command *command)
{
    for (size_t i = 0; i < RINGS && !command->ring; i++) {
        if (!rings[i].owner) {
            command->ring = &rings[i];
            rings[i].owner = command;
            rings[i].size = 0;
            rings[i].flush_at = monotonic_ms() + FLUSH_MS;
        }
    }
}

/* Reads once, and returns the number of bytes. A released command's output is read and dropped, or a server
 * that it left running would block or die of SIGPIPE. */
static size_t read_output(struct command *command)
{
    if (command->output < 0)
        return 0;
    if (!command->is_released && command->output_size >= DIRECT_BYTES)
        take_ring(command);
    struct ring *ring = command->ring;
    size_t position = ring ? ring->size % TAIL_BYTES : 0;
    ssize_t size = ring ? read(command->output, ring->data + position, TAIL_BYTES - position)
                        : read(command->output, scratch, sizeof scratch);
    if (size == 0)
        close_end(&command->output);
    if (size <= 0)
        return 0;
    command->output_size += (uint64_t)size;
    if (ring)
        ring->size += (uint64_t)size;
    else if (!command->is_released)
        send_frame(REPLY_OUTPUT, command->id, 0, scratch, (size_t)size);
    return (size_t)size;
}

/* Sends what has been written so far, and does not wait for a process that goes on writing. */
static void drain(struct command *command)
{
    int waiting = 0;
    if (command->output >= 0)
        ioctl(command->output, FIONREAD, &waiting);
    for (size_t done = 0, size = 1; size && done < (size_t)waiting; done += size)
        size = read_output(command);
    flush(command);
}

void release_command(uint32_t id)
{
    struct command *command = id ? find(id) : NULL;
    if (command) {
        drain(command);
        close_end(&command->pipes.input);
        command->is_released = true;
        free_if_done(command);
    }
}

void reap_children(void)
{
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        uint32_t id = command_led_by(pid, true);
        struct command *command = id ? find(id) : NULL;
        if (!command)
            continue;
        drain(command);
        drain_pipe(&command->pipes, command->is_released ? 0 : id);
        command->has_ended = true;
        send_frame(REPLY_EXIT, id, WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), NULL, 0);
        free_if_done(command);
    }
}

size_t watch_outputs(struct pollfd *entries)
{
    size_t count = 0;
    for (struct command *command = commands; command < commands + slots_used; command++) {
        bool is_read = command->pipes.is_wanted || command->is_released;
        int files[] = {command->output, is_read ? command->pipes.output : -1};
        for (size_t i = 0; command->id && i < 2; i++) {
            if (files[i] >= 0) {
                watched[count] = command;
                entries[count++] = (struct pollfd){.fd = files[i], .events = POLLIN};
            }
        }
    }
    return count;
}

void read_outputs(const struct pollfd *entries, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct command *command = watched[i];
        if (!entries[i].revents)
            continue;
        if (entries[i].fd == command->output)
            read_output(command);
        else
            read_from_pipe(&command->pipes, command->is_released ? 0 : command->id);
        free_if_done(command);
    }
}
