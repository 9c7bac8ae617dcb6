/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Each core's timers and softirq, and starting and stopping the cores.  At a
 * tick a core accounts, renews its budget and publishes its job, and the last
 * core of a cache to do so has one of them decide for all.
 */

#include "runtime.h"

/* Decide if that is wanted, and then act on what a decision has sent here. */
void cf_check dna_softirq(void)
{
    struct dna_core *core = this_cpu(dna_core);

    if ( !core || !core->active )
        return;

    if ( test_and_clear_bool(core->decider.wanted) )
    {
        struct dna_cache *cache = ACCESS_ONCE(core->cache);
        s_time_t start = NOW();

        dna_run_decider(core);

        spin_lock(&cache->lock);
        if ( dna.policy )
            dna_record_shares(cache);
        spin_unlock(&cache->lock);

        core->decider.time += NOW() - start;
    }

    if ( ACCESS_ONCE(core->throttle.next_budget) == core->throttle.budget &&
         !current->dna.unpaid.debt )
        return;

    spin_lock_irq(&core->lock);
    if ( core->active )
    {
        dna_account(core, NOW());
        dna_throttle_update(core);
    }
    spin_unlock_irq(&core->lock);
}

void dna_ensure_tick(struct dna_core *core, s_time_t now)
{
    if ( core->next_tick != STIME_MAX )
        return;

    core->next_tick = dna_next_multiple(now, MICROSECS(dna.params.tick_us));
    set_timer(&core->tick, core->next_tick);
}

/* The decision waits for the last core, so that every input is fresh. */
static bool is_last_to_tick(struct dna_cache *cache, s_time_t now,
                            s_time_t next)
{
    unsigned int i;

    smp_mb();
    for ( i = 0; i < cache->nr_cores; i++ )
        if ( ACCESS_ONCE(cache->cores[i]->next_tick) <= now )
            return false;

    return xchg(&cache->decided, next) != next;
}

/*
 * The same core tends to be last at every tick, and its jobs would pay for all
 * the decisions.  So an idle core decides, or else the cores take turns.  Fixed
 * shares cost less to decide here than to ask another core for.
 */
static struct dna_core *choose_decider(struct dna_core *last)
{
    const struct dna_policy *policy = ACCESS_ONCE(dna.policy);
    const struct dna_cache *cache = last->cache;
    unsigned int i, turn = cache->decided / dna_tick_ns() % cache->nr_cores;

    if ( !policy || !policy->needs_jobs )
        return last;

    for ( i = 0; i < cache->nr_cores; i++ )
    {
        struct dna_core *core = cache->cores[(turn + i) % cache->nr_cores];

        if ( ACCESS_ONCE(core->edf.idle) )
            return core;
    }

    return cache->cores[turn];
}

static void cf_check tick(void *data)
{
    struct dna_core *core = data;
    s_time_t now, next;

    spin_lock_irq(&core->lock);
    now = NOW();
    next = dna_next_multiple(now, MICROSECS(dna.params.tick_us));
    dna_account(core, now);
    core->stats.ticks++;
    dna_throttle_tick(core);

    if ( core->edf.job && dna_find_overrun(core->edf.job, now) )
        raise_softirq(SCHEDULE_SOFTIRQ);

    core->decider.time = core->decider.switches = 0;
    dna_publish(core, now);

    /* An idle core that owes nothing needs no tick until its next pick. */
    if ( core->published.task || core->throttle.used ||
         !is_idle_vcpu(current) || core->guard.on )
        set_timer(&core->tick, core->next_tick = next);
    else
        core->next_tick = STIME_MAX;
    spin_unlock_irq(&core->lock);

    if ( is_last_to_tick(core->cache, now, next) )
        dna_want_decision(choose_decider(core));
}

