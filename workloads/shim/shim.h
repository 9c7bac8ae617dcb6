/* SPDX-License-Identifier: LGPL-2.1-only */
/*
 * The shim, which dna-runner --loop preloads into an unmodified periodic
 * program.  It turns the waits of one thread, the periodic thread, into the
 * ends of jobs.  docs/loops.md gives the rules.
 *
 * Xen decides when a wait ends, so the program gets a clock of its own, on
 * which each wait takes as long as it asked for.  Times here are nanoseconds of
 * CLOCK_MONOTONIC as the program sees it, unless they are called real.
 */

#ifndef DNA_SHIM_H
#define DNA_SHIM_H

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#define NS_PER_S    1000000000LL
#define NEVER       INT64_MAX

/* The C library's function of this name. */
#define REAL(name) ({                                       \
    static typeof(name) *real_;                             \
    real_ ?: (real_ = dlsym(RTLD_NEXT, #name));             \
})

/* Times are cut to 95 years, so that sums of three cannot overflow. */
static inline int64_t to_ns(const struct timespec *time)
{
    const int64_t max_s = 3000000000;

    return (time->tv_sec < max_s ? time->tv_sec : max_s) * NS_PER_S +
           time->tv_nsec;
}

static inline struct timespec from_ns(int64_t ns)
{
    return (struct timespec){ ns / NS_PER_S, ns % NS_PER_S };
}

static inline bool is_valid(const struct timespec *time)
{
    return time && time->tv_sec >= 0 && time->tv_nsec >= 0 &&
           time->tv_nsec < NS_PER_S;
}

#pragma GCC visibility push(hidden)

/* clock.c */
bool is_shifted(clockid_t clock);
int64_t real_now(clockid_t clock);
int64_t program_now(void);
int64_t program_deadline(clockid_t clock, bool absolute,
                         const struct timespec *time);
struct timespec real_deadline(const struct timespec *time);
void stop_clock_at(int64_t deadline);
void restart_clock(int64_t real_release);

/* jobs.c */
bool is_periodic_thread(bool has_deadline);
void next_job(int64_t deadline);
bool await_job(void);

#pragma GCC visibility pop

#endif /* DNA_SHIM_H */
