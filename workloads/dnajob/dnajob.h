/* SPDX-License-Identifier: LGPL-2.1-only */
/*
 * For a program that sets up once and then runs one job after another.  Under
 * dna-runner --loop, Xen releases its jobs.  Anywhere else a timer does.  It
 * needs no privileges.  Only one thread may make these calls.
 */

#ifndef DNAJOB_H
#define DNAJOB_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * End the present job, or the set-up, and wait for the next job's release.
 *
 * Under the runner, the period is the one that the vCPU was bound with.
 * Elsewhere, the first call returns at once, and each later release is
 * @period_ns after the one before.  In both cases a late job moves no release,
 * so calls return at once until the program has caught up.
 *
 * Returns 0 when the job may run, or -1 with errno set:
 *
 * EINTR   A signal was handled.  Repeat the call to go on waiting.
 * EPIPE   The runner has ended, so there will be no more jobs.
 * EBADF   The descriptor that the runner passed down has been closed.
 * EINVAL  The time is over a year.
 */
int dna_next_job(uint64_t period_ns);

/*
 * The same for a sporadic task.  The next job is released when @fd is readable,
 * but no sooner than the minimum gap after the last release.  The job should
 * read its event from @fd, since whatever it leaves there releases another.
 * @gap_ns is the gap when there is no runner.  EBADF also means a bad @fd.
 */
int dna_next_event(int fd, uint64_t gap_ns);

#ifdef __cplusplus
}
#endif

#endif
