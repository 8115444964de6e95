/* Reads and writes the sandbox's files. A link at the end of a path is never followed. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "supervisor.h"

enum {
    PROC_FILE_SYSTEM = 0x9fa0,
    /* A removal gives up after this many entries, since a process may be adding more. */
    MAX_REMOVALS = 2000000,
    OPEN_FOLDER = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC,
    /* O_NONBLOCK keeps a pipe or a lease from stalling the supervisor. */
    OPEN_FILE = O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC,
};

static int64_t nanoseconds(struct timespec time)
{
    /* Any process can set a modification time that does not fit. */
    int64_t limit = INT64_MAX / 1000000000 - 1;
    return time.tv_sec < 0 ? 0 : (time.tv_sec > limit ? limit : time.tv_sec) * 1000000000 + time.tv_nsec;
}

static bool is_dot(const char *name)
{
    return !strcmp(name, ".") || !strcmp(name, "..");
}

static int64_t add_entry(int folder, const char *path, const char *name)
{
    struct stat status;
    char target[PATH_MAX];
    if (fstatat(folder, path, &status, AT_SYMLINK_NOFOLLOW))
        return -errno;
    ssize_t target_size = S_ISLNK(status.st_mode) ? readlinkat(folder, path, target, sizeof target) : 0;
    if (target_size < 0)
        return -errno;
    struct {
        uint32_t mode, uid, gid, links;
        int64_t size, modified, changed;
        uint64_t inode;
        uint32_t name_size, target_size;
    } entry = {
        .mode = status.st_mode,
        .uid = status.st_uid,
        .gid = status.st_gid,
        .links = (uint32_t)status.st_nlink,
        .size = status.st_size,
        .modified = nanoseconds(status.st_mtim),
        .changed = nanoseconds(status.st_ctim),
        .inode = status.st_ino,
        .name_size = (uint32_t)strlen(name),
        .target_size = (uint32_t)target_size,
    };
    add_to_reply(&entry, sizeof entry);
    add_to_reply(name, entry.name_size);
    add_to_reply(target, entry.target_size);
    return 0;
}

int64_t reply_with_stat(const char *path)
{
    return add_entry(AT_FDCWD, path, "");
}

static DIR *open_folder(int parent, const char *path)
{
    int file = openat(parent, path, OPEN_FOLDER);
    DIR *folder = file < 0 ? NULL : fdopendir(file);
    if (file >= 0 && !folder)
        close(file);
    return folder;
}

int64_t reply_with_listing(const char *path, int64_t max_entries)
{
    DIR *folder = open_folder(AT_FDCWD, path);
    if (!folder)
        return -errno;
    int64_t count = 0;
    for (struct dirent *entry; count <= max_entries && (entry = readdir(folder));)
        if (!is_dot(entry->d_name) && add_entry(dirfd(folder), entry->d_name, entry->d_name) == 0)
            count++;
    closedir(folder);
    return count > max_entries ? -E2BIG : count;
}

/* These paths lead through no link, since a sandbox cannot change what is mounted on /proc. */
static bool describes_node(const char *path)
{
    return !strcmp(path, "/proc/cpuinfo") || !strcmp(path, "/proc/version") ||
           !strcmp(path, "/proc/sys/kernel/arch") || !strcmp(path, "/proc/sys/kernel/osrelease");
}

/* Opens only a regular file, and no other in /proc, where a linked folder could lead to the supervisor's own.
 */
static int open_regular(const char *path, int flags)
{
    struct stat status;
    struct statfs system;
    int file = open(path, flags | OPEN_FILE, 0600);
    if (file < 0)
        return -errno;
    if (!fstat(file, &status) && S_ISREG(status.st_mode) && !fstatfs(file, &system) &&
        (system.f_type != PROC_FILE_SYSTEM || describes_node(path)))
        return file;
    close(file);
    return -EINVAL;
}

int64_t reply_with_content(const char *path, int64_t offset)
{
    int file = open_regular(path, O_RDONLY);
    if (file < 0)
        return file;
    ssize_t size = pread(file, scratch, sizeof scratch, offset);
    int64_t result = size < 0 ? -errno : size;
    close(file);
    if (size > 0)
        add_to_reply(scratch, (size_t)size);
    return result;
}

