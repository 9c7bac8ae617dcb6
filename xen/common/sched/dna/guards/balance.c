/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * MARACAS's placement.  Every vCPU has a home core, and runs only there.  In
 * each period a core may push one vCPU to a core with more slack for each vCPU:
 * of the first that it sees to help, the largest.  Tasks count, and never move.
 *
 * It all happens as RTDS offers vCPUs, under the pool's lock, so there are no
 * lists to keep.  One that was not runnable in a whole period stops counting.
 */

#include "private.h"

#define for_each_core_beside(other, core)                                   \
    for ( (other) = dna.cores; (other) < dna.cores + DNA_MAX_CORES;         \
          (other)++ )                                                       \
        if ( (other)->pool == (core)->pool )

/* Slack for each vCPU, with one more of @load.  Overload is not shared out. */
static int slack_of(const struct dna_core *core, int vcpus, int load)
{
    int slack = DNA_FULL_LOAD - core->guard.counted.load - load;

    return slack < 0 ? slack
                     : slack / max(core->guard.counted.vcpus + vcpus, 1);
}

static bool may_run_on(const struct vcpu *v, const struct dna_core *core)
{
    return cpumask_test_cpu(core->cpu, v->sched_unit->cpu_hard_affinity);
}

static bool has_ways_for(const struct vcpu *v, const struct dna_core *core)
{
    return ACCESS_ONCE(v->dna.settings.ways) <=
           hweight32(ACCESS_ONCE(core->cache->written[core->index + 1]));
}

/* The best of those with enough ways, apart from its home.  NULL if none. */
static struct dna_core *best_for(const struct vcpu *v,
                                 const struct dna_core *core)
{
    struct dna_core *other, *best = NULL;

    for_each_core_beside ( other, core )
        if ( other != v->dna.home && may_run_on(v, other) &&
             has_ways_for(v, other) &&
             (!best || slack_of(other, 1, v->dna.load) >
                       slack_of(best, 1, v->dna.load)) )
            best = other;

    return best;
}

static void add(struct dna_tally *tally, int sign, const struct dna_vcpu *dv)
{
    tally->vcpus += sign;
    tally->load += sign * dv->load;
}

/* Take it out of the tallies that it is in, and put it in @to's. */
static void move(struct dna_vcpu *dv, struct dna_core *to, s_time_t until)
{
    if ( dv->home && dv->counted >= until - dna_maracas_period() )
    {
        add(&dv->home->guard.counted, -1, dv);
        if ( dv->counted == until )
            add(&dv->home->guard.counting, -1, dv);
    }
    dv->usage.moves += !!dv->home;

    dv->home = to;
    dv->counted = until;
    add(&to->guard.counted, 1, dv);
    add(&to->guard.counting, 1, dv);
    cpu_raise_softirq(to->cpu, SCHEDULE_SOFTIRQ);
}

void dna_balance_begin(struct dna_pick *pick)
{
    s_time_t period = dna_maracas_period();
    s_time_t until = dna_next_multiple(pick->now, period);
    struct dna_core *other;

    if ( pick->core->guard.counting_until == until )
        return;

    for_each_core_beside ( other, pick->core )
    {
        struct dna_core_guards *each = &other->guard;

        each->counted = each->counting_until == until - period
                        ? each->counting : (struct dna_tally){ };
        each->counting = (struct dna_tally){ };
        each->counting_until = until;
    }
}

/* A task reserves its budget.  With none, it may need the whole core. */
static int load_of(const struct dna_task *task, s_time_t budget,
                   s_time_t period)
{
    if ( task )
    {
        period = task->binding.period;
        budget = task->binding.budget ?: period;
    }

    return budget * DNA_FULL_LOAD / period;
}

static void consider_pushing(struct dna_pick *pick, struct vcpu *v)
{
    const struct dna_core *core = pick->core;
    struct dna_servers *found = pick->servers;
    struct dna_core *to;

    if ( found->pushed && found->pushed->dna.load >= v->dna.load )
        return;

    to = best_for(v, core);
    if ( to && (slack_of(to, 1, v->dna.load) > slack_of(core, 0, 0) ||
                (!has_ways_for(v, core) && slack_of(to, 1, v->dna.load) >= 0)) )
    {
        found->pushed = v;
        found->pushed_to = to;
    }
}

bool dna_balance_offer(struct dna_pick *pick, struct vcpu *v, s_time_t budget,
                       s_time_t period)
{
    struct dna_core *core = pick->core;
    struct dna_vcpu *dv = &v->dna;
    const struct dna_task *task = dna_task_of(v);
    s_time_t until = core->guard.counting_until;

    if ( task && task->core != core )
        task = NULL;

    /* Another pool's tallies are not ours to correct, and soon expire. */
    if ( dv->home && dv->home->pool != core->pool )
        dv->home = NULL;

    if ( !dv->home )
        dv->load = load_of(task, budget, period);
    if ( !dv->home || !may_run_on(v, dv->home) )
        move(dv, best_for(v, core) ?: core, until);
    if ( dv->home != core )
        return false;

    if ( dv->counted != until )
    {
        /* Keep both tallies true to its present reservation. */
        if ( dv->counted == until - dna_maracas_period() )
            add(&core->guard.counted, -1, dv);
        dv->load = load_of(task, budget, period);
        dv->counted = until;
        add(&core->guard.counted, 1, dv);
        add(&core->guard.counting, 1, dv);

        if ( !task && core->guard.pushed_until != until )
            consider_pushing(pick, v);
    }

    return true;
}

/* This pick may still run it, until the next tick. */
void dna_balance_end(struct dna_pick *pick)
{
    struct dna_core_guards *own = &pick->core->guard;
    const struct dna_servers *found = pick->servers;

    if ( !found->pushed )
        return;

    own->pushed_until = own->counting_until;
    move(&found->pushed->dna, found->pushed_to, own->counting_until);
}
