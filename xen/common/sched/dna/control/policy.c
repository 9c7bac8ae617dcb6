/* SPDX-License-Identifier: GPL-2.0-only */
/* Picking the policy and its parameters, and turning DNA on and off. */

#include "control.h"

/* Jobs and counters, with nothing partitioned. */
static const struct dna_policy policy_none = { .name = "none" };

/* What dna_prepare() gives install().  It is too large for the stack. */
static struct dna_state states[LLC_MAX_CACHES];

static int check_params(const struct xen_dna_policy *p)
{
    unsigned int tied = llc.platform.tied_ways;

    if ( p->tick_us < 100 || p->tick_us > 100000 )
        return llc_refuse(-EINVAL, "the tick must be 100 us to 100 ms");
    if ( p->unit_mbps > 10000 ||
         p->unit_mbps * p->tick_us < DNA_MIN_BUDGET * DNA_LINE_BYTES )
        return llc_refuse(-EINVAL, "a bandwidth partition must be at most "
                          "10000 MB/s, and at least %u lines a tick",
                          DNA_MIN_BUDGET);
    if ( p->housekeeping_period_us < 1000 ||
         p->housekeeping_us > p->housekeeping_period_us / 10 ||
         (p->housekeeping_us && p->housekeeping_us < 20) )
        return llc_refuse(-EINVAL, "housekeeping must be zero, or from 20 us "
                          "to a tenth of its period, which is at least 1 ms");
    if ( p->reserved_ways && (p->reserved_ways < tied ||
                              p->reserved_ways > llc.platform.ways - tied) )
        return llc_refuse(-EINVAL, "the reserved ways must be none, or %u to "
                          "%u", tied, llc.platform.ways - tied);
    if ( p->bandwidth > DNA_MAX_BANDWIDTH ||
         p->reserved_bandwidth >= p->bandwidth )
        return llc_refuse(-EINVAL, "there must be 1 to 32 bandwidth "
                          "partitions, and fewer reserved");
    if ( (p->flags & XEN_DNA_POLICY_no_prefetch) &&
         !(dna.platform.flags & XEN_DNA_INFO_knows_prefetch) )
        return llc_refuse(-EOPNOTSUPP, "this CPU's prefetchers are unknown to "
                          "DNA: turn them off in the firmware");
    if ( (p->flags &
          ~(XEN_DNA_POLICY_no_prefetch | XEN_DNA_POLICY_count_xen)) ||
         p->nr_shares > XEN_DNA_MAX_CORES )
        return llc_refuse(-EINVAL, "malformed parameters");

    return dna_check_tables(p);
}

static void cf_check trim_this_cache(void *unused)
{
    const struct dna_core *core = this_cpu(dna_core);

    if ( !core->index )
        dna_trim_masks(core->cache);
}

/*
 * Hold every cache's lock, so that no decision sees new parameters with an old
 * state.
 */
static void install(const struct dna_policy *policy,
                    const struct xen_dna_policy *params, unsigned int first_way)
{
    bool moved = first_way != llc.first_way;
    struct dna_core *core;
    unsigned int i;

    dna_lock_caches();
    for ( i = 0; i < dna.nr_caches; i++ )
        dna.caches[i].state = states[i];
    dna.params = *params;
    dna.policy = policy;
    llc.first_way = first_way;
    if ( moved && policy )
        on_selected_cpus(&dna.cpus, trim_this_cache, NULL, 1);

    /* What a core publishes depends on the policy. */
    for_each_dna_core ( core )
    {
        spin_lock_irq(&core->lock);
        dna_publish(core, NOW());
        spin_unlock_irq(&core->lock);
    }
    dna_unlock_caches();

    if ( moved )
        llc_update_default_class();

    /* Housekeeping may have changed too. */
    cpumask_raise_softirq(&dna.cpus, SCHEDULE_SOFTIRQ);
    dna_request_decision();
}

static int reinstall(unsigned int first_way, bool releasing)
{
    int rc = dna_prepare(dna.policy, &dna.params, first_way, releasing, NULL,
                         states);

    if ( !rc )
        install(dna.policy, &dna.params, first_way);

    return rc;
}

int cf_check dna_set_first_way(unsigned int first_way)
{
    return reinstall(first_way, false);
}

int dna_prepare_run(void)
{
    return reinstall(llc.guest_ways, true);
}

void dna_turn_off(void)
{
    if ( !dna.policy )
        return;

    dna_stop(true);
    dna_switch_guards(0);

    dna_lock_caches();
    dna.policy = NULL;
    dna_unlock_caches();

    dna_cores_stop();
    arch_dna_unclaim();
    safe_strcpy(dna.params.name, "off");
    dna.params.parameters[0] = '\0';
    dna.params.nr_shares = 0;
    llc_set_first_way(llc.guest_ways);
}

/*
 * Starting writes every register that will be used on every CPU, so a CPU that
 * lacks one is found here.
 */
static int start_cores(void)
{
    arch_llc_clear_faults();
    if ( !arch_dna_claim() )
        return llc_refuse(-EBUSY, "xenoprof is using the PMU");

    dna_cores_start();
    if ( !arch_llc_faults() )
        return 0;

    dna_cores_stop();
    arch_dna_unclaim();

    return llc_refuse(-EIO, "a CPU refused a register that the boot CPU has, "
                      "as xl dmesg shows: use fewer CPUs, or another socket");
}

static const struct dna_policy *find_policy(const char *name)
{
    if ( IS_ENABLED(CONFIG_DEBUG) && !strcmp(name, "rogue") )
        return &dna_rogue_policy;

    return !strcmp(name, policy_none.name) ? &policy_none
                                           : dna_policy_find(name);
}

static int set_policy(const struct xen_dna_policy *params, struct cpupool *pool)
{
    bool on = strcmp(params->name, "off");
    bool new_tick = params->tick_us != dna.params.tick_us;
    const struct dna_policy *policy = find_policy(params->name);
    int rc;

    if ( on && !policy )
        return llc_refuse(-ENOENT, "there is no policy named %s", params->name);
    if ( on && !pool )
        return llc_refuse(-ENOENT, "there is no such cpupool");

    rc = check_params(params) ?:
         (on ? dna_check_guards(dna.guards_on, policy) ?: dna_attach(pool)
             : 0) ?:
         dna_prepare(policy, params, llc.guest_ways, false, NULL, states) ?:
         (on && !dna.policy ? start_cores() : 0);
    if ( rc )
        return rc;

    if ( !on )
    {
        dna_turn_off();
        dna.params = *params;
        return 0;
    }

    install(policy, params, llc.guest_ways);
    dna_cores_configure();
    if ( new_tick )
        dna_restart_ticks();

    return 0;
}

int dna_set_policy(const struct xen_dna_policy *params, struct cpupool *pool)
{
    int rc = set_policy(params, pool);

    dna_detach_unused();

    return rc;
}
