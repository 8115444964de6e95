/* What the supervisor's source files offer each other. An int64_t result is a negated errno on failure. */
#pragma once

#include <poll.h>
#include <sys/types.h>

#include "wire.h"

/* readings.c: the container's cgroup */
const char *open_readings(void);
int64_t reply_with_sample(void);
int64_t thread_count(void); /* -1 if the cgroup does not tell */
int64_t memory_held(void);
int64_t monotonic_ms(void);
int64_t number_after(const char *text, const char *key);

/* files.c */
int64_t reply_with_stat(const char *path);
int64_t reply_with_listing(const char *path, int64_t max_entries);
int64_t reply_with_content(const char *path, int64_t offset);
int64_t reply_with_mounts(void);
int64_t put(const struct request *request);
int64_t make_folder(const char *path);
int64_t remove_tree(const char *path);

/* commands.c */
enum { MAX_COMMANDS = 4096 };
void prepare_commands(void);
int64_t start_command(const struct request *request);
void release_command(uint32_t id);
void set_paused(uint32_t id, bool is_paused);
bool is_paused(uint32_t id);
/* Returns the command whose first process has or had this pid, or 0. */
uint32_t command_led_by(pid_t pid, bool must_be_running);
void reap_children(void);
/* Fills in one entry for each command's output, and returns their number. */
size_t watch_outputs(struct pollfd *entries);
void read_outputs(const struct pollfd *entries, size_t count);
void flush_overdue_outputs(void);

/* processes.c */
struct process {
    int32_t pid, parent, session;
    uint32_t command; /* 0 if it belongs to none */
    int32_t threads;
    int32_t state;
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

/* priority.c */
void shorten_time_slice(void);
void lower_all_priorities(void);
bool are_priorities_lowered(void);
void match_lowered_priority(void); /* for a new command */

/* flood.c: stops fork bombs */
void set_flood_limits(int64_t threads, int64_t process_count, int64_t memory_bytes);
/* Returns whether it used `processes`. */
bool check_for_flood(void);
void handle_failed_fork(void);
