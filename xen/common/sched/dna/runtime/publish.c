/* SPDX-License-Identifier: GPL-2.0-only */
/* The snapshot of its job that a core gives the decider. */

#include "../alloc/bound.h"
#include "runtime.h"

static s_time_t virtual_deadline(const struct dna_task *running, s_time_t now)
{
    const struct dna_core *core = running->core;
    struct dna_waiting waiting[DNA_MAX_CORE_TASKS];
    s_time_t deadline = dna_head_deadline(&running->jobs);
    const struct dna_task *task;
    unsigned int nr = 0;

    for_each_dna_task ( task, core )
        if ( task->table && !dna_containment(task) &&
             dna_waits_behind(&task->jobs, &running->jobs, now) )
            waiting[nr++] = (struct dna_waiting){
                dna_head_deadline(&task->jobs),
                dna_work_left(task->table, &core->cache->state.limits,
                              task->head.counts.instructions),
            };

    return max_t(s_time_t, dna_virtual_deadline(deadline, waiting, nr), 0);
}

/*
 * Here and in spare_time(), a sporadic task's next job is taken to come as
 * early as it may.
 */
static uint32_t demand(const struct dna_core *core, s_time_t now)
{
    const struct dna_limits *limits = &core->cache->state.limits;
    struct dna_due due[DNA_MAX_CORE_TASKS];
    const struct dna_task *task;
    unsigned int nr = 0;

    for_each_dna_task ( task, core )
    {
        struct dna_jobs jobs = dna_expected_jobs(task, now);

        if ( task->table && !dna_containment(task) &&
             dna_has_begun(&jobs, now) )
            due[nr++] = dna_due_of(&jobs, task->table, limits,
                                   task->head.counts.instructions);
    }

    return dna_demand(due, nr, now);
}

static s_time_t spare_time(const struct dna_core *core, s_time_t now)
{
    struct dna_due due[DNA_MAX_CORE_TASKS];
    const struct dna_task *task;
    unsigned int nr = 0;

    for_each_dna_task ( task, core )
    {
        struct dna_jobs jobs = dna_expected_jobs(task, now);

        if ( task->table && !dna_containment(task) &&
             jobs.completed < jobs.total )
            due[nr++] = dna_reserved_due(&core->cache->state, core->index,
                                         &jobs, task->table,
                                         task->head.counts.instructions);
    }

    return dna_spare_time(due, nr, now);
}

/* The task whose job is released first, if that is very soon. */
static struct dna_task *imminent_task(const struct dna_core *core, s_time_t now)
{
    struct dna_task *task, *first = NULL;

    for_each_dna_task ( task, core )
        if ( dna_head_is_imminent(&task->jobs, task->table, now) &&
             (!first ||
              dna_head_release(&task->jobs) < dna_head_release(&first->jobs)) )
            first = task;

    return first;
}

/* Does @task have lines to lose, and a job that could be triggered soon? */
static bool rests_warm(const struct dna_task *task, s_time_t now)
{
    return task->table && task->table->is_warm &&
           dna_awaits_trigger(task, now) &&
           task->sporadic.earliest <= now + dna_brief_idle_ns(task->table);
}

/*
 * If no job runs, one that has blocked or run out of budget stays the holder
 * for a while: see SHARE_KEPT in edf.c.  Under a guarantee it stays until it
 * ends, so that the policy sees its spare time.  Failing that, a job that is
 * about to be released takes the share over.  A warm sporadic task keeps it for
 * a while, in case it is triggered again.
 */
struct dna_task *dna_share_holder(const struct dna_core *core, s_time_t now)
{
    struct dna_task *last = core->published.task;
    bool is_kept = now < core->decider.kept_until;

    if ( core->edf.job || !last )
        return core->edf.job;

    if ( last->jobs.completed == core->published.job &&
         dna_head_is_released(&last->jobs, now) )
        return is_kept || (core->cache->state.guaranteed && !last->overrun)
               ? last : NULL;

    if ( !is_kept )
        return NULL;

    return imminent_task(core, now) ?: rests_warm(last, now) ? last : NULL;
}

void dna_publish(struct dna_core *core, s_time_t now)
{
    const struct dna_policy *policy = ACCESS_ONCE(dna.policy);
    struct dna_task *task = dna_share_holder(core, now);

    core->published.task = task;
    if ( !task )
        return;

    if ( policy && policy->needs_demand )
        core->published.demand = demand(core, now);
    if ( core->cache->state.guaranteed )
        core->published.spare = spare_time(core, now);
    core->published.job = task->jobs.completed;
    core->published.time = now;
    core->published.release = dna_head_release(&task->jobs);
    core->published.instructions = task->head.counts.instructions;
    core->published.position = policy && policy->scales && task->table
                               ? dna_scaled(&task->jobs, task->table,
                                            task->head.counts.instructions)
                               : task->head.counts.instructions;

    /* A contained job must not look urgent, or other cores would pay for it. */
    if ( dna_containment(task) )
        core->published.deadline = now + DNA_MAX_TIME;
    else if ( policy && policy->needs_slack )
        core->published.deadline = virtual_deadline(task, now);
    else
        core->published.deadline = dna_head_deadline(&task->jobs);

    /* Until it is triggered, it rests: it needs its ways, and no bandwidth. */
    if ( dna_awaits_trigger(task, now) )
    {
        core->published.release = now + dna_brief_idle_ns(task->table);
        core->published.deadline = max(now, task->sporadic.earliest) +
                                   task->jobs.deadline;
    }
}
