/* SPDX-License-Identifier: GPL-2.0-only */
/* What decisions have cost, and what each core has been given. */

#include "../alloc/masks.h"
#include "runtime.h"

static unsigned int bucket_of(uint32_t ns)
{
    unsigned int shift = max((int)fls(ns) - 1 - DNA_COST_BITS, 0);

    return (shift << DNA_COST_BITS) + (ns >> shift);
}

static uint64_t top_of_bucket(unsigned int bucket)
{
    unsigned int shift = max((int)(bucket >> DNA_COST_BITS) - 1, 0);

    return ((bucket - (shift << DNA_COST_BITS) + 1ULL) << shift) - 1;
}

void dna_record_cost(struct dna_costs *costs, uint64_t ns)
{
    costs->decisions++;
    costs->total += ns;
    costs->max = max(costs->max, ns);
    costs->buckets[bucket_of(min_t(uint64_t, ns, UINT_MAX))]++;
}

void dna_reset_stats(void)
{
    struct dna_core *core;
    unsigned int i;

    dna.next_decision = 0;
    for ( i = 0; i < LLC_MAX_CACHES; i++ )
        memset(&dna.caches[i].costs, 0, sizeof(dna.caches[i].costs));

    for ( core = dna.cores; core < dna.cores + DNA_MAX_CORES; core++ )
    {
        spin_lock_irq(&core->lock);
        core->stats = (struct dna_core_stats){ };
        dna_call_guards(DNA_ALL_GUARDS, clear_stats, core);
        spin_unlock_irq(&core->lock);
    }
}

/* Caches and cores that are no longer in use still count. */
void dna_get_stats(struct xen_dna_stats *out)
{
    uint64_t total = 0, below = 0;
    unsigned int i, bucket;

    *out = (struct xen_dna_stats){ };

    for ( i = 0; i < LLC_MAX_CACHES; i++ )
    {
        const struct dna_costs *costs = &dna.caches[i].costs;

        out->decisions += costs->decisions;
        out->mask_writes += costs->mask_writes;
        out->illegal += costs->illegal;
        out->cost_max = max(out->cost_max, costs->max);
        total += costs->total;
    }

    for ( bucket = 0; bucket < DNA_COST_BUCKETS - 1; bucket++ )
    {
        for ( i = 0; i < LLC_MAX_CACHES; i++ )
            below += dna.caches[i].costs.buckets[bucket];
        if ( below * 100 >= out->decisions * 99 )
            break;
    }
    out->cost_mean = total / (out->decisions ?: 1);
    out->cost_p99 = min(top_of_bucket(bucket), out->cost_max);

    for ( i = 0; i < DNA_MAX_CORES; i++ )
    {
        out->throttles += dna.cores[i].stats.throttles;
        out->ticks += dna.cores[i].stats.ticks;
        out->interrupts += dna.cores[i].stats.interrupts;
    }
}

void dna_get_core(struct dna_core *core, struct xen_dna_core *out)
{
    const struct dna_cache *cache = core->cache;
    const struct dna_task *job;

    spin_lock_irq(&core->lock);
    job = core->edf.job;
    *out = (struct xen_dna_core){
        .cpu = core->cpu,
        .domid = job ? job->binding.domid : XEN_DNA_NO_DOMAIN,
        .vcpu = job ? job->binding.vcpu : 0,
        .throttled = core->throttle.throttled,
        .ways = dna.policy ? cache->shares[core->index].ways : 0,
        .bandwidth = dna.policy ? cache->shares[core->index].bandwidth : 0,
        .mask = dna.policy ? cache->written[core->index + 1]
                           : dna_mask(0, llc.platform.ways),
        .budget = core->throttle.next_budget,
        .instructions = job ? job->head.counts.instructions : 0,
        .misses = core->stats.misses,
        .traffic = core->stats.traffic,
        .monitored = core->stats.monitored,
        .interrupts = core->stats.interrupts,
        .throttles = core->stats.throttles,
        .throttled_time = core->stats.throttled_time,
        .xen_time = core->stats.xen_time,
    };
    spin_unlock_irq(&core->lock);
}
