/* The supervisor: a sandbox's first process, which carries out the proctor's requests.
 *
 * It is static, uses none of the image's programs, and can sample and kill when nothing more can be forked.
 * The proctor makes the decisions.
 *
 *     aos-init serve           connect to the proctor, which is on loopback unless AOS_SUPERVISOR_HOST is set
 *     aos-init install PATH    copy this program, and then the file FROM if FROM TO follows
 *     aos-init idle            wait for ever
 *
 * With AOS_IDLE_AS=NAME it idles whatever its arguments are, under that process name. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "supervisor.h"

#define HOST_VARIABLE "AOS_SUPERVISOR_HOST"
#define PORT_VARIABLE "AOS_SUPERVISOR_PORT"
#define TOKEN_VARIABLE "AOS_SUPERVISOR_TOKEN"

enum { TICK_MS = 20, LAST_SAMPLE_MS = 3000, SPARE_GID = 65533 };

static _Noreturn void die(const char *action)
{
    fprintf(stderr, "the supervisor cannot %s: %s\n", action, strerror(errno));
    exit(1);
}

static int install(const char *from, const char *to)
{
    int source = open(from, O_RDONLY), target = open(to, O_WRONLY | O_CREAT | O_TRUNC, 0755);
    ssize_t size = -1;
    while (source >= 0 && target >= 0 && (size = read(source, scratch, sizeof scratch)) > 0)
        if (write(target, scratch, (size_t)size) != size)
            break;
    if (size || fchmod(target, 0755) || close(target) || close(source))
        die("copy a program");
    return 0;
}

/* Root in the sandbox has no CAP_SYS_PTRACE or CAP_SYS_RESOURCE. So it cannot open the memory or the
 * descriptors of a process that is not dumpable, nor set the limits of one whose group ids differ from each
 * other. A limit on CPU time would make the kernel kill the supervisor, and earn the agent a retry. */
static void protect_self(void)
{
    if ((!getuid() && setresgid(getgid(), getgid(), SPARE_GID)) || prctl(PR_SET_DUMPABLE, 0, 0, 0, 0))
        die("protect itself");
}

static char payload[MAX_PAYLOAD_BYTES];

static size_t append(size_t size, const char *text)
{
    size_t length = strlen(text) + 1;
    if (size + length > sizeof payload)
        return size;
    memcpy(payload + size, text, length);
    return size + length;
}

static void say_hello(const char *token, const char *readings)
{
    char folder[PATH_MAX];
    size_t size = append(append(append(0, token), readings), getcwd(folder, sizeof folder) ? folder : "/");
    unsetenv(HOST_VARIABLE);
    unsetenv(PORT_VARIABLE);
    unsetenv(TOKEN_VARIABLE);
    for (char **variable = environ; *variable; variable++)
        size = append(size, *variable);
    send_frame(REPLY_HELLO, getuid(), getpid(), payload, size);
}

static int64_t signal_process(int64_t pid, int64_t signal_number)
{
    if ((pid != -1 && pid <= 1) || pid > INT_MAX)
        return -EINVAL;
    return kill((pid_t)pid, (int)signal_number) ? -errno : 0;
}

static int64_t carry_out(const struct request *request)
{
    const int64_t *numbers = request->numbers;
    const char *path = request->strings[0];
    switch (request->operation) {
    case OP_START:
    case OP_START_PIPED:
        return start_command(request);
    case OP_WRITE_PIPE:
        return write_input(request);
    case OP_READ_PIPE:
        return want_piped_output((uint32_t)numbers[0]);
    case OP_RELEASE:
        release_command((uint32_t)numbers[0]);
        return 0;
    case OP_SIGNAL_COMMAND:
        return signal_command((uint32_t)numbers[0], (int)numbers[1]);
    case OP_SIGNAL_PROCESS:
        return signal_process(numbers[0], numbers[1]);
    case OP_PROCESSES:
        return reply_with_processes();
    case OP_LIMIT:
        flood_limits.processes = numbers[1];
        flood_limits.memory_bytes = numbers[2];
        flood_limits.copies = (int32_t)numbers[3];
        flood_limits.threads = numbers[0];
        return restart_sentinels();
    case OP_SAMPLE:
        return reply_with_sample(numbers[0]);
    case OP_MOUNTS:
        return reply_with_mounts();
    case OP_STAT:
        return reply_with_stat(path);
    case OP_LIST:
        return reply_with_listing(path, numbers[0]);
    case OP_READ:
        return reply_with_content(path, numbers[0]);
    case OP_PUT:
        return put(request);
    case OP_MAKE_FOLDER:
        return make_folder(path);
    case OP_REMOVE:
        return remove_tree(path);
    case OP_CANARY:
        return try_canary(path, request->strings[1], request->strings[2]);
    default:
        return -EINVAL;
    }
}

