/* SPDX-License-Identifier: LGPL-2.1-only */
/* libdnajob.  dnajob.h describes its calls. */

#include <poll.h>
#include <time.h>

#include "../guest/clock.h"
#include "channel.h"
#include "dnajob.h"

#define MAX_INTERVAL_NS (366ULL * 24 * 3600 * NS_PER_S)

static bool has_runner;
static int channel = -1;

/* How far the present wait has got, so that it can go on after a signal. */
static enum { IN_JOB, AWAITING_EVENT, AWAITING_RELEASE } stage;
/* Without a runner, the latest release, or 0 before the first. */
static uint64_t release;

static void __attribute__((constructor)) find_runner(void)
{
    const char *number = getenv(CHANNEL_VARIABLE);

    has_runner = number;
    if ( number )
        channel = channel_find(number);

    /* This program says where its jobs end, so its sleeps are only sleeps. */
    unsetenv(SHIM_VARIABLE);
}

static int await_event(int fd)
{
    /* The runner's socket is watched only for its closing. */
    struct pollfd fds[] = { { fd, POLLIN, 0 }, { channel, 0, 0 } };

    if ( poll(fds, 2, -1) < 0 )
        return -1;
    if ( fds[0].revents & POLLNVAL )
    {
        errno = EBADF;
        return -1;
    }

    return has_runner ? channel_send(channel, CHANNEL_EVENT) : 0;
}

static int await_release(void)
{
    struct timespec time = { release / NS_PER_S, release % NS_PER_S };
    int64_t unused;

    if ( has_runner )
        return channel_await(channel, &unused);

    errno = clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL);

    return errno ? -1 : 0;
}

/* @fd is negative for a periodic task. */
static int next(int fd, uint64_t interval)
{
    if ( interval > MAX_INTERVAL_NS )
    {
        errno = EINVAL;
        return -1;
    }

    if ( stage == IN_JOB )
    {
        if ( has_runner && channel_send(channel, CHANNEL_DONE) )
            return -1;
        stage = AWAITING_EVENT;
    }

    if ( stage == AWAITING_EVENT )
    {
        if ( fd >= 0 && await_event(fd) )
            return -1;
        if ( !has_runner )
        {
            uint64_t time = now(), due = release ? release + interval : time;

            release = fd >= 0 && due < time ? time : due;
        }
        stage = AWAITING_RELEASE;
    }

    if ( await_release() )
        return -1;
    stage = IN_JOB;

    return 0;
}

int dna_next_job(uint64_t period_ns)
{
    return next(-1, period_ns);
}

int dna_next_event(int fd, uint64_t gap_ns)
{
    if ( fd < 0 )
    {
        errno = EBADF;
        return -1;
    }

    return next(fd, gap_ns);
}
