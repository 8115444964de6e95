/* Joins a command's standard input and output to the proctor, for a protocol that both of them speak.
 *
 * Nothing is dropped, and nothing is buffered here. Output is read only when the proctor asks for more, so a
 * command that floods it blocks. */
#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "supervisor.h"

void close_end(int *end)
{
    if (*end >= 0)
        close(*end);
    *end = -1;
}

int open_pipe(int *ours, int *theirs, bool is_input, uid_t user)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC))
        return -1;
    *ours = ends[is_input];
    *theirs = ends[!is_input];
    fcntl(*ours, F_SETFL, O_NONBLOCK);
    /* Only the pipe's owner can open it again, as /dev/stdout for example. */
    (void)!fchown(*theirs, user, (gid_t)-1);
    return 0;
}

int64_t write_to_pipe(const struct pipes *pipes, const char *data, size_t size)
{
    ssize_t count = write(pipes->input, data, size);
    return count < 0 ? -errno : count;
}

size_t read_from_pipe(struct pipes *pipes, uint32_t id)
{
    ssize_t size = read(pipes->output, scratch, sizeof scratch);
    if (size == 0)
        close_end(&pipes->output);
    if (size <= 0)
        return 0;
    if (id) {
        send_frame(REPLY_PIPED, id, 0, scratch, (size_t)size);
        pipes->is_wanted = false;
    }
    return (size_t)size;
}

void drain_pipe(struct pipes *pipes, uint32_t id)
{
    int waiting = 0;
    if (pipes->output >= 0)
        ioctl(pipes->output, FIONREAD, &waiting);
    for (size_t done = 0, size = 1; size && done < (size_t)waiting; done += size)
        size = read_from_pipe(pipes, id);
}