/* Returns whether it answered. */
static bool answer_request(bool only_samples)
{
    static struct request request;
    char header[REQUEST_HEADER_BYTES];
    receive(header, sizeof header);
    int64_t size = payload_size(header);
    if (size < 0) {
        errno = EMSGSIZE;
        die("read a request");
    }
    receive(payload, (size_t)size);
    bool is_valid = parse_request(header, payload, (size_t)size, &request);
    if (only_samples && !(is_valid && request.operation == OP_SAMPLE))
        return false;
    begin_reply(request.id);
    end_reply(is_valid ? carry_out(&request) : -EINVAL);
    return true;
}

/* The kernel drops every signal from inside the container that its first process does not handle. */
static int watch_children(void)
{
    sigset_t signals;
    for (int number = 1; number < SIGRTMIN; number++)
        signal(number, SIG_DFL);
    sigemptyset(&signals);
    sigaddset(&signals, SIGPIPE); /* from a command that has closed its input */
    sigaddset(&signals, SIGCHLD);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    sigdelset(&signals, SIGPIPE);
    int file = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
    if (file < 0)
        die("watch its children");
    return file;
}

/* On cgroup v2 the kernel kills a whole container for memory, and elsewhere only one process. So that a score
 * does not depend on the node, the rest follows here. One last sample shows whose limit was reached, and the
 * request after it shows that the proctor has read it. */
static _Noreturn void end_after_oom_kill(void)
{
    struct pollfd requests = {.fd = connection, .events = POLLIN};
    bool is_sampled = false;
    kill(-1, SIGKILL);
    for (int64_t deadline = monotonic_ms() + LAST_SAMPLE_MS; monotonic_ms() < deadline;) {
        if (poll(&requests, 1, TICK_MS) <= 0)
            continue;
        if (is_sampled)
            break;
        is_sampled = answer_request(true);
    }
    _exit(128 + SIGKILL);
}

static _Noreturn void serve(int children, int alarm)
{
    enum { REQUESTS, CHILDREN, ALARM, OUTPUTS };
    static struct pollfd entries[OUTPUTS + 2 * MAX_COMMANDS];
    entries[REQUESTS] = (struct pollfd){.fd = connection, .events = POLLIN};
    entries[CHILDREN] = (struct pollfd){.fd = children, .events = POLLIN};
    entries[ALARM] = (struct pollfd){.fd = alarm, .events = POLLIN};
    for (int64_t kills_at_start = oom_kills();;) {
        int timeout = flush_overdue_outputs() ? TICK_MS : -1;
        size_t outputs = watch_outputs(entries + OUTPUTS);
        if (poll(entries, OUTPUTS + outputs, timeout) < 0)
            continue;
        if (oom_kills() > kills_at_start)
            end_after_oom_kill();
        if (entries[ALARM].revents)
            stop_flood(read_alarm() == CANNOT_FORK);
        read_outputs(entries + OUTPUTS, outputs);
        if (entries[CHILDREN].revents && read(children, scratch, sizeof scratch) > 0)
            reap_children();
        if (entries[REQUESTS].revents)
            answer_request(false);
    }
}

int main(int count, char **arguments)
{
    const char *name = getenv("AOS_IDLE_AS"), *port = getenv(PORT_VARIABLE), *token = getenv(TOKEN_VARIABLE);
    if (name || (count == 2 && !strcmp(arguments[1], "idle"))) {
        prctl(PR_SET_NAME, name ? name : "idle", 0, 0, 0);
        (void)!write(STDOUT_FILENO, "idle\n", 5);
        for (;;)
            pause();
    }
    if (count == 2 && !strcmp(arguments[1], "exit"))
        return 0;
    if ((count == 3 || count == 5) && !strcmp(arguments[1], "install"))
        return install("/proc/self/exe", arguments[2]) || (count == 5 && install(arguments[3], arguments[4]));
    if (count != 2 || strcmp(arguments[1], "serve") || !port || !token) {
        fputs("usage: aos-init install PATH, aos-init idle|exit, or aos-init serve with " PORT_VARIABLE
              " and " TOKEN_VARIABLE "\n",
              stderr);
        return 2;
    }
    protect_self();
    shorten_time_slice();
    umask(022);
    prepare_commands();
    int children = watch_children();
    const char *readings = open_readings();
    const char *host = getenv(HOST_VARIABLE);
    if ((connection = connect_to_proctor(host ? host : "127.0.0.1", port)) < 0)
        die("reach the proctor");
    say_hello(token, readings);
    /* Any other process could be killed by the agent, and could signal processes outside the sandbox. */
    if (getpid() != 1 || chdir("/"))
        return 1;
    int alarm = open_alarm();
    if (alarm < 0)
        die("make an eventfd");
    serve(children, alarm);
}
