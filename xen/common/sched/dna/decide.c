/* SPDX-License-Identifier: GPL-2.0-only */
/* The decider: from the cores' snapshots to masks and budgets. */

#include "private.h"

/* Costs are counted in 16 buckets to each power of two, so within 6.25%. */
#define SUB_BITS    4
#define NR_BUCKETS  ((32 - SUB_BITS + 1) << SUB_BITS)

/* All under dna.decider_lock. */
static struct {
    uint64_t decisions, mask_writes;
    uint64_t total, max;
    uint64_t buckets[NR_BUCKETS];
} stats;
static uint32_t owned[DNA_MAX_CORES];       /* zero for a core with no share */
static uint32_t written[DNA_MAX_CORES + 1]; /* by class */
static bool was_busy;

static unsigned int bucket_of(uint32_t ns)
{
    unsigned int shift = max(fls(ns) - 1 - SUB_BITS, 0);

    return (shift << SUB_BITS) + (ns >> shift);
}

static uint64_t top_of_bucket(unsigned int bucket)
{
    unsigned int shift = max((int)(bucket >> SUB_BITS) - 1, 0);

    return ((bucket - (shift << SUB_BITS) + 1ULL) << shift) - 1;
}

static void record_cost(uint64_t ns)
{
    stats.decisions++;
    stats.total += ns;
    stats.max = max(stats.max, ns);
    stats.buckets[bucket_of(min_t(uint64_t, ns, UINT_MAX))]++;
}

/* Give every class that we use the whole cache, as at boot. */
void dna_reset_masks(void)
{
    unsigned int class;

    memset(owned, 0, sizeof(owned));
    memset(dna.shares, 0, sizeof(dna.shares));
    for ( class = 0; class <= dna.nr_cores; class++ )
        arch_dna_set_mask(class,
                          written[class] = dna_mask(0, dna.platform.ways));
}

static void write_mask(unsigned int class, uint32_t mask)
{
    if ( mask == written[class] )
        return;

    arch_dna_set_mask(class, written[class] = mask);
    stats.mask_writes++;
}

static void write_masks(bool partitioned)
{
    uint32_t masks[DNA_MAX_CORES];
    uint8_t order[DNA_MAX_CORES];
    uint32_t unowned = partitioned ? dna_background_mask(dna.platform.ways)
                                   : dna_mask(0, dna.platform.ways);
    unsigned int i, nr;

    /* An illegal mask would panic the host, so trust no policy. */
    if ( !dna_lay_out(dna.shares, dna.nr_cores, dna.platform.ways, masks) )
    {
        printk_once(XENLOG_ERR "DNA: policy %s gave ways that do not fit\n",
                    dna.policy->name);
        return;
    }

    write_mask(DNA_BACKGROUND, unowned);
    for ( i = 0; i < dna.nr_cores; i++ )
        if ( !masks[i] )
            write_mask(i + 1, unowned);

    nr = dna_write_order(owned, masks, dna.nr_cores, order);
    for ( i = 0; i < nr; i++ )
        write_mask(order[i] + 1,
                   (owned[order[i]] = masks[order[i]]) ?: unowned);
}

/* Each core arms its own counter.  One with no job gets the minimum. */
static void send_budgets(const struct dna_snapshot *seen, bool partitioned)
{
    const struct xen_dna_policy *params = &dna.params;
    struct dna_core *core;

    for_each_dna_core ( core )
    {
        unsigned int share = seen[core->index].task
                             ? dna.shares[core->index].bandwidth : 0;
        uint64_t partitions = min(params->bandwidth,
                                  share ?: params->min_bandwidth);
        /* Megabytes a second times microseconds is bytes. */
        uint32_t budget = !partitioned ? 0 : partitions * params->unit_mbps *
                                             params->tick_us / DNA_LINE_BYTES;

        if ( budget == core->next_budget )
            continue;

        ACCESS_ONCE(core->next_budget) = budget;
        smp_wmb();
        cpu_raise_softirq(core->cpu, DNA_SOFTIRQ);
    }
}

