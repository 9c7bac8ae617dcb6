/* SPDX-License-Identifier: GPL-2.0-only */
/* Taking over a cpupool, and choosing the policy that runs on it. */

#include <xen/cpu.h>
#include <xen/init.h>
#include <xen/vmap.h>

#include "private.h"

/* Below this many misses a tick, the interrupt's lateness would dominate. */
#define LEAST_BUDGET 32

struct dna dna = {
    .lock = SPIN_LOCK_UNLOCKED,
    .decider_lock = SPIN_LOCK_UNLOCKED,
    .params = {
        .name = "off",
        .pool = XEN_DNA_NO_POOL,
        .min_ways = 3,
        .min_bandwidth = 1,
        .bandwidth = 20,
        .unit_mbps = 70,
        .tick_us = 1000,
        .housekeeping_us = 50,
        .housekeeping_period_us = 10000,
    },
};

/* Jobs and counters, with nothing partitioned. */
static const struct dna_policy policy_none = { .name = "none" };

int dna_attach(struct cpupool *pool)
{
    const cpumask_t *cpus = pool->cpu_valid;
    unsigned int cpu, id = pool->cpupool_id, nr = cpumask_weight(cpus);
    unsigned int most = min(dna.platform.classes - 1, DNA_MAX_CORES + 0U);

    if ( dna.pool )
        return dna.pool == pool
               ? 0 : dna_refuse(-EBUSY, "DNA is in use on cpupool %u, and "
                                "manages one at a time", dna.pool->cpupool_id);

    if ( pool->sched->sched_id != XEN_SCHEDULER_RTDS )
        return dna_refuse(-EINVAL, "cpupool %u does not use the rtds scheduler",
                          id);
    if ( pool->gran != SCHED_GRAN_cpu )
        return dna_refuse(-EINVAL, "cpupool %u needs sched-gran=cpu", id);
    if ( hardware_domain->cpupool == pool )
        return dna_refuse(-EINVAL, "dom0 is in cpupool %u, where jobs could "
                          "starve it: give the tasks a pool of their own", id);
    if ( !nr || nr > most )
        return dna_refuse(-EINVAL, "cpupool %u has %u CPUs, and DNA can manage "
                          "1 to %u here", id, nr, most);

    for_each_cpu ( cpu, cpus )
        if ( arch_dna_cache_id(cpu) != arch_dna_cache_id(cpumask_first(cpus)) )
            return dna_refuse(-EINVAL, "the CPUs of cpupool %u do not share "
                              "one cache", id);

    dna.pool = pool;
    dna.params.pool = id;
    cpumask_copy(&dna.cpus, cpus);
    for_each_cpu ( cpu, cpus )
    {
        dna.cores[dna.nr_cores].cpu = cpu;
        per_cpu(dna_core, cpu) = &dna.cores[dna.nr_cores++];
    }

    return 0;
}

void dna_detach_if_unused(void)
{
    const struct dna_core *core;

    if ( dna.nr_tasks || dna.policy )
        return;

    for_each_dna_core ( core )
        per_cpu(dna_core, core->cpu) = NULL;
    cpumask_clear(&dna.cpus);
    dna.nr_cores = 0;
    dna.pool = NULL;
    dna.params.pool = XEN_DNA_NO_POOL;
}

/* A pool with CPUs cannot be destroyed, so this also keeps dna.pool alive. */
bool dna_owns_cpu(unsigned int cpu)
{
    return cpumask_test_cpu(cpu, &dna.cpus);
}

static int check_params(const struct xen_dna_policy *p)
{
    unsigned int i;
    int rc = 0;

    if ( p->tick_us < 100 || p->tick_us > 100000 )
        return dna_refuse(-EINVAL, "the tick must be 100 us to 100 ms");
    if ( p->unit_mbps > 10000 ||
         p->unit_mbps * p->tick_us < LEAST_BUDGET * DNA_LINE_BYTES )
        return dna_refuse(-EINVAL, "a bandwidth partition must be at most "
                          "10000 MB/s, and at least %u misses a tick",
                          LEAST_BUDGET);
    if ( p->housekeeping_period_us < 1000 ||
         p->housekeeping_us > p->housekeeping_period_us / 10 ||
         (p->housekeeping_us && p->housekeeping_us < 20) )
        return dna_refuse(-EINVAL, "housekeeping must be zero, or from 20 us "
                          "to a tenth of its period, which is at least 1 ms");
    if ( p->exclusive > 1 || p->nr_shares > XEN_DNA_MAX_CORES )
        return dna_refuse(-EINVAL, "malformed parameters");

    for ( i = 0; !rc && i < ARRAY_SIZE(dna.tables); i++ )
        if ( dna.tables[i] )
            rc = dna_check_table(dna.tables[i], p);

    return rc;
}

