/* SPDX-License-Identifier: GPL-2.0-only */
/* Whether a policy fits the tasks, and what it would start from. */

#include <xen/vmap.h>

#include "control.h"

/* What plan() keeps in llc_work[] across a continuation. */
struct planning {
    const struct dna_policy *policy;
    struct dna_table_change change;
    unsigned int done;              /* how many caches are planned */
    struct dna_state states[LLC_MAX_CACHES];
    struct dna_load tasks[XEN_DNA_MAX_TASKS];
    struct dna_plan_space space;
};

static struct dna_share *share_of(const struct dna_core *core,
                                  struct dna_state *states)
{
    return &states[core->cache - dna.caches].fixed[core->index];
}

static int check_total(const struct dna_state *state, unsigned int reserved)
{
    struct dna_layout layout = { };
    unsigned int i, ways = 0, bandwidth = 0;

    for ( i = 0; i < state->nr_cores; i++ )
    {
        ways += state->fixed[i].ways;
        bandwidth += state->fixed[i].bandwidth;
    }

    if ( ways > state->limits.ways || bandwidth > state->limits.bandwidth )
        return llc_refuse(-ERANGE, "the shares add up to %u ways and %u "
                          "bandwidth partitions, but there are %u and %u",
                          ways, bandwidth, state->limits.ways,
                          state->limits.bandwidth);
    if ( !dna_lay_out(&layout, state->fixed, state->nr_cores, 0,
                      state->limits.ways + reserved, llc.platform.tied_ways) )
        return llc_refuse(-EINVAL, "the hardware ties the top %u ways, so the "
                          "last CPU must have all of them or none",
                          llc.platform.tied_ways);

    return 0;
}

static int take_shares(const struct xen_dna_policy *p, struct dna_state *states)
{
    unsigned int i;
    int rc = 0;

    for ( i = 0; i < p->nr_shares; i++ )
    {
        const struct xen_dna_share *share = &p->shares[i];
        struct dna_share *fixed;

        if ( share->cpu >= nr_cpu_ids || !dna_owns_cpu(share->cpu) )
            return llc_refuse(-EINVAL,
                              "CPU %u is not one of the pool's (%*pbl)",
                              share->cpu, CPUMASK_PR(&dna.cpus));

        fixed = share_of(dna_core_at(share->cpu), states);
        if ( fixed->ways || !share->ways || !share->bandwidth || share->pad )
            return llc_refuse(-EINVAL, "CPU %u needs one share, of at least "
                              "1 way and 1 bandwidth partition", share->cpu);
        if ( share->ways < llc.platform.min_ways )
            return llc_refuse(-EINVAL, "this CPU takes no mask of fewer than "
                              "%u ways", llc.platform.min_ways);

        *fixed = (struct dna_share){ share->ways, share->bandwidth };
    }

    for ( i = 0; !rc && i < dna.nr_caches; i++ )
        rc = check_total(&states[i], p->reserved_ways);

    return rc;
}

/* A job on a core with no share would silently run in dom0's ways. */
static int check_shares(struct dna_state *states, bool releasing)
{
    const struct dna_core *core;
    const struct dna_task *task;

    for_each_dna_core ( core )
        for_each_dna_task ( task, core )
            if ( !share_of(core, states)->ways &&
                 (releasing || dna_is_unfinished(task)) )
                return llc_refuse(-EINVAL, "CPU %u has tasks but no share",
                                  core->cpu);

    return 0;
}

static unsigned int list_loads(const struct dna_cache *cache,
                               const struct dna_table_change *change,
                               struct dna_load *loads)
{
    const struct dna_task *task;
    unsigned int i, nr = 0;

    for ( i = 0; i < cache->nr_cores; i++ )
        for_each_dna_task ( task, cache->cores[i] )
            loads[nr++] = (struct dna_load){
                dna_table_after(task, change), task->binding.period, i,
                task->binding.deadline,
            };

    return nr;
}

/*
 * Is the saved work for this request?  Between two continuations the caller
 * could have changed its arguments, or a pool its CPUs.
 */
static bool is_same(const struct planning *work,
                    const struct dna_policy *policy,
                    const struct dna_table_change *change,
                    const struct dna_state *states)
{
    unsigned int i;

    for ( i = 0; i < LLC_MAX_CACHES; i++ )
        if ( work->states[i].nr_cores != states[i].nr_cores ||
             work->states[i].tick != states[i].tick ||
             memcmp(&work->states[i].limits, &states[i].limits,
                    sizeof(states[i].limits)) ||
             memcmp(work->states[i].params, states[i].params,
                    sizeof(states[i].params)) )
            return false;

    return work->policy == policy &&
           !memcmp(&work->change, change, sizeof(*change));
}

