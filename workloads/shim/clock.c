/* SPDX-License-Identifier: LGPL-2.1-only */
/*
 * The program's clocks.  Between jobs they run up to the time at which the
 * program asked to wake, and stop there.  They go on from that time at the next
 * release.  All clocks but those of CPU time are shifted by the same amount.
 */

#include "shim.h"

#include <mqueue.h>
#include <pthread.h>
#include <semaphore.h>
#include <threads.h>
#include <sys/time.h>

/* The program's time is the real time less @lag, but at most @limit. */
static _Atomic int64_t lag, limit = NEVER;

int64_t real_now(clockid_t clock)
{
    struct timespec time = { };

    REAL(clock_gettime)(clock, &time);

    return to_ns(&time);
}

/* Returns the program's time, and how far that is @behind the real time. */
static int64_t read_clock(int64_t *behind)
{
    int64_t seen_lag, seen_limit, real;

    /* A lock would not do, since signal handlers read the clock too. */
    do {
        seen_lag = lag;
        seen_limit = limit;
        real = real_now(CLOCK_MONOTONIC);
    } while ( seen_lag != lag || seen_limit != limit );

    *behind = real - seen_lag > seen_limit ? real - seen_limit : seen_lag;

    return real - *behind;
}

int64_t program_now(void)
{
    int64_t behind;

    return read_clock(&behind);
}

static int64_t program_time(clockid_t clock)
{
    int64_t behind, time = read_clock(&behind);

    return clock == CLOCK_MONOTONIC ? time : real_now(clock) - behind;
}

bool is_shifted(clockid_t clock)
{
    return clock >= 0 && clock <= CLOCK_TAI &&
           clock != CLOCK_PROCESS_CPUTIME_ID && clock != CLOCK_THREAD_CPUTIME_ID;
}

/* When a wait for @time on @clock would end. */
int64_t program_deadline(clockid_t clock, bool absolute,
                         const struct timespec *time)
{
    if ( absolute && clock == CLOCK_MONOTONIC )
        return to_ns(time);

    return to_ns(time) - (absolute ? program_time(clock) : 0) + program_now();
}

/* Translate one of the program's absolute times for the kernel. */
struct timespec real_deadline(const struct timespec *time)
{
    int64_t behind, real;

    if ( !is_valid(time) )
        return *time;

    read_clock(&behind);
    real = to_ns(time) + behind;

    return from_ns(real > 0 ? real : 1);
}

void stop_clock_at(int64_t deadline)
{
    int64_t time = program_now();

    limit = deadline > time ? deadline : time;
}

void restart_clock(int64_t real_release)
{
    lag = real_release - limit;
    limit = NEVER;
}

int clock_gettime(clockid_t clock, struct timespec *time)
{
    if ( !is_shifted(clock) )
        return REAL(clock_gettime)(clock, time);

    *time = from_ns(program_time(clock));

    return 0;
}

int gettimeofday(struct timeval *restrict time, void *restrict zone)
{
    struct timespec exact = from_ns(program_time(CLOCK_REALTIME));
    /* The header forbids a null pointer, but Linux allows one. */
    struct timeval *volatile wanted = time;

    if ( zone && REAL(gettimeofday)(time, zone) )
        return -1;
    if ( wanted )
        TIMESPEC_TO_TIMEVAL(wanted, &exact);

    return 0;
}

time_t time(time_t *result)
{
    time_t seconds = program_time(CLOCK_REALTIME) / NS_PER_S;

    return result ? *result = seconds : seconds;
}

/* These take a time that the program has worked out from its own clock. */
#define TYPED_WITH_DEADLINE(type, name, parameters, ...)    \
    type name parameters                                    \
    {                                                       \
        struct timespec real = real_deadline(until);        \
                                                            \
        return REAL(name)(__VA_ARGS__, &real);              \
    }
#define WITH_DEADLINE(...) TYPED_WITH_DEADLINE(int, __VA_ARGS__)
#define UNTIL const struct timespec *until

WITH_DEADLINE(pthread_cond_timedwait,
              (pthread_cond_t *cond, pthread_mutex_t *mutex, UNTIL), cond, mutex)
WITH_DEADLINE(pthread_cond_clockwait,
              (pthread_cond_t *cond, pthread_mutex_t *mutex, clockid_t id, UNTIL),
              cond, mutex, id)
WITH_DEADLINE(pthread_mutex_timedlock, (pthread_mutex_t *mutex, UNTIL), mutex)
WITH_DEADLINE(pthread_mutex_clocklock,
              (pthread_mutex_t *mutex, clockid_t id, UNTIL), mutex, id)
WITH_DEADLINE(sem_timedwait, (sem_t *sem, UNTIL), sem)
WITH_DEADLINE(sem_clockwait, (sem_t *sem, clockid_t id, UNTIL), sem, id)
WITH_DEADLINE(pthread_timedjoin_np, (pthread_t thread, void **result, UNTIL),
              thread, result)
WITH_DEADLINE(pthread_clockjoin_np,
              (pthread_t thread, void **result, clockid_t id, UNTIL),
              thread, result, id)
WITH_DEADLINE(pthread_rwlock_timedrdlock, (pthread_rwlock_t *lock, UNTIL), lock)
WITH_DEADLINE(pthread_rwlock_timedwrlock, (pthread_rwlock_t *lock, UNTIL), lock)
WITH_DEADLINE(pthread_rwlock_clockrdlock,
              (pthread_rwlock_t *lock, clockid_t id, UNTIL), lock, id)
WITH_DEADLINE(pthread_rwlock_clockwrlock,
              (pthread_rwlock_t *lock, clockid_t id, UNTIL), lock, id)
WITH_DEADLINE(cnd_timedwait, (cnd_t *cond, mtx_t *mutex, UNTIL), cond, mutex)
WITH_DEADLINE(mtx_timedlock, (mtx_t *mutex, UNTIL), mutex)
WITH_DEADLINE(mq_timedsend,
              (mqd_t queue, const char *text, size_t size, unsigned int rank,
               UNTIL), queue, text, size, rank)
TYPED_WITH_DEADLINE(ssize_t, mq_timedreceive,
                    (mqd_t queue, char *text, size_t size, unsigned int *rank,
                     UNTIL), queue, text, size, rank)