static int take_shares(const struct xen_dna_policy *p, struct dna_state *state)
{
    uint32_t masks[DNA_MAX_CORES];
    unsigned int i, ways = 0, bandwidth = 0;

    for ( i = 0; i < p->nr_shares; i++ )
    {
        const struct xen_dna_share *share = &p->shares[i];
        struct dna_share *fixed;

        if ( share->cpu >= nr_cpu_ids || !dna_owns_cpu(share->cpu) )
            return dna_refuse(-EINVAL,
                              "CPU %u is not one of the pool's (%*pbl)",
                              share->cpu, CPUMASK_PR(&dna.cpus));

        fixed = &state->fixed[per_cpu(dna_core, share->cpu)->index];
        if ( fixed->ways || !share->ways || !share->bandwidth || share->pad )
            return dna_refuse(-EINVAL, "CPU %u needs one share, of at least "
                              "1 way and 1 bandwidth partition", share->cpu);

        *fixed = (struct dna_share){ share->ways, share->bandwidth };
        ways += share->ways;
        bandwidth += share->bandwidth;
    }

    if ( ways > state->limits.ways || bandwidth > state->limits.bandwidth )
        return dna_refuse(-ERANGE, "the shares add up to %u ways and %u "
                          "bandwidth partitions, but there are %u and %u",
                          ways, bandwidth, state->limits.ways,
                          state->limits.bandwidth);
    if ( !dna_lay_out(state->fixed, dna.nr_cores, dna.platform.ways, masks) )
        return dna_refuse(-EINVAL, "the hardware ties the top two ways, so "
                          "the last CPU cannot have just one of them");

    return 0;
}

/* A job on a core with no share would silently run in dom0's ways. */
static int check_shares(const struct dna_state *state, bool releasing)
{
    const struct dna_core *core;
    const struct dna_task *task;

    for_each_dna_core ( core )
        for_each_dna_task ( task, core )
            if ( !state->fixed[core->index].ways &&
                 (releasing || dna_has_jobs_left(task)) )
                return dna_refuse(-EINVAL, "CPU %u has tasks but no share",
                                  core->cpu);

    return 0;
}

static int plan(const struct dna_policy *policy, struct dna_state *state)
{
    struct {
        struct dna_plan_space space;
        struct dna_load tasks[XEN_DNA_MAX_TASKS];
    } *work = vmalloc(sizeof(*work));
    const struct dna_core *core;
    const struct dna_task *task;
    unsigned int nr = 0;

    if ( !work )
        return dna_refuse(-ENOMEM, "no memory to plan the allocation");

    for_each_dna_core ( core )
        for_each_dna_task ( task, core )
            work->tasks[nr++] = (struct dna_load){
                task->loaded ? &task->loaded->table : NULL,
                task->binding.period, core->index,
            };

    policy->plan(state, work->tasks, nr, &work->space);
    vfree(work);

    return 0;
}

/* Work out what @policy would start from, changing nothing. */
static int prepare(const struct dna_policy *policy,
                   const struct xen_dna_policy *p, bool releasing,
                   struct dna_state *state)
{
    const struct dna_core *core;
    const struct dna_task *task;
    const char *why;

    *state = (struct dna_state){
        .limits = { dna.platform.ways - 2 * p->exclusive, p->bandwidth,
                    p->min_ways, p->min_bandwidth },
        .nr_cores = dna.nr_cores,
    };

    /* The minimums bind only a policy that does its own dividing. */
    why = dna_limits_check(&state->limits,
                           policy && (policy->plan || policy->needs_jobs)
                           ? dna.nr_cores : 0);
    if ( why )
        return dna_refuse(-EINVAL, "%s (%u cores, %u ways, %u partitions)", why,
                          dna.nr_cores, state->limits.ways, p->bandwidth);

    if ( policy == &dna_policy_static )
        return take_shares(p, state) ?: check_shares(state, releasing);
    if ( p->nr_shares )
        return dna_refuse(-EINVAL, "only policy static takes shares");
    if ( !policy )
        return 0;

    for_each_dna_core ( core )
        for_each_dna_task ( task, core )
            if ( policy->needs_tables && !task->loaded )
                return dna_refuse(-EINVAL, "policy %s needs a table for %pv",
                                  policy->name, task->vcpu);

    return policy->plan ? plan(policy, state) : 0;
}

static void install(const struct dna_policy *policy,
                    const struct dna_state *state)
{
    spin_lock(&dna.decider_lock);
    dna.state = *state;
    dna.policy = policy;
    spin_unlock(&dna.decider_lock);

    /* Housekeeping may have changed too. */
    cpumask_raise_softirq(&dna.cpus, SCHEDULE_SOFTIRQ);
    dna_request_decision();
}

