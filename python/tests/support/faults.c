// For LD_PRELOAD: strikes at the Nth call that changes a file below one folder.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static char watched[PATH_MAX];
static int target, fault;
static atomic_int calls;

// With a `signal` of 0 the call fails with ENOSPC. `folder` is absolute and ends in a slash.
void arm(const char *folder, int step, int signal) {
    snprintf(watched, sizeof watched, "%s", folder);
    target = step;
    fault = signal;
    calls = 0;
    // A stopped child must not outlive the test.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
}

int calls_seen(void) { return calls; }

// `path` is relative to `fd`, and NULL stands for `fd` itself.
static int is_watched(int fd, const char *path) {
    char link[32], base[PATH_MAX] = "", full[2 * PATH_MAX];
    if (!*watched) return 0;
    if (!path || *path != '/') {
        snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
        if (readlink(fd == AT_FDCWD ? "/proc/self/cwd" : link, base, sizeof base - 1) < 0) return 0;
    }
    snprintf(full, sizeof full, "%s%s%s", base, *base ? "/" : "", path ? path : "");
    return strncmp(full, watched, strlen(watched)) == 0;
}

static int is_due(int fd, const char *path) { return is_watched(fd, path) && ++calls == target; }

// Whether the call is to fail. One that was only stopped goes on.
static int strike(void) {
    if (fault) raise(fault);
    errno = ENOSPC;
    return !fault;
}

static int fails(int fd, const char *path) { return is_due(fd, path) && strike(); }

static int open_checked(int dir, const char *path, int flags, va_list rest) {
    mode_t mode = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
    if ((flags & (O_WRONLY | O_RDWR | O_CREAT)) && fails(dir, path)) return -1;
    return REAL(openat64)(dir, path, flags, mode);
}

#define OPEN(signature, dir)                           \
    int signature {                                    \
        va_list rest;                                  \
        va_start(rest, flags);                         \
        int fd = open_checked(dir, path, flags, rest); \
        va_end(rest);                                  \
        return fd;                                     \
    }

OPEN(open(const char *path, int flags, ...), AT_FDCWD)
OPEN(open64(const char *path, int flags, ...), AT_FDCWD)
OPEN(openat(int dir, const char *path, int flags, ...), dir)
OPEN(openat64(int dir, const char *path, int flags, ...), dir)

// A write that is struck leaves half of its bytes behind.
ssize_t write(int fd, const void *bytes, size_t count) {
    if (is_due(fd, NULL)) {
        if (fault != SIGSTOP && REAL(write)(fd, bytes, count / 2) < 0) return -1;
        if (strike()) return -1;
    }
    return REAL(write)(fd, bytes, count);
}

ssize_t pwrite(int fd, const void *bytes, size_t count, off_t at) {
    return fails(fd, NULL) ? -1 : REAL(pwrite)(fd, bytes, count, at);
}

ssize_t pwrite64(int fd, const void *bytes, size_t count, off64_t at) {
    return fails(fd, NULL) ? -1 : REAL(pwrite64)(fd, bytes, count, at);
}

ssize_t writev(int fd, const struct iovec *pieces, int count) {
    return fails(fd, NULL) ? -1 : REAL(writev)(fd, pieces, count);
}

ssize_t copy_file_range(int from, off64_t *from_at, int to, off64_t *to_at, size_t count, unsigned flags) {
    return fails(to, NULL) ? -1 : REAL(copy_file_range)(from, from_at, to, to_at, count, flags);
}

// Only a power cut would show that these flush nothing, and the disk would take most of the test's time.
int fsync(int fd) { return fails(fd, NULL) ? -1 : 0; }
int fdatasync(int fd) { return fails(fd, NULL) ? -1 : 0; }

int link(const char *from, const char *to) { return fails(AT_FDCWD, to) ? -1 : REAL(link)(from, to); }

int linkat(int from_dir, const char *from, int to_dir, const char *to, int flags) {
    return fails(to_dir, to) ? -1 : REAL(linkat)(from_dir, from, to_dir, to, flags);
}

int rename(const char *from, const char *to) { return fails(AT_FDCWD, to) ? -1 : REAL(rename)(from, to); }

int renameat(int from_dir, const char *from, int to_dir, const char *to) {
    return fails(to_dir, to) ? -1 : REAL(renameat)(from_dir, from, to_dir, to);
}

int renameat2(int from_dir, const char *from, int to_dir, const char *to, unsigned flags) {
    return fails(to_dir, to) ? -1 : REAL(renameat2)(from_dir, from, to_dir, to, flags);
}

int unlink(const char *path) { return fails(AT_FDCWD, path) ? -1 : REAL(unlink)(path); }
int unlinkat(int dir, const char *path, int flags) { return fails(dir, path) ? -1 : REAL(unlinkat)(dir, path, flags); }
int mkdir(const char *path, mode_t mode) { return fails(AT_FDCWD, path) ? -1 : REAL(mkdir)(path, mode); }
