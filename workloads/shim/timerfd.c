/* SPDX-License-Identifier: LGPL-2.1-only */
/*
 * Waits for a timerfd, in read(), poll() and epoll_wait().  When the periodic
 * thread first waits for a timer, we take it over: the kernel's timer is
 * stopped, and is then made to expire once for each job.  So the program reads
 * a count of 1 however long it was held, and late jobs queue in Xen.
 */

#undef _FORTIFY_SOURCE  /* It would define read() and poll() itself. */
#include "shim.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>

#define MAX_FDS     1024
#define NS_PER_MS   1000000LL

static struct timer {
    bool exists, is_armed, is_taken_over;
    bool is_unread;                 /* we have made it expire */
    clockid_t clock;
    int epoll;                      /* the set that it is in, or -1 */
    int64_t deadline, interval;
} timers[MAX_FDS];
static int nr_fds;                  /* above the highest timer's descriptor */

static struct timer *timer_of(int fd)
{
    return fd >= 0 && fd < nr_fds && timers[fd].exists ? &timers[fd] : NULL;
}

int timerfd_create(clockid_t clock, int flags)
{
    int fd = REAL(timerfd_create)(clock, flags);

    if ( fd >= 0 && fd < MAX_FDS )
    {
        timers[fd] = (struct timer){
            .exists = true, .clock = clock, .epoll = -1,
        };
        if ( fd >= nr_fds )
            nr_fds = fd + 1;
    }

    return fd;
}

int close(int fd)
{
    if ( timer_of(fd) )
        timers[fd].exists = false;

    return REAL(close)(fd);
}

int timerfd_gettime(int fd, struct itimerspec *setting)
{
    const struct timer *timer = timer_of(fd);
    int64_t left;

    if ( !timer || !timer->is_taken_over || !timer->is_armed )
        return REAL(timerfd_gettime)(fd, setting);

    left = timer->deadline - program_now();
    setting->it_value = from_ns(left > 0 ? left : 1);
    setting->it_interval = from_ns(timer->interval);

    return 0;
}

int timerfd_settime(int fd, int flags, const struct itimerspec *setting,
                    struct itimerspec *old)
{
    struct timer *timer = timer_of(fd);
    struct itimerspec asked = *setting, real = asked;
    bool absolute = flags & TFD_TIMER_ABSTIME;
    bool arms = asked.it_value.tv_sec || asked.it_value.tv_nsec;

    if ( absolute && arms )
        real.it_value = real_deadline(&asked.it_value);
    if ( (old && timerfd_gettime(fd, old)) ||
         REAL(timerfd_settime)(fd, flags, &real, NULL) )
        return -1;

    if ( timer )
    {
        timer->is_armed = arms;
        timer->is_taken_over = timer->is_unread = false;
        timer->deadline = program_deadline(timer->clock, absolute,
                                           &asked.it_value);
        timer->interval = to_ns(&asked.it_interval);
    }

    return 0;
}

int epoll_ctl(int epoll, int op, int fd, struct epoll_event *event)
{
    int rc = REAL(epoll_ctl)(epoll, op, fd, event);

    if ( !rc && timer_of(fd) )
        timers[fd].epoll =
            op != EPOLL_CTL_DEL && (event->events & EPOLLIN) ? epoll : -1;

    return rc;
}

/*
 * The caller is about to wait for @fd among others.  Take it over if it is a
 * timer that can end a job, and return whichever of it and @first is due first.
 */
static struct timer *consider(int fd, struct timer *first)
{
    struct timer *timer = timer_of(fd);

    if ( !timer || !timer->is_armed || timer->is_unread ||
         !is_periodic_thread(true) )
        return first;

    if ( !timer->is_taken_over )
        REAL(timerfd_settime)(fd, 0, &(struct itimerspec){ }, NULL);
    timer->is_taken_over = true;

    return first && first->deadline <= timer->deadline ? first : timer;
}

static bool is_due_within(const struct timer *timer, int timeout_ms)
{
    return timer && (timeout_ms < 0 ||
                     timer->deadline <= program_now() + timeout_ms * NS_PER_MS);
}

static void expire_in_next_job(struct timer *timer)
{
    const struct itimerspec long_ago = { .it_value.tv_nsec = 1 };

    next_job(timer->deadline);
    timer->deadline += timer->interval;
    timer->is_armed = timer->interval;
    timer->is_unread = true;
    REAL(timerfd_settime)(timer - timers, TFD_TIMER_ABSTIME, &long_ago, NULL);
}

ssize_t read(int fd, void *buffer, size_t size)
{
    struct timer *timer = timer_of(fd);
    ssize_t got;

    if ( timer && size >= sizeof(uint64_t) &&
         !(fcntl(fd, F_GETFL) & O_NONBLOCK) && consider(fd, NULL) )
        expire_in_next_job(timer);

    got = REAL(read)(fd, buffer, size);
    if ( timer && got > 0 )
        timer->is_unread = false;

    return got;
}

/* In both of these, what is ready already belongs to the present job. */
int poll(struct pollfd *fds, nfds_t nr, int timeout_ms)
{
    struct timer *first = NULL;
    nfds_t i;
    int ready;

    /* The header wrongly says that poll() only writes to @fds. */
    asm ( "" : "+r" (fds) );

    for ( i = 0; i < nr && timeout_ms; i++ )
        if ( fds[i].events & POLLIN )
            first = consider(fds[i].fd, first);

    if ( !is_due_within(first, timeout_ms) )
        return REAL(poll)(fds, nr, timeout_ms);
    if ( (ready = REAL(poll)(fds, nr, 0)) )
        return ready;

    expire_in_next_job(first);

    return REAL(poll)(fds, nr, -1);
}

int epoll_wait(int epoll, struct epoll_event *events, int nr, int timeout_ms)
{
    struct timer *first = NULL;
    int fd, ready;

    for ( fd = 0; fd < nr_fds && timeout_ms; fd++ )
        if ( timers[fd].epoll == epoll )
            first = consider(fd, first);

    if ( !is_due_within(first, timeout_ms) )
        return REAL(epoll_wait)(epoll, events, nr, timeout_ms);
    if ( (ready = REAL(epoll_wait)(epoll, events, nr, 0)) )
        return ready;

    expire_in_next_job(first);

    return REAL(epoll_wait)(epoll, events, nr, -1);
}

/* With _FORTIFY_SOURCE, as in Debian's packages, a program may call these. */
void __chk_fail(void) __attribute__((noreturn));

ssize_t __read_chk(int fd, void *buffer, size_t size, size_t room)
{
    if ( size > room )
        __chk_fail();

    return read(fd, buffer, size);
}

int __poll_chk(struct pollfd *fds, nfds_t nr, int timeout_ms, size_t room)
{
    if ( nr > room / sizeof(*fds) )
        __chk_fail();

    return poll(fds, nr, timeout_ms);
}
