/* What the supervisor's source files offer each other. An int64_t result is a negated errno on failure. */
#pragma once

#include <poll.h>
#include <sys/types.h>

#include "wire.h"

/* readings.c: the container's cgroup */
const char *open_readings(void);
int64_t reply_with_sample(int64_t max_scan_ms);
int open_thread_counter(void);
int64_t thread_count(int counter); /* of processes, if the cgroup has no counter */
int64_t memory_held(void);
int64_t oom_kills(void);
int64_t monotonic_ms(void);
int64_t number_after(const char *text, const char *key);

/* threads.c */
void add_threads_to_reply(int64_t max_ms);

/* network.c: a host is a numeric address */
int connect_to_proctor(const char *host, const char *port); /* returns -1 on failure */
int64_t try_canary(const char *host, const char *allowed_port, const char *forbidden_port);

/* files.c */
int64_t reply_with_stat(const char *path);
int64_t reply_with_listing(const char *path, int64_t max_entries);
int64_t reply_with_content(const char *path, int64_t offset);
int64_t reply_with_mounts(void);
int64_t put(const struct request *request);
int64_t make_folder(const char *path);
int64_t remove_tree(const char *path);

/* pipes.c: an end is -1 if it is closed, or the command has no such pipe */
struct pipes {
    int input, output;
    bool is_wanted; /* the proctor has asked for more output */
};
void close_end(int *end);
int open_pipe(int *ours, int *theirs, bool is_input, uid_t user); /* returns -1 on failure */
int64_t write_to_pipe(const struct pipes *pipes, const char *data, size_t size);
/* Reads once, and returns the number of bytes. They are sent as command `id`'s, or dropped if that is 0. */
size_t read_from_pipe(struct pipes *pipes, uint32_t id);
void drain_pipe(struct pipes *pipes, uint32_t id);

/* commands.c */
enum { MAX_COMMANDS = 4096 };
void prepare_commands(void);
int64_t start_command(const struct request *request);
void release_command(uint32_t id);
int64_t write_input(const struct request *request);
int64_t want_piped_output(uint32_t id);
void set_paused(uint32_t id, bool is_paused);
bool is_paused(uint32_t id);
/* Returns the command whose first process has or had this pid, or 0. */
uint32_t command_led_by(pid_t pid, bool must_be_running);
void reap_children(void);
/* Fills in one entry for each open output, at most two for a command, and returns their number. */
size_t watch_outputs(struct pollfd *entries);
void read_outputs(const struct pollfd *entries, size_t count);
/* Returns whether any output is still held back. */
bool flush_overdue_outputs(void);

/* processes.c */
struct process {
    int32_t pid, parent, session;
    uint32_t command; /* 0 if it belongs to none */
    int32_t threads;
    int16_t state;
    bool is_fork;             /* it has not called exec */
    bool is_copy;             /* a fork whose parent is one too, or is gone */
    uint64_t started;         /* in clock ticks since boot */
    uint64_t ignored_signals; /* a bit for each */
};
extern struct process processes[];
void mark_as_command(uint32_t id);
size_t count_processes(void);
/* Fills in `processes`, in order of pid and without the supervisor, and returns their number. */
size_t scan_processes(void);
int64_t reply_with_processes(void);
int64_t signal_command(uint32_t id, int signal_number);

/* sentinels.c and flood.c: stop fork bombs */
enum flood_cause { NO_FLOOD, TOO_MANY_THREADS, SHORT_OF_MEMORY, TOO_MANY_COPIES, CANNOT_FORK };
extern struct flood_limits {
    _Atomic int64_t threads;                 /* in the sandbox; 0 while there are no limits */
    _Atomic int64_t processes, memory_bytes; /* of one command, once the sandbox holds that much memory */
    _Atomic int64_t copies;                  /* of one command */
} flood_limits;
enum { SENTINELS = 16 };
void shorten_time_slice(void);
pid_t fork_and_exit(void);
/* Returns a descriptor that becomes readable when they have stopped everything, or -1. */
int open_alarm(void);
/* Lets the running sentinels end, and starts new ones if there are limits. */
int64_t restart_sentinels(void);
enum flood_cause read_alarm(void);
/* Until that time, only growth beyond that many threads raises another alarm. */
void rest_sentinels(int64_t until, int64_t threads);
void stop_flood(bool cannot_fork);
