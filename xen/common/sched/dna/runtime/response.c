/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Where a job's response time goes.  At every moment a released job is in one
 * state, and each state has a part of the job's record.  Before anything
 * changes a job's state, the time so far is added to the present part.  So the
 * parts always add up.
 *
 * A waiting job changes state only at a pick.  The job that holds the core also
 * changes when Xen takes or returns the core, and when its share or throttling
 * changes.
 */

#include "runtime.h"

/* Add to @part all of the head job's time until @now that no part has yet. */
static s_time_t add_time(struct dna_task *task, uint64_t *part, s_time_t now)
{
    s_time_t ns = now - dna_head_release(&task->jobs) - task->head.age;

    if ( ns <= 0 || !dna_has_jobs_left(task) )
        return 0;

    task->head.age += ns;
    *part += ns;

    return ns;
}

void dna_update_response(struct dna_task *task, s_time_t now)
{
    const struct dna_core *core = task->core;
    struct xen_dna_response *response = &task->head.response;
    uint64_t *part;
    s_time_t ns;

    if ( task == core->edf.current_task )
        part = core->throttle.throttled ? &response->throttled :
               core->xen_since ? &response->xen : &response->running;
    else if ( !task->runnable )
        part = &response->blocked;
    else if ( task != core->edf.job )
        part = &response->preempted;
    else /* Only a housekeeper or a tasklet runs in place of the chosen job. */
        part = core->edf.housekeeper ? &response->housekeeping : &response->xen;

    ns = add_time(task, part, now);
    if ( part == &response->running || part == &response->throttled )
    {
        response->ways += ns * core->share.ways;
        response->bandwidth += ns * core->share.bandwidth;
    }
}

void dna_begin_response(struct dna_task *task, s_time_t now)
{
    add_time(task, &task->head.response.queued, now);
}

void dna_record_shares(const struct dna_cache *cache)
{
    unsigned int i;

    for ( i = 0; i < cache->nr_cores; i++ )
    {
        struct dna_core *core = cache->cores[i];
        struct dna_share share = cache->shares[i];

        if ( share.ways == core->share.ways &&
             share.bandwidth == core->share.bandwidth )
            continue;

        spin_lock_irq(&core->lock);
        dna_update_holder(core, NOW());
        core->share = share;
        spin_unlock_irq(&core->lock);
    }
}

bool dna_xen_work_begin(void)
{
    struct dna_core *core = this_cpu(dna_core);
    unsigned long flags;
    s_time_t now;

    if ( !core || !core->active || core->xen_since )
        return false;

    spin_lock_irqsave(&core->lock, flags);
    now = NOW();
    dna_update_holder(core, now);
    core->xen_since = now;
    spin_unlock_irqrestore(&core->lock, flags);

    return true;
}

void dna_xen_work_end(void)
{
    struct dna_core *core = this_cpu(dna_core);
    unsigned long flags;

    if ( !core )
        return;

    spin_lock_irqsave(&core->lock, flags);
    if ( core->xen_since )
    {
        s_time_t now = NOW();

        dna_update_holder(core, now);
        core->stats.xen_time += now - core->xen_since;
        core->xen_since = 0;
    }
    spin_unlock_irqrestore(&core->lock, flags);
}
