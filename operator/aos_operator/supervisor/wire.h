/* The frames that the supervisor and the proctor exchange. proctor/sandbox/wire.py is the other end.
 *
 * Numbers are little-endian. A request's payload is zero-terminated strings, followed by raw data. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    REQUEST_NUMBERS = 6,
    REQUEST_HEADER_BYTES = 3 * 4 + REQUEST_NUMBERS * 8, /* payload size, id, operation, numbers */
    REPLY_HEADER_BYTES = 3 * 4 + 8,                     /* payload size, id, kind, value */
    MAX_PAYLOAD_BYTES = 2 << 20,
    MAX_STRINGS = 8192,
    CHUNK_BYTES = 128 << 10,
};

/* Each comment lists the request's numbers, and after the semicolon its strings. */
enum operation {
    /* uid, gid, delay in ms, arguments, variables, wanted pid; folder, groups, program, both lists */
    OP_START,
    OP_RELEASE,        /* command */
    OP_SIGNAL_COMMAND, /* command, signal */
    OP_SIGNAL_PROCESS, /* pid or -1 for all, signal */
    OP_PROCESSES,
    OP_LIMIT,  /* threads, processes, memory in bytes, copies */
    OP_SAMPLE, /* milliseconds for the scan of threads */
    OP_MOUNTS,
    OP_STAT,        /* ; path */
    OP_LIST,        /* most entries; path */
    OP_READ,        /* offset; path */
    OP_PUT,         /* mode, uid, gid, modification time, offset; path, link target */
    OP_MAKE_FOLDER, /* ; path */
    OP_REMOVE,      /* ; path */
    OP_CANARY,      /* ; host, allowed port, forbidden port */
    OP_START_PIPED, /* as OP_START, but standard input and output are pipes to the proctor */
    OP_WRITE_PIPE,  /* command; the result is how much of the data the pipe took */
    OP_READ_PIPE,   /* command; one REPLY_PIPED follows when there is output */
    OPERATIONS,
};

enum reply_kind {
    REPLY_HELLO,  /* id: uid; value: pid; payload: token, source of readings, folder, variables */
    REPLY_PART,   /* more of a request's payload follows */
    REPLY_DONE,   /* value: the result, or a negated errno */
    REPLY_OUTPUT, /* id: command; value: bytes that were dropped before this payload */
    REPLY_EXIT,   /* id: command; value: its exit code, or 128 plus the signal */
    REPLY_FLOOD,  /* id: a command that was killed for its number of processes; value: that number */
    REPLY_PIPED,  /* id: a piped command; payload: some of its standard output */
};

struct request {
    uint32_t id;
    enum operation operation;
    int64_t numbers[REQUEST_NUMBERS];
    char *strings[MAX_STRINGS];
    const char *data;
    size_t data_size;
};

/* Returns the size of the payload that follows a header, or -1 if it is over the limit. */
int64_t payload_size(const char *header);
/* Fills in a request, whose strings then point into `payload`. Returns false if it is malformed. */
bool parse_request(const char *header, char *payload, size_t size, struct request *request);

/* The socket to the proctor. If it fails, the supervisor exits, which ends the sandbox. */
extern int connection;
void receive(void *buffer, size_t size);
void send_frame(enum reply_kind kind, uint32_t id, int64_t value, const void *payload, size_t size);

/* A request is answered by begin_reply, any number of add_to_reply, and end_reply. */
void begin_reply(uint32_t id);
void add_to_reply(const void *data, size_t size);
void end_reply(int64_t value);

/* Working space for one read from a file or a pipe. */
extern char scratch[CHUNK_BYTES];