/* Tasks may have been bound since the policy was picked. */
int dna_prepare_run(void)
{
    struct dna_state state;
    int rc = prepare(dna.policy, &dna.params, true, &state);

    if ( rc )
        return rc;

    install(dna.policy, &state);

    return 0;
}

static void turn_off(void)
{
    if ( !dna.policy )
        return;

    dna_stop(true);

    spin_lock(&dna.decider_lock);
    dna.policy = NULL;
    spin_unlock(&dna.decider_lock);

    dna_cores_stop();
    arch_dna_unclaim();
    safe_strcpy(dna.params.name, "off");
    dna.params.nr_shares = 0;
}

static int set_policy(const struct xen_dna_policy *params, struct cpupool *pool)
{
    bool on = strcmp(params->name, "off");
    bool new_tick = params->tick_us != dna.params.tick_us;
    const struct dna_policy *policy = !strcmp(params->name, policy_none.name)
                                      ? &policy_none
                                      : dna_policy_find(params->name);
    struct dna_state state;
    int rc;

    if ( on && !policy )
        return dna_refuse(-ENOENT, "there is no policy named %s", params->name);
    if ( on && !pool )
        return dna_refuse(-ENOENT, "there is no such cpupool");

    rc = check_params(params) ?: (on ? dna_attach(pool) : 0) ?:
         prepare(policy, params, false, &state);
    if ( rc )
        return rc;

    if ( !on )
        turn_off();
    else if ( !dna.policy && !arch_dna_claim() )
        return dna_refuse(-EBUSY, "xenoprof is using the PMU");

    spin_lock(&dna.decider_lock);
    dna.params = *params;
    dna.params.pool = dna.pool ? dna.pool->cpupool_id : XEN_DNA_NO_POOL;
    spin_unlock(&dna.decider_lock);

    if ( on && !dna.policy )
        dna_cores_start();
    else if ( on && new_tick )
        dna_restart_ticks();
    if ( on )
        install(policy, &state);

    return 0;
}

int dna_set_policy(const struct xen_dna_policy *params, struct cpupool *pool)
{
    int rc = set_policy(params, pool);

    dna_detach_if_unused();

    return rc;
}

/*
 * Powering off and suspending take all CPUs down, and must not be refused.
 * Otherwise cpupools would refuse too, but leave the CPU locked for good.
 * The error is not -EBUSY, which xen-hptool retries without end.
 */
static int cf_check cpu_callback(struct notifier_block *nfb,
                                 unsigned long action, void *hcpu)
{
    const struct dna_core *core;
    int rc = 0;

    if ( action != CPU_DOWN_PREPARE )
        return NOTIFY_DONE;

    spin_lock(&dna.lock);
    if ( system_state > SYS_STATE_active )
    {
        turn_off();
        for_each_dna_core ( core )
            while ( core->nr_tasks )
                dna_unbind(list_first_entry(&core->tasks, struct dna_task,
                                            on_core)->vcpu);
        dna_detach_if_unused();
    }
    else if ( dna_owns_cpu((unsigned long)hcpu) )
        rc = -EPERM;
    spin_unlock(&dna.lock);

    return rc ? notifier_from_errno(rc) : NOTIFY_DONE;
}

static struct notifier_block cpu_nfb = {
    .notifier_call = cpu_callback,
};

static int __init cf_check dna_init(void)
{
    unsigned int i;

    BUILD_BUG_ON(XEN_DNA_MAX_CORES != DNA_MAX_CORES);
    BUILD_BUG_ON(XEN_DNA_NAME_SIZE != DNA_NAME_SIZE);
    BUILD_BUG_ON(XEN_DNA_MAX_TABLE_SIZE != DNA_MAX_FILE_SIZE);

    for ( i = 0; i < DNA_MAX_CORES; i++ )
    {
        spin_lock_init(&dna.cores[i].lock);
        INIT_LIST_HEAD(&dna.cores[i].tasks);
        dna.cores[i].index = i;
    }

    arch_dna_probe(&dna.platform, dna_alarm);
    if ( dna.platform.unavailable )
    {
        printk(XENLOG_INFO "DNA: unavailable: %s\n", dna.platform.unavailable);
        return 0;
    }

    printk(XENLOG_INFO "DNA: %u ways of %u KiB, %u classes\n",
           dna.platform.ways, dna.platform.way_kib, dna.platform.classes);
    open_softirq(DNA_SOFTIRQ, dna_softirq);
    register_cpu_notifier(&cpu_nfb);

    return 0;
}
__initcall(dna_init);
