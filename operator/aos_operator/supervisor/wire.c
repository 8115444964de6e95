#include "wire.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "frames are copied, not converted");

int connection = -1;
char scratch[CHUNK_BYTES];

static uint32_t reply_id;
static char reply[CHUNK_BYTES];
static size_t reply_size;

int64_t payload_size(const char *header)
{
    uint32_t size;
    memcpy(&size, header, sizeof size);
    return size <= MAX_PAYLOAD_BYTES ? (int64_t)size : -1;
}

static int64_t string_count(const struct request *request)
{
    int64_t arguments = request->numbers[3], variables = request->numbers[4];
    switch (request->operation) {
    case OP_START:
    case OP_START_PIPED:
        if (arguments < 0 || arguments > MAX_STRINGS || variables < 0 || variables > MAX_STRINGS)
            return -1;
        return 3 + arguments + variables;
    case OP_CANARY:
        return 3;
    case OP_PUT:
        return 2;
    case OP_STAT:
    case OP_LIST:
    case OP_READ:
    case OP_MAKE_FOLDER:
    case OP_REMOVE:
        return 1;
    default:
        return 0;
    }
}

bool parse_request(const char *header, char *payload, size_t size, struct request *request)
{
    uint32_t operation;
    memcpy(&request->id, header + 4, sizeof request->id);
    memcpy(&operation, header + 8, sizeof operation);
    memcpy(request->numbers, header + 12, sizeof request->numbers);
    if (operation >= OPERATIONS)
        return false;
    request->operation = (enum operation)operation;

    int64_t count = string_count(request);
    if (count < 0 || count >= MAX_STRINGS)
        return false;
    size_t offset = 0;
    for (int64_t i = 0; i < count; i++) {
        const char *end = memchr(payload + offset, '\0', size - offset);
        if (!end)
            return false;
        request->strings[i] = payload + offset;
        offset = (size_t)(end - payload) + 1;
    }
    request->strings[count] = NULL;
    request->data = payload + offset;
    request->data_size = size - offset;
    return true;
}

void receive(void *buffer, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = read(connection, (char *)buffer + done, size - done);
        if (count > 0)
            done += (size_t)count;
        else if (count == 0 || errno != EINTR)
            _exit(0);
    }
}

static void send_all(const void *data, size_t size, int flags)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = send(connection, (const char *)data + done, size - done, MSG_NOSIGNAL | flags);
        if (count >= 0)
            done += (size_t)count;
        else if (errno != EINTR)
            _exit(0);
    }
}

void send_frame(enum reply_kind kind, uint32_t id, int64_t value, const void *payload, size_t size)
{
    uint32_t words[] = {(uint32_t)size, id, kind};
    char header[REPLY_HEADER_BYTES];
    memcpy(header, words, sizeof words);
    memcpy(header + sizeof words, &value, sizeof value);
    send_all(header, sizeof header, size ? MSG_MORE : 0);
    send_all(payload, size, 0);
}

void begin_reply(uint32_t id)
{
    reply_id = id;
    reply_size = 0;
}

void add_to_reply(const void *data, size_t size)
{
    if (reply_size + size > sizeof reply) {
        send_frame(REPLY_PART, reply_id, 0, reply, reply_size);
        reply_size = 0;
    }
    if (size > sizeof reply) {
        send_frame(REPLY_PART, reply_id, 0, data, size);
        return;
    }
    memcpy(reply + reply_size, data, size);
    reply_size += size;
}

void end_reply(int64_t value)
{
    send_frame(REPLY_DONE, reply_id, value, reply, reply_size);
}
