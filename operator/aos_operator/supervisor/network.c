/* Connects to the proctor, and tests whether the container can reach an address. */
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
    /* Several are tried at once, so that one lost packet is not mistaken for a firewall. */
    ATTEMPTS = 3,
};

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

int64_t can_reach(const char *host, const char *port, int64_t timeout_ms)
{
    struct addrinfo *address = parse_address(host, port);
    if (!address)
        return -EINVAL;
    struct pollfd attempts[ATTEMPTS];
    nfds_t count = 0;
    for (int i = 0; i < ATTEMPTS; i++) {
        int file = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
        if (file >= 0 && (!connect(file, address->ai_addr, address->ai_addrlen) || errno == EINPROGRESS))
            attempts[count++] = (struct pollfd){.fd = file, .events = POLLOUT};
        else if (file >= 0)
            close(file);
    }
    freeaddrinfo(address);
    bool is_reached = false, is_answered = count && poll(attempts, count, (int)timeout_ms) > 0;
    for (nfds_t i = 0; i < count; i++) {
        is_reached |= is_answered && attempts[i].revents == POLLOUT;
        close(attempts[i].fd);
    }
    return is_reached;
}