/* What the policy has observed of the jobs outlasts a change of table. */
static void recall(struct dna_state *states)
{
    unsigned int i;

    for ( i = 0; i < dna.nr_caches; i++ )
    {
        struct dna_cache *cache = &dna.caches[i];

        spin_lock(&cache->lock);
        memcpy(states[i].memory, cache->state.memory, sizeof(states[i].memory));
        spin_unlock(&cache->lock);
    }
}

static int plan(const struct dna_policy *policy,
                const struct dna_table_change *change, struct dna_state *states)
{
    static const struct dna_table_change no_change;
    struct planning *work = llc_work[DNA_WORK_PLAN] ?: vzalloc(sizeof(*work));

    if ( !work )
        return llc_refuse(-ENOMEM, "no memory to plan the allocation");
    llc_work[DNA_WORK_PLAN] = work;

    if ( !is_same(work, policy, change ?: &no_change, states) )
    {
        work->policy = policy;
        work->change = change ? *change : no_change;
        work->done = work->space.step = 0;
        memcpy(work->states, states, sizeof(work->states));
        if ( change )
            recall(work->states);
    }

    for ( ; work->done < dna.nr_caches; work->done++, work->space.step = 0 )
    {
        unsigned int nr = list_loads(&dna.caches[work->done], change,
                                     work->tasks);

        while ( !policy->plan(&work->states[work->done], work->tasks, nr,
                              &work->space) )
        {
            work->space.step++;
            if ( llc_should_yield() )
                return -ERESTART;
        }
    }
    memcpy(states, work->states, sizeof(work->states));

    return 0;
}

int dna_take_params(const char *what, const struct dna_param *param,
                    const char *text, uint32_t *values)
{
    const char *bad = dna_parse_params(param, text, values);
    char known[XEN_DNA_REASON_SIZE] = " none";
    int at = 0, length = 0;

    if ( !bad )
        return 0;

    for ( ; param && param->name; param++ )
        at += scnprintf(known + at, sizeof(known) - at, " %s=%u..%u",
                        param->name, param->min, param->max);

    while ( length < XEN_DNA_NAME_SIZE && bad[length] && bad[length] != ' ' )
        length++;

    return llc_refuse(-EINVAL, "%s does not take %.*s. Its parameters:%s",
                      what, length, bad, known);
}

int dna_prepare(const struct dna_policy *policy, const struct xen_dna_policy *p,
                unsigned int first_way, bool releasing,
                const struct dna_table_change *change, struct dna_state *states)
{
    const struct dna_limits limits = {
        llc.platform.ways - first_way - p->reserved_ways,
        p->bandwidth - p->reserved_bandwidth, p->min_ways, p->min_bandwidth,
    };
    /* vCAT always leaves the host at least the tied ways. */
    unsigned int max_reserved = llc.platform.ways - first_way -
                                llc.platform.tied_ways;
    /* The minimums do not apply to shares that the operator gives. */
    bool divides = policy && policy->decide && policy != &dna_policy_static;
    const struct dna_core *core;
    const struct dna_task *task;
    unsigned int i;

    if ( p->reserved_ways > max_reserved )
        return llc_refuse(-ENOSPC, "guests have %u ways, so at most %u can be "
                          "reserved", first_way, max_reserved);

    for ( i = 0; i < LLC_MAX_CACHES; i++ )
    {
        unsigned int nr = i < dna.nr_caches ? dna.caches[i].nr_cores : 0;
        const char *why = dna_limits_check(&limits, divides ? nr : 0);

        if ( why )
            return llc_refuse(-EINVAL, "%s (%u cores, %u ways, %u bandwidth "
                              "partitions; minimums %u and %u)%s", why, nr,
                              limits.ways, limits.bandwidth, p->min_ways,
                              p->min_bandwidth, !first_way ? "" :
                              ". Other ways are set aside for guests: see xl "
                              "vcat-list and vcat-defrag");

        states[i] = (struct dna_state){
            .limits = limits, .nr_cores = nr, .tick = MICROSECS(p->tick_us),
        };
        if ( dna_take_params("the policy", policy ? policy->params : NULL,
                             p->parameters, states[i].params) )
            return -EINVAL;
    }

    if ( policy == &dna_policy_static )
        return take_shares(p, states) ?: check_shares(states, releasing);
    if ( p->nr_shares )
        return llc_refuse(-EINVAL, "only policy static takes shares");
    if ( !policy )
        return 0;

    for_each_dna_core ( core )
        for_each_dna_task ( task, core )
            if ( policy->needs_tables && !dna_table_after(task, change) )
                return llc_refuse(-EINVAL, "policy %s needs a table for %pv",
                                  policy->name, task->vcpu);
            else if ( dna_reads_tables(policy) &&
                      task->vcpu->domain->has_partitions )
                return llc_refuse(-EINVAL, "policy %s cannot give %pv ways: "
                                  "its domain has partitions of its own",
                                  policy->name, task->vcpu);

    return policy->plan ? plan(policy, change, states) : 0;
}
