/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Sporadic tasks, whose jobs the guest triggers.  The period is the least time
 * between two releases, so no pattern of triggers asks more of a core than a
 * periodic task does.  Once a job has its release, it is like any other.
 */

#include "runtime.h"

static s_time_t release_of(const struct dna_task *task, uint64_t job)
{
    return task->sporadic.releases[job % XEN_DNA_MAX_BACKLOG];
}

static void set_head_release(struct dna_jobs *jobs, s_time_t release)
{
    jobs->start += release - dna_head_release(jobs);
}

void dna_place_head(struct dna_task *task)
{
    if ( dna_is_sporadic(task) && dna_has_jobs_left(task) )
        set_head_release(&task->jobs, release_of(task, task->jobs.completed));
}

/* Will the newest job, which cannot have begun, serve a trigger at @now? */
static bool merges(const struct dna_task *task, s_time_t now)
{
    uint64_t total = ACCESS_ONCE(task->jobs.total);
    uint64_t backlog = total - ACCESS_ONCE(task->jobs.completed);

    return task->sporadic.limit && backlog &&
           (backlog == XEN_DNA_MAX_BACKLOG ||
            now < release_of(task, total - 1));
}

static void add_job(struct dna_task *task, s_time_t now)
{
    struct dna_sporadic *sporadic = &task->sporadic;
    s_time_t release = max(now, sporadic->earliest);

    sporadic->releases[task->jobs.total % XEN_DNA_MAX_BACKLOG] = release;
    smp_wmb(); /* merges() reads the release after the total, with no lock. */
    task->jobs.total++;
    smp_wmb(); /* dna_trigger() must not find it closed before it merges. */
    sporadic->earliest = release + task->jobs.period;
    dna_place_head(task);

    cpu_raise_softirq(task->core->cpu, SCHEDULE_SOFTIRQ);
}

/*
 * Every vCPU of a guest can call this without end, from any CPU.  So a trigger
 * takes the core's lock only if it seems to add a job, which is once a period.
 */
int dna_trigger(struct dna_task *task)
{
    struct dna_core *core = task ? ACCESS_ONCE(task->core) : NULL;
    s_time_t now = NOW();
    bool takes;
    int rc = 0;

    if ( !core )
        return -ENOENT;

    takes = dna_takes_triggers(task, now);
    smp_rmb();
    if ( merges(task, now) )
        return 0;
    if ( !takes )
        return -ENOENT;

    spin_lock_irq(&core->lock);
    now = NOW();
    if ( task->core != core )
        rc = -ENOENT;
    else if ( !merges(task, now) )
    {
        if ( dna_takes_triggers(task, now) )
            add_job(task, now);
        else
            rc = -ENOENT;
    }
    spin_unlock_irq(&core->lock);

    return rc;
}

uint64_t dna_released_by(const struct dna_task *task, s_time_t time)
{
    uint64_t nr = task->jobs.completed;

    if ( !dna_is_sporadic(task) )
        return max(nr, dna_jobs_released(&task->jobs, time));

    while ( nr < task->jobs.total && release_of(task, nr) <= time )
        nr++;

    return nr;
}

struct dna_jobs dna_expected_jobs(const struct dna_task *task, s_time_t now)
{
    struct dna_jobs jobs = task->jobs;

    if ( dna_awaits_trigger(task, now) )
    {
        jobs.total++;
        set_head_release(&jobs, max(now, task->sporadic.earliest));
    }

    return jobs;
}