static void cf_check sampler(void *data)
{
    struct dna_core *core = data;
    s_time_t now, interval = MICROSECS(ACCESS_ONCE(dna.sample_us));

    if ( !interval )
        return;

    spin_lock_irq(&core->lock);
    now = NOW();
    if ( core->edf.job && core->edf.job->head.begun )
    {
        dna_account(core, now);
        dna_log_sample(core->edf.job, false, 0, now);
    }
    spin_unlock_irq(&core->lock);

    set_timer(&core->sampler, dna_next_multiple(now, interval));
}

void dna_set_sampling(unsigned int interval_us)
{
    struct dna_core *core;

    smp_wmb(); /* A job may end at once, and must find the log's memory. */
    ACCESS_ONCE(dna.sample_us) = interval_us;
    for_each_dna_core ( core )
        if ( interval_us && core->nr_tasks )
            set_timer(&core->sampler, NOW());
}

void dna_restart_ticks(void)
{
    struct dna_core *core;

    for_each_dna_core ( core )
        set_timer(&core->tick, NOW());
}

static void cf_check configure_this_core(void *unused)
{
    arch_dna_count_xen(dna.params.flags & XEN_DNA_POLICY_count_xen);
    arch_dna_stop_prefetch(dna.params.flags & XEN_DNA_POLICY_no_prefetch);
}

void dna_cores_configure(void)
{
    on_selected_cpus(&dna.cpus, configure_this_core, NULL, 1);
}

static void cf_check start_this_core(void *unused)
{
    struct dna_core *core = this_cpu(dna_core);

    if ( !core->index )
    {
        dna_reset_masks(core->cache);
        arch_dna_hold_uncore(true);
    }
    dna_traffic_start(core);
    llc_set_class(LLC_DEFAULT_CLASS);
    arch_dna_start_counters();

    /*
     * A throttled core idles.  Keep it out of deep sleep states, which would
     * empty the private caches that its job is using.
     */
    atomic_inc(&this_cpu(sched_urgent_count));

    spin_lock(&core->lock);
    core->edf.class = LLC_DEFAULT_CLASS;
    core->edf.job = core->edf.current_task = core->edf.housekeeper = NULL;
    core->published.task = NULL;
    core->throttle.budget = core->throttle.next_budget = 0;
    core->throttle.used = core->throttle.allowed = 0;
    core->share = (struct dna_share){ };
    core->xen_since = 0;
    core->accounted = NOW();
    core->active = true;
    spin_unlock(&core->lock);
}

static void cf_check stop_this_core(void *unused)
{
    struct dna_core *core = this_cpu(dna_core);

    spin_lock(&core->lock);
    core->active = core->throttle.throttled = core->edf.taken = false;
    core->edf.job = core->edf.current_task = core->edf.housekeeper = NULL;
    core->published.task = NULL;
    core->throttle.budget = core->throttle.next_budget = 0;
    spin_unlock(&core->lock);

    atomic_dec(&this_cpu(sched_urgent_count));
    arch_dna_stop_counters();
    arch_dna_stop_prefetch(false);
    arch_dna_monitor(0);
    llc_set_class(LLC_DEFAULT_CLASS);
    if ( !core->index )
    {
        dna_reset_masks(core->cache);
        arch_dna_hold_uncore(false);
    }
    raise_softirq(SCHEDULE_SOFTIRQ);
}

/*
 * This and dna_cores_stop() run while there is no policy, so no decision is
 * under way.
 */
void dna_cores_start(void)
{
    struct dna_core *core;

    for_each_dna_core ( core )
    {
        init_timer(&core->tick, tick, core, core->cpu);
        init_timer(&core->sampler, sampler, core, core->cpu);
        core->next_tick = STIME_MAX;
    }

    on_selected_cpus(&dna.cpus, start_this_core, NULL, 1);
    dna_restart_ticks();
}

void dna_cores_stop(void)
{
    struct dna_core *core;

    dna.sample_us = 0;
    for_each_dna_core ( core )
    {
        kill_timer(&core->tick);
        kill_timer(&core->sampler);
    }

    on_selected_cpus(&dna.cpus, stop_this_core, NULL, 1);
}
