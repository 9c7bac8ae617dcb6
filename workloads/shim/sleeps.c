/* SPDX-License-Identifier: LGPL-2.1-only */
/*
 * The calls that sleep.  The C library's own do not call each other by their
 * public names, so each must be replaced.
 */

#include "shim.h"

#include <unistd.h>

/* A sleep that ends no job.  It too is measured on the program's clock. */
static int sleep_aside(int64_t deadline, struct timespec *remaining)
{
    int64_t left;
    int rc = 0;

    while ( !rc && (left = deadline - program_now()) > 0 )
    {
        struct timespec time = from_ns(left);

        rc = REAL(clock_nanosleep)(CLOCK_MONOTONIC, 0, &time, remaining);
        if ( !rc && !await_job() )
            break;
    }

    return rc;
}

int clock_nanosleep(clockid_t clock, int flags, const struct timespec *time,
                    struct timespec *remaining)
{
    bool absolute = flags & TIMER_ABSTIME;
    int64_t deadline;

    if ( !is_shifted(clock) || !is_valid(time) )
        return REAL(clock_nanosleep)(clock, flags, time, remaining);

    deadline = program_deadline(clock, absolute, time);
    if ( !is_periodic_thread(absolute) )
        return sleep_aside(deadline, absolute ? NULL : remaining);

    next_job(deadline);

    return 0;
}

int nanosleep(const struct timespec *time, struct timespec *remaining)
{
    int rc = clock_nanosleep(CLOCK_MONOTONIC, 0, time, remaining);

    if ( rc )
        errno = rc;

    return rc ? -1 : 0;
}

int usleep(useconds_t us)
{
    struct timespec time = from_ns(us * 1000LL);

    return nanosleep(&time, NULL);
}

unsigned int sleep(unsigned int seconds)
{
    struct timespec time = { seconds, 0 };

    return nanosleep(&time, &time) ? time.tv_sec : 0;
}