int64_t reply_with_mounts(void)
{
    int file = open("/proc/self/mounts", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return -errno;
    for (ssize_t size; (size = read(file, scratch, sizeof scratch)) > 0;)
        add_to_reply(scratch, (size_t)size);
    close(file);
    return 0;
}

static void make_parents(const char *path)
{
    char parent[PATH_MAX];
    size_t size = strlen(path);
    if (size >= sizeof parent)
        return;
    memcpy(parent, path, size + 1);
    for (size_t i = 1; i < size; i++) {
        if (parent[i] == '/') {
            parent[i] = '\0';
            mkdir(parent, 0755);
            parent[i] = '/';
        }
    }
}

/* Like `mkdir -p`, it accepts a link to a folder. */
int64_t make_folder(const char *path)
{
    struct stat status;
    if (!stat(path, &status))
        return S_ISDIR(status.st_mode) ? 0 : -ENOTDIR;
    make_parents(path);
    return mkdir(path, 0755) ? -errno : 0;
}

static int64_t write_data(const char *path, const struct request *request, int64_t offset)
{
    /* A new file never writes through a hard link. A mounted file cannot be unlinked, and is emptied. */
    int file = open_regular(path, offset ? O_WRONLY : O_WRONLY | O_CREAT | O_TRUNC);
    if (file < 0)
        return file;
    int64_t result = 0;
    for (size_t done = 0; done < request->data_size && !result;) {
        ssize_t count = pwrite(file, request->data + done, request->data_size - done, offset + (int64_t)done);
        if (count < 0)
            result = -errno;
        else
            done += (size_t)count;
    }
    close(file);
    return result;
}

static int64_t create(const char *path, const struct request *request, mode_t mode, int64_t offset)
{
    const char *target = request->strings[1];
    switch (mode & S_IFMT) {
    case S_IFREG:
        return write_data(path, request, offset);
    case S_IFDIR:
        return mkdir(path, 0700) && errno != EEXIST ? -errno : 0;
    case S_IFLNK:
        return symlink(target, path) ? -errno : 0;
    case S_IFIFO:
    case S_IFSOCK:
        return mknod(path, mode, 0) ? -errno : 0;
    case 0:
        return link(target, path) ? -errno : 0;
    default:
        return -EINVAL;
    }
}

/* Makes a file of the mode's type, or a hard link if it has none, in place of anything but a folder.
 * With an offset it adds to an earlier file. A negative modification time means now. */
int64_t put(const struct request *request)
{
    const char *path = request->strings[0];
    const int64_t *numbers = request->numbers;
    mode_t mode = (mode_t)numbers[0];
    int64_t modified = numbers[3], offset = numbers[4];
    if (offset < 0 || offset > INT64_MAX - MAX_PAYLOAD_BYTES)
        return -EINVAL;
    if (!offset)
        unlink(path);
    int64_t result = create(path, request, mode, offset);
    if (result == -ENOENT) {
        make_parents(path);
        result = create(path, request, mode, offset);
    }
    if (result || !(mode & S_IFMT))
        return result;
    struct timespec time = {.tv_sec = modified / 1000000000, .tv_nsec = modified % 1000000000};
    /* A change of owner clears the setuid bit, so it comes first. */
    if (lchown(path, (uid_t)numbers[1], (gid_t)numbers[2]) || (!S_ISLNK(mode) && chmod(path, mode & 07777)) ||
        (modified >= 0 && utimensat(AT_FDCWD, path, (struct timespec[]){time, time}, AT_SYMLINK_NOFOLLOW)))
        return -errno;
    return 0;
}

/* Empties a folder, but for a subfolder that is not empty, which it opens and returns. */
static DIR *empty_or_descend(DIR *folder, int64_t *budget, int *error)
{
    for (struct dirent *entry; !*error && (entry = readdir(folder));) {
        if (is_dot(entry->d_name))
            continue;
        if (--*budget < 0)
            *error = E2BIG;
        else if (unlinkat(dirfd(folder), entry->d_name, 0) &&
                 unlinkat(dirfd(folder), entry->d_name, AT_REMOVEDIR) && errno != ENOENT) {
            DIR *inner = errno == ENOTEMPTY ? open_folder(dirfd(folder), entry->d_name) : NULL;
            if (inner)
                return inner;
            *error = errno;
        }
    }
    return NULL;
}

/* It holds one folder open at a time and builds no path, so no depth is too great for it. */
int64_t remove_tree(const char *path)
{
    if (!unlink(path) || errno == ENOENT || errno == ENOTDIR || !rmdir(path))
        return 0;
    DIR *folder = open_folder(AT_FDCWD, path);
    int error = folder ? 0 : errno;
    for (int64_t depth = 0, budget = MAX_REMOVALS; folder;) {
        DIR *next = empty_or_descend(folder, &budget, &error);
        if (next)
            depth++;
        else if (!error && depth-- > 0)
            next = open_folder(dirfd(folder), "..");
        closedir(folder);
        folder = next;
    }
    if (error)
        return -error;
    return rmdir(path) ? -errno : 0;
}
