/* Connects to the proctor, and tests whether the container's NetworkPolicy is enforced. */
#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "supervisor.h"

enum {
    RETRY_MS = 20,
    PROCTOR_TIMEOUT_MS = 600000,
    /* There are several, so that a lost packet is not mistaken for a firewall. */
    ROUNDS = 4,
    ALLOWED_TIMEOUT_MS = 2500,
    MARGIN_MS = 5, /* for packets that overtake each other */
};

/* In the order of Enforcement, in stream/terms.py. */
enum verdict { CANARY_BLOCKED, CANARY_SILENT, CANARY_REACHED };

static struct addrinfo *parse_address(const char *host, const char *port)
{
    struct addrinfo hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM}, *found;
    return getaddrinfo(host, port, &hints, &found) ? NULL : found;
}

int connect_to_proctor(const char *host, const char *port)
{
    struct addrinfo *address = parse_address(host, port);
    if (!address) {
        errno = EINVAL;
        return -1;
    }
    int file;
    for (int64_t deadline = monotonic_ms() + PROCTOR_TIMEOUT_MS;;) {
        file = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (file < 0 || !connect(file, address->ai_addr, address->ai_addrlen))
            break;
        close(file);
        file = -1;
        if (monotonic_ms() > deadline)
            break;
        nanosleep(&(struct timespec){.tv_nsec = RETRY_MS * 1000000}, NULL);
    }
    freeaddrinfo(address);
    if (file >= 0)
        setsockopt(file, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return file;
}

/* Returns what to poll. Its fd is -1 if the connection was turned away at once. */
static struct pollfd begin_connection(int file, const struct addrinfo *address)
{
    bool has_begun = !connect(file, address->ai_addr, address->ai_addrlen) || errno == EINPROGRESS;
    return (struct pollfd){.fd = has_begun ? file : -1, .events = POLLOUT};
}

/* Waits until one of the attempts has connected, all have failed, or the time is up. */
static bool any_connects(struct pollfd *attempts, nfds_t count, int64_t timeout_ms)
{
    for (int64_t deadline = monotonic_ms() + timeout_ms;;) {
        bool is_pending = false;
        for (nfds_t i = 0; i < count; i++) {
            if (attempts[i].revents == POLLOUT)
                return true;
            if (attempts[i].revents)
                attempts[i].fd = -1;
            is_pending |= attempts[i].fd >= 0;
        }
        int64_t left = deadline - monotonic_ms();
        if (!is_pending || !poll(attempts, count, left > 0 ? (int)left : 0))
            return false;
    }
}

/* A dropped packet has no answer to wait for. So each attempt on the forbidden port is followed by a whole
 * handshake with the allowed port of the same host, which an open port would have been ahead of. The kernel
 * completes handshakes, so a stall of this process or of the canary cannot pass for a firewall. */
static enum verdict race(const int *files, const struct addrinfo *allowed, const struct addrinfo *forbidden)
{
    struct pollfd attempts[ROUNDS];
    int64_t fastest_ms = ALLOWED_TIMEOUT_MS;
    for (int i = 0; i < ROUNDS; i++) {
        attempts[i] = begin_connection(files[2 * i], forbidden);
        int64_t started = monotonic_ms();
        struct pollfd witness = begin_connection(files[2 * i + 1], allowed);
        if (!any_connects(&witness, 1, ALLOWED_TIMEOUT_MS))
            return CANARY_SILENT;
        int64_t taken = monotonic_ms() - started;
        fastest_ms = taken < fastest_ms ? taken : fastest_ms;
    }
    return any_connects(attempts, ROUNDS, MARGIN_MS + 2 * fastest_ms) ? CANARY_REACHED : CANARY_BLOCKED;
}

int64_t try_canary(const char *host, const char *allowed_port, const char *forbidden_port)
{
    struct addrinfo *allowed = parse_address(host, allowed_port),
                    *forbidden = parse_address(host, forbidden_port);
    int files[2 * ROUNDS], count = 0;
    while (allowed && forbidden && count < 2 * ROUNDS &&
           (files[count] = socket(allowed->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)) >= 0)
        count++;
    enum verdict verdict = count == 2 * ROUNDS ? race(files, allowed, forbidden) : CANARY_SILENT;
    while (count)
        close(files[--count]);
    if (allowed)
        freeaddrinfo(allowed);
    if (forbidden)
        freeaddrinfo(forbidden);
    return verdict;
}
