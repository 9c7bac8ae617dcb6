/* SPDX-License-Identifier: GPL-2.0-only */
/* A cache's decider: from its cores' snapshots to masks and budgets. */

#include "runtime.h"

/*
 * Only a core can arm its own counter, so each is sent its budget and a
 * softirq.  A core with no job gets the minimum.
 */
static void send_budgets(const struct dna_cache *cache,
                         const struct dna_snapshot *seen, bool partitioned)
{
    const struct xen_dna_policy *params = &dna.params;
    const struct dna_guard *guard;
    unsigned int i;

    for ( i = 0; i < cache->nr_cores; i++ )
    {
        struct dna_core *core = cache->cores[i];
        unsigned int share = seen[i].task ? cache->shares[i].bandwidth : 0;
        uint64_t partitions = min(params->bandwidth,
                                  share ?: params->min_bandwidth);
        uint32_t budget = !partitioned ? 0 :
                          dna_lines_per_tick(partitions * params->unit_mbps);

        if ( seen[i].task )
            dna_note_share(seen[i].task, cache->shares[i]);
        for_each_dna_guard ( guard, dna.guards_on )
            if ( guard->budget )
                budget = guard->budget(core, budget);
        if ( budget == core->throttle.next_budget )
            continue;

        ACCESS_ONCE(core->throttle.next_budget) = budget;
        smp_wmb();
        cpu_raise_softirq(core->cpu, DNA_SOFTIRQ);
    }
}

static void trace_decision(const struct dna_cache *cache)
{
    unsigned int i;

    for ( i = 0; i < cache->nr_cores; i++ )
        TRACE_TIME(TRC_DNA_SHARE, cache->cores[i]->cpu, cache->shares[i].ways,
                   cache->shares[i].bandwidth, cache->written[i + 1]);
}

static void log_decision(const struct dna_cache *cache,
                         const struct dna_snapshot *seen, s_time_t now)
{
    unsigned long number = arch_fetch_and_add(&dna.next_decision, 1);
    unsigned int i;

    for ( i = 0; i < cache->nr_cores; i++ )
    {
        const struct dna_task *task = seen[i].task;
        struct xen_dna_decision record = {
            .domid = task ? task->binding.domid : XEN_DNA_NO_DOMAIN,
            .vcpu = task ? task->binding.vcpu : 0,
            .cpu = cache->cores[i]->cpu,
            .decision = number,
            .time = now,
            .seen = task ? seen[i].time : 0,
            .job = task ? seen[i].job : 0,
            .instructions = task ? seen[i].instructions : 0,
            .deadline = task ? seen[i].deadline : 0,
            .ways = cache->shares[i].ways,
            .bandwidth = cache->shares[i].bandwidth,
            .mask = cache->written[i + 1],
        };

        dna_log_append(DNA_LOG_DECISIONS, &record);
    }
}

static void decide(struct dna_cache *cache, const struct dna_policy *policy)
{
    struct dna_snapshot seen[DNA_MAX_CORES];
    s_time_t now = NOW();
    uint32_t fresh = 0;
    unsigned int i;
    bool busy = false;
    const char *why;

    for ( i = 0; i < cache->nr_cores; i++ )
    {
        struct dna_core *core = cache->cores[i];
        struct dna_running *running = &cache->state.cores[i];

        spin_lock_irq(&core->lock);
        seen[i] = core->published;
        core->published.fresh = false;
        core->decider.decided_for = seen[i].task;
        spin_unlock_irq(&core->lock);

        busy |= !!seen[i].task;
        fresh |= (uint32_t)seen[i].fresh << i;
        *running = (struct dna_running){ .busy = seen[i].task };
        if ( !seen[i].task || !seen[i].task->table || !policy->needs_jobs )
            continue;

        running->fresh = seen[i].fresh;
        running->demand = seen[i].demand;
        running->job = seen[i].task->cursor;
        running->spare = seen[i].spare;
        running->retired = seen[i].instructions;
        running->wait = max_t(s_time_t, seen[i].release - seen[i].time, 0);
        dna_place(policy, running, seen[i].position);
        running->slack = seen[i].deadline - seen[i].time;
    }

    cache->state.now = now;
    if ( !policy->decide )
        memset(cache->shares, 0, sizeof(cache->shares));
    else if ( (why = dna_decide(policy, &cache->state, cache->shares)) &&
              !cache->costs.illegal++ )
        printk(XENLOG_ERR "DNA: policy %s gave %s\n", policy->name, why);

    dna_call_guards(dna.guards_on, decide, cache, now);

    dna_write_masks(cache, fresh, policy->decide);
    send_budgets(cache, seen, policy->decide);

    /*
     * Record nothing while the cache stays idle.  Those decisions would lower
     * the mean cost, and in time push the useful records out of the log.
     */
    if ( busy || cache->was_busy )
    {
        dna_record_cost(&cache->costs, NOW() - now);
        if ( unlikely(tb_init_done) )
            trace_decision(cache);
        if ( dna.log_decisions )
            log_decision(cache, seen, now);
    }
    cache->was_busy = busy;
}

/* On @core's own CPU, since only a cache's own CPUs can write its masks. */
void dna_run_decider(const struct dna_core *core)
{
    struct dna_cache *cache = ACCESS_ONCE(core->cache);

    spin_lock(&cache->lock);
    /* DNA may have been off, and the cores regrouped, while we waited. */
    if ( dna.policy && core == this_cpu(dna_core) && core->cache == cache )
        decide(cache, dna.policy);
    spin_unlock(&cache->lock);
}

void dna_request_decision(void)
{
    const struct dna_cache *cache;

    for_each_dna_cache ( cache )
    {
        cache->cores[0]->decider.wanted = true;
        smp_wmb();
        cpu_raise_softirq(cache->cores[0]->cpu, DNA_SOFTIRQ);
    }
}
