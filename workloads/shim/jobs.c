/* SPDX-License-Identifier: LGPL-2.1-only */
/* Choosing the periodic thread, and holding it from one job to the next. */

#include "shim.h"

#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>
#include <linux/futex.h>
#include <sys/syscall.h>

#include "../dnajob/channel.h"

/*
 * Among several threads that only sleep for lengths of time, the first to begin
 * this many sleeps is taken to be the one with the shortest period.
 */
#define SLEEPS_TO_BE_CHOSEN 3

static int channel;
static atomic_bool has_threads, is_chosen, uses_deadlines, has_runner_ended;
static atomic_int is_between_jobs;          /* a futex */
static __thread bool is_periodic;
static __thread unsigned int sleeps;

static void forget_parent(void)
{
    if ( is_between_jobs )
        restart_clock(real_now(CLOCK_MONOTONIC));
    has_threads = is_chosen = uses_deadlines = false;
    is_periodic = is_between_jobs = false;
}

static void __attribute__((constructor)) watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_parent);
}

/*
 * Only one process may use the runner's socket at a time.  A record lock
 * decides which, since it is not inherited, and ends with its process.
 */
static bool take_channel(void)
{
    const char *number = getenv(CHANNEL_VARIABLE);
    int saved = errno;
    bool taken = number && (channel = channel_find(number)) >= 0 &&
                 !fcntl(channel, F_SETLK, &(struct flock){ .l_type = F_WRLCK });

    errno = saved;

    return taken;
}

/*
 * Whether the wait that the caller is about to begin ends a job.  @has_deadline
 * means that it is for an absolute time or a timerfd, which is a sign of
 * periodic work.  A thread that only supervises tends to sleep for a length.
 */
bool is_periodic_thread(bool has_deadline)
{
    if ( has_runner_ended || !getenv(SHIM_VARIABLE) )
        return false;

    if ( !has_deadline && sleeps < SLEEPS_TO_BE_CHOSEN )
        sleeps++;

    if ( !is_chosen &&
         (has_deadline || !has_threads ||
          (sleeps == SLEEPS_TO_BE_CHOSEN && !uses_deadlines)) &&
         take_channel() )
        is_periodic = !atomic_exchange(&is_chosen, true);
    if ( is_periodic && has_deadline )
        uses_deadlines = true;

    /* A signal handler that sleeps between jobs has no job to end. */
    return is_periodic && !is_between_jobs;
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                   void *(*start)(void *), void *argument)
{
    /* The caller's waits so far may have been set-up, so choose again. */
    has_threads = true;
    if ( is_periodic )
        is_chosen = is_periodic = false;

    return REAL(pthread_create)(thread, attributes, start, argument);
}

/* End this job.  The next is released at @deadline on the program's clock. */
void next_job(int64_t deadline)
{
    int rc, cancel, saved = errno;
    int64_t release;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
    is_between_jobs = true;
    stop_clock_at(deadline);

    if ( !(rc = channel_send(channel, CHANNEL_DONE)) )
        while ( (rc = channel_await(channel, &release)) && errno == EINTR )
            ;

    restart_clock(rc ? real_now(CLOCK_MONOTONIC) : release);
    is_between_jobs = false;
    if ( has_threads )
        syscall(SYS_futex, &is_between_jobs, FUTEX_WAKE_PRIVATE, INT_MAX);

    /* With no runner there are no more jobs.  Let the program write its logs. */
    if ( rc )
    {
        has_runner_ended = true;
        kill(getpid(), SIGTERM);
    }

    pthread_setcancelstate(cancel, NULL);
    errno = saved;
}

/*
 * Hold another thread until a job is running, so that its work is counted.
 * Returns false at once in the periodic thread's own signal handler.
 */
bool await_job(void)
{
    int saved = errno;

    while ( is_between_jobs && !is_periodic )
        syscall(SYS_futex, &is_between_jobs, FUTEX_WAIT_PRIVATE, true, NULL);
    errno = saved;

    return !is_between_jobs || !is_periodic;
}
