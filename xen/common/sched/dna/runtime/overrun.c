/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Finding the tasks that hang or overrun.  A late job has the earliest deadline
 * on its core, so under plain EDF one that never ends would keep the core.
 *
 * A job is judged by what it has used and not by being late, since a neighbour
 * can make it late.  Its task stays marked until it has no backlog, because
 * the jobs that queued behind it have old deadlines too.  For the same reason
 * it is marked if it builds a backlog by staying away from its core.
 */

#include "runtime.h"

/*
 * No table includes the time to wake a guest and start a program, so a job is
 * not judged until it has run for this long.
 */
#define GRACE MICROSECS(100)

#define EXTRA_INSTRUCTIONS_DIVISOR  8
#define TIME_FACTOR                 2

static bool is_past_table(const struct dna_task *task)
{
    const struct dna_table *table = task->table;
    const struct dna_usage *usage = &task->head.usage;
    /* Preemption can keep a job from ever filling more than one way. */
    unsigned int ways = task->head.response.preemptions
                        ? 1 : ACCESS_ONCE(usage->min_share.ways);
    /* A job that has had no share of its own is judged by the smallest one. */
    const struct dna_cell *slowest = dna_table_cell(
        table, ways ?: 1, ACCESS_ONCE(usage->min_share.bandwidth) ?: 1);

    return usage->instructions >
           table->longest + table->longest / EXTRA_INSTRUCTIONS_DIVISOR ||
           /* Add a tick, since others may have spent the first budget. */
           usage->time > TIME_FACTOR * slowest->worst_ns + slowest->bus_ns +
                         MICROSECS(dna.params.tick_us);
}

static enum dna_overrun judge(const struct dna_task *task, s_time_t now)
{
    s_time_t used = task->head.usage.time;

    if ( task->away > task->jobs.period )
        return DNA_TOO_LONG;
    if ( used < GRACE )
        return DNA_IN_BOUNDS;
    /* A learnt table is too unsure to condemn a job by. */
    if ( task->table && !task->table->is_learnt )
        return is_past_table(task) ? DNA_TOO_LONG : DNA_IN_BOUNDS;

    /*
     * A job with no table is never judged before its deadline, so tasks that
     * can all meet theirs are never contained.
     */
    if ( now <= dna_head_deadline(&task->jobs) )
        return DNA_IN_BOUNDS;
    if ( used > task->jobs.deadline )
        return DNA_TOO_LONG;

    return used * task->core->nr_tasks > task->jobs.deadline ? DNA_OVER_SHARE
                                                             : DNA_IN_BOUNDS;
}

bool dna_find_overrun(struct dna_task *task, s_time_t now)
{
    enum dna_overrun found = judge(task, now);

    if ( found <= task->overrun )
        return false;

    task->overruns += !task->overrun;
    task->overrun = found;
    task->turn_left = 0;

    return true;
}

void dna_note_absence(struct dna_task *task, s_time_t since, s_time_t now)
{
    since = max(since, dna_head_deadline(&task->jobs));
    if ( since >= now )
        return;

    task->away += now - since;
    dna_find_overrun(task, now);
}

static void lower(unsigned int *lowest, unsigned int given)
{
    unsigned int before = ACCESS_ONCE(*lowest);

    if ( given && (!before || given < before) )
        ACCESS_ONCE(*lowest) = given;
}

/*
 * The decider does not hold the core's lock.  If the job has just ended, the
 * next is allowed the time of a share that it did not have, which is harmless.
 */
void dna_note_share(struct dna_task *task, struct dna_share share)
{
    /* Guards and vCAT can leave a job with less than the policy gave it. */
    if ( dna.guards_on || task->vcpu->domain->has_partitions )
        share = (struct dna_share){ 1, 1 };

    lower(&task->head.usage.min_share.ways, share.ways);
    lower(&task->head.usage.min_share.bandwidth, share.bandwidth);
}
