// Preloaded into the agent: a wall clock and a disk that a test controls through a shared file.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/timex.h>
#include <threads.h>
#include <time.h>
#include <unistd.h>

#define REAL(name) static __typeof__(name) *real; if (!real) real = dlsym(RTLD_NEXT, #name)

static volatile struct {
    int64_t shift_s, is_synced, skips_syncs, failing_syncs, sync_ms, status, maxerror, esterror, offset,
        reboots;
} *control;

__attribute__((constructor)) static void map(void) {
    int file = open(getenv("KERNEL_SHIM"), O_RDWR);
    control = mmap(NULL, sizeof *control, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
}

int clock_gettime(clockid_t clock, struct timespec *time) {
    REAL(clock_gettime);
    int result = real(clock, time);
    if (clock == CLOCK_REALTIME && control) time->tv_sec += control->shift_s;
    return result;
}

int gettimeofday(struct timeval *time, void *zone) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    *time = (struct timeval){now.tv_sec, now.tv_nsec / 1000};
    return 0;
}

time_t time(time_t *out) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return out ? *out = now.tv_sec : now.tv_sec;
}

int open64(const char *path, int flags, ...) {
    REAL(open64);
    va_list rest;
    va_start(rest, flags);
    int mode = va_arg(rest, int);
    va_end(rest);
    if (!control || !control->reboots || strcmp(path, "/proc/sys/kernel/random/boot_id")) return real(path, flags, mode);
    int file = memfd_create("boot_id", 0);
    dprintf(file, "boot-%ld\n", (long)control->reboots);
    lseek(file, 0, SEEK_SET);
    return file;
}

int adjtimex(struct timex *state) {
    state->status = control->status;
    state->maxerror = control->maxerror;
    state->esterror = control->esterror;
    state->offset = control->offset;
    return control->is_synced ? TIME_OK : TIME_ERROR;
}

// As in the kernel, a wait for a wall time lasts longer if the clock is set back during it.
#define WAIT(timed_out)                                                        \
    for (;;) {                                                                 \
        int64_t shift = control->shift_s;                                      \
        struct timespec real_end = {end->tv_sec - shift, end->tv_nsec};        \
        int result = real(condition, mutex, &real_end);                        \
        if (result != timed_out || control->shift_s >= shift) return result;   \
    }

int pthread_cond_timedwait(pthread_cond_t *condition, pthread_mutex_t *mutex, const struct timespec *end) {
    REAL(pthread_cond_timedwait);
    WAIT(ETIMEDOUT)
}

int cnd_timedwait(cnd_t *condition, mtx_t *mutex, const struct timespec *end) {
    REAL(cnd_timedwait);
    WAIT(thrd_timedout)
}

#define SYNC(name)                                                             \
    int name(int file) {                                                       \
        REAL(name);                                                            \
        if (control->failing_syncs > 0) {                                      \
            control->failing_syncs--;                                          \
            errno = EIO;                                                       \
            return -1;                                                         \
        }                                                                      \
        usleep(1000 * control->sync_ms);                                       \
        return control->skips_syncs ? 0 : real(file);                          \
    }

SYNC(fsync)
SYNC(fdatasync)
