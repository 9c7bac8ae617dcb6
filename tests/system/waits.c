/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * waits HOW: an ordinary periodic program, with a period of 10 s.  After each
 * wait it prints the timer's count, and the whole seconds that have passed on
 * three clocks.
 */

#define _GNU_SOURCE
#include <poll.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <sys/epoll.h>
#include <sys/time.h>
#include <sys/timerfd.h>

#define PERIOD_S    10
#define IS(name)    (!strcmp(how, name))

static double seconds(clockid_t clock)
{
    struct timespec time;

    clock_gettime(clock, &time);

    return time.tv_sec + time.tv_nsec / 1e9;
}

/* A thread of which the job waits for the end.  It is not the periodic one. */
static void *nap(void *unused)
{
    int i;

    for ( i = 0; i < 4; i++ )
        usleep(1000);

    return NULL;
}

static void *loop(void *how)
{
    const struct timespec period = { PERIOD_S, 0 };
    double monotonic = seconds(CLOCK_MONOTONIC), wall = seconds(CLOCK_REALTIME);
    int timer = timerfd_create(CLOCK_MONOTONIC,
                               IS("poll") || IS("epoll") ? TFD_NONBLOCK : 0);
    int epoll = epoll_create1(0);
    struct epoll_event event = { .events = EPOLLIN };
    struct timespec next;
    struct timeval day;
    bool has_waited = false;
    /* With _FORTIFY_SOURCE, a count that is not a constant changes the call. */
    volatile nfds_t one = 1;
    struct pollfd fds[] = { { timer, POLLIN, 0 } };

    clock_gettime(CLOCK_REALTIME, &next);
    timerfd_settime(timer, 0, &(struct itimerspec){ period, period }, NULL);
    epoll_ctl(epoll, EPOLL_CTL_ADD, timer, &event);

    for ( ; ; )
    {
        uint64_t count = 1;

        next.tv_sec += PERIOD_S;
        if ( IS("helpers") && has_waited )
        {
            pthread_t worker;

            pthread_create(&worker, NULL, nap, NULL);
            if ( pthread_timedjoin_np(worker, NULL, &next) )
                count = 0;
        }

        if ( IS("absolute") || IS("thread") || IS("helpers") )
            clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &next, NULL);
        else if ( IS("nanosleep") )
            nanosleep(&period, NULL);
        else if ( IS("usleep") )
            usleep(PERIOD_S * 1000000);
        else if ( IS("sleep") )
            sleep(PERIOD_S);
        else if ( (IS("poll") && poll(fds, one, -1) != 1) ||
                  (IS("epoll") && epoll_wait(epoll, &event, 1, -1) != 1) ||
                  read(timer, &count, sizeof(count)) < 0 )
            count = 0;

        has_waited = true;
        gettimeofday(&day, NULL);
        dprintf(STDOUT_FILENO, "%d %.0f %.0f %.0f\n", (int)count,
                seconds(CLOCK_MONOTONIC) - monotonic,
                seconds(CLOCK_REALTIME) - wall,
                day.tv_sec + day.tv_usec / 1e6 - wall);
    }

    return NULL;
}

int main(int argc, char **argv)
{
    char *how = argv[1];
    pthread_t thread;

    if ( !IS("thread") )
        loop(how);

    /* The main thread is the first to sleep, and only supervises. */
    pthread_create(&thread, NULL, loop, how);
    for ( ; ; )
        sleep(1000);
}
