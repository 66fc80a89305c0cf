// For LD_PRELOAD: makes each read of a blob take as long as a photo would, in slow motion and with no processor time.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <math.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/uio.h>
#include <time.h>

static atomic_long typical_nanoseconds, slept_nanoseconds;
static atomic_ulong draws;

void slow_down(long nanoseconds) { typical_nanoseconds = nanoseconds; }

long slept(void) { return slept_nanoseconds; }

static double uniform(void) {
    uint64_t bits = ++draws * 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return ((bits >> 11) + 1) * 0x1p-53;
}

static long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

// ferrosql asks with this whether a file is cached, and would then copy from a mapping, which nothing here slows.
ssize_t preadv2(int file, const struct iovec *buffers, int count, off_t offset, int flags) { return -1; }

ssize_t preadv(int file, const struct iovec *buffers, int count, off_t offset) {
    if (typical_nanoseconds) {
        // Log-normal, and one photo in 500 is from a camera and twenty times as large.
        double normal = sqrt(-2 * log(uniform())) * cos(2 * M_PI * uniform());
        long wanted = typical_nanoseconds * (uniform() < 0.002 ? 20 : exp(0.7 * normal)), start = now();
        nanosleep(&(struct timespec){wanted / 1000000000, wanted % 1000000000}, NULL);
        slept_nanoseconds += now() - start;
    }
    return ((__typeof__(&preadv))dlsym(RTLD_NEXT, "preadv"))(file, buffers, count, offset);
}