static void log_decision(const struct dna_snapshot *seen, s_time_t now)
{
    unsigned int i;

    for ( i = 0; i < dna.nr_cores; i++ )
    {
        const struct dna_task *task = seen[i].task;
        struct xen_dna_decision record = {
            .domid = task ? task->binding.domid : XEN_DNA_NO_DOMAIN,
            .vcpu = task ? task->binding.vcpu : 0,
            .cpu = dna.cores[i].cpu,
            .decision = stats.decisions - 1,
            .time = now,
            .seen = task ? seen[i].time : 0,
            .job = task ? seen[i].job : 0,
            .instructions = task ? seen[i].instructions : 0,
            .deadline = task ? seen[i].deadline : 0,
            .ways = dna.shares[i].ways,
            .bandwidth = dna.shares[i].bandwidth,
            .mask = written[i + 1],
        };

        dna_log_append(DNA_LOG_DECISIONS, &record);
    }
}

static void decide(const struct dna_policy *policy)
{
    struct dna_snapshot seen[DNA_MAX_CORES];
    struct dna_core *core;
    s_time_t now = NOW();
    bool busy = false;

    for_each_dna_core ( core )
    {
        struct dna_snapshot *snapshot = &seen[core->index];
        struct dna_running *running = &dna.state.cores[core->index];

        spin_lock_irq(&core->lock);
        *snapshot = core->published;
        spin_unlock_irq(&core->lock);

        busy |= !!snapshot->task;
        *running = (struct dna_running){ };
        if ( !snapshot->task || !policy->needs_jobs )
            continue;

        running->job = snapshot->task->cursor;
        dna_cursor_seek(running->job, snapshot->instructions);
        if ( policy->needs_slack )
            running->slack = snapshot->deadline - snapshot->time;
    }

    if ( policy->decide )
        policy->decide(&dna.state, dna.shares);
    else
        memset(dna.shares, 0, sizeof(dna.shares));

    write_masks(policy->decide);
    send_budgets(seen, policy->decide);

    /* Idle ticks would dilute the costs, and in time overwrite the log. */
    if ( busy || was_busy )
    {
        record_cost(NOW() - now);
        if ( dna.log_decisions )
            log_decision(seen, now);
    }
    was_busy = busy;
}

/* From DNA_SOFTIRQ on one of our cores, so the masks are those of our cache. */
void dna_decide(void)
{
    spin_lock(&dna.decider_lock);
    if ( dna.policy )
        decide(dna.policy);
    spin_unlock(&dna.decider_lock);
}

void dna_reset_stats(void)
{
    struct dna_core *core;

    ASSERT(spin_is_locked(&dna.decider_lock));

    memset(&stats, 0, sizeof(stats));
    for ( core = dna.cores; core < dna.cores + DNA_MAX_CORES; core++ )
    {
        spin_lock_irq(&core->lock);
        core->stats = (struct dna_core_stats){ };
        spin_unlock_irq(&core->lock);
    }
}

void dna_get_stats(struct xen_dna_stats *out)
{
    uint64_t below = 0;
    unsigned int i;

    spin_lock(&dna.decider_lock);

    for ( i = 0; i < NR_BUCKETS - 1; i++ )
        if ( (below += stats.buckets[i]) * 100 >= stats.decisions * 99 )
            break;

    *out = (struct xen_dna_stats){
        .decisions = stats.decisions,
        .cost_mean = stats.total / (stats.decisions ?: 1),
        .cost_p99 = min(top_of_bucket(i), stats.max),
        .cost_max = stats.max,
        .mask_writes = stats.mask_writes,
    };

    for ( i = 0; i < DNA_MAX_CORES; i++ )
    {
        out->throttles += dna.cores[i].stats.throttles;
        out->interrupts += dna.cores[i].stats.interrupts;
    }

    spin_unlock(&dna.decider_lock);
}

/* Hold dna.decider_lock across all cores to see them after one decision. */
void dna_get_core(struct dna_core *core, struct xen_dna_core *out)
{
    const struct dna_task *job;

    ASSERT(spin_is_locked(&dna.decider_lock));

    spin_lock_irq(&core->lock);
    job = core->job;
    *out = (struct xen_dna_core){
        .cpu = core->cpu,
        .domid = job ? job->binding.domid : XEN_DNA_NO_DOMAIN,
        .vcpu = job ? job->binding.vcpu : 0,
        .throttled = core->throttled,
        .ways = dna.shares[core->index].ways,
        .bandwidth = dna.shares[core->index].bandwidth,
        .mask = dna.policy ? written[core->index + 1]
                           : dna_mask(0, dna.platform.ways),
        .budget = core->next_budget,
        .instructions = job ? job->counts.instructions : 0,
        .misses = core->stats.misses,
        .interrupts = core->stats.interrupts,
        .throttles = core->stats.throttles,
        .throttled_time = core->stats.throttled_time,
    };
    spin_unlock_irq(&core->lock);
}
