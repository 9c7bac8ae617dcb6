/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * How many lines a core has moved to or from memory, which is what its budget
 * limits.  Misses are counted, but no event of a core counts its write-backs
 * from the shared cache.
 *
 * A line is written back when a miss evicts it, and only if it was fetched and
 * later left L2 dirty.  So a miss is charged twice while its vCPU has both a
 * fetch and a dirty line that have not been paid for.  That is exact for a
 * program that only reads, or that dirties all it reads.  It overcharges one
 * that reads from memory while it stores to lines that stay in the cache.
 */

#include "runtime.h"

/*
 * Reading the monitor is slow.  If it is only for the operator to see, a core
 * that has a job reads it once in this many ticks.
 */
#define MONITOR_TICKS 8

/*
 * Returns the write-backs to charge now.  @foreseen is set to how many more
 * lines are now known to need one, whether they are charged now or later.
 */
static uint64_t write_backs(struct dna_unpaid *unpaid,
                            const struct dna_counts *counts, uint64_t *foreseen)
{
    uint64_t fetched = unpaid->fetched + counts->misses;
    uint64_t dirty = min(unpaid->dirty + counts->dirtied, fetched);
    uint64_t written = min(dirty, counts->misses);

    *foreseen = dirty - min_t(uint64_t, dirty, unpaid->dirty);
    unpaid->fetched = min_t(uint64_t, fetched - written,
                            dna.platform.cache_lines);
    unpaid->dirty = min_t(uint64_t, dirty - written, unpaid->fetched);

    return written;
}

static uint64_t read_monitor(struct dna_core *core)
{
    uint64_t lines = arch_dna_take_monitored();

    core->stats.monitored += lines;

    return lines;
}

/*
 * Returns the lines that the monitor has seen and the counters do not explain.
 * A write-back can come long after its line was dirtied, and under another
 * vCPU, so explained lines wait in traffic.ahead to be matched.  Up to twice
 * the shared cache may wait, because it need not hold what L2 does.
 */
static uint64_t unexplained(struct dna_core *core, uint64_t explained)
{
    uint64_t seen = read_monitor(core);
    uint64_t ahead = core->traffic.ahead + explained;
    uint64_t matched = min(seen, ahead);

    core->traffic.ahead = min(ahead - matched, 2UL * dna.platform.cache_lines);

    return seen - matched;
}

void dna_traffic_start(struct dna_core *core)
{
    /* The monitor counts in large units, and one may be nearly full. */
    core->traffic = (struct dna_core_traffic){
        .ahead = dna.platform.monitor_lines,
    };
    arch_dna_monitor(core->index + 1);
}

uint64_t dna_traffic_count(struct dna_core *core, struct dna_counts *counts)
{
    struct dna_unpaid *unpaid = &current->dna.unpaid;
    uint64_t foreseen, late = 0;
    uint64_t lines = counts->misses + write_backs(unpaid, counts, &foreseen);

    if ( dna.platform.flags & XEN_DNA_INFO_charges_late )
        late = unexplained(core, counts->misses + foreseen);
    counts->traffic = lines + late;

    if ( is_idle_vcpu(current) )
        return 0;

    /*
     * Late traffic can be many ticks' worth.  It becomes this vCPU's debt, so
     * that the core's next job does not pay for it.
     */
    if ( core->throttle.budget )
        unpaid->debt += late;
    core->traffic.misses += counts->misses;
    core->traffic.lines += lines;

    return lines;
}

uint64_t dna_traffic_collect(uint64_t limit)
{
    struct dna_unpaid *unpaid = &current->dna.unpaid;
    /* Binding the vCPU may clear its debt at any time. */
    uint64_t debt = ACCESS_ONCE(unpaid->debt), paid = min(debt, limit);

    unpaid->debt = debt - paid;

    return paid;
}

void dna_traffic_tick(struct dna_core *core)
{
    /* Let old misses fade, so that the alarm follows the present phase. */
    core->traffic.misses /= 4;
    core->traffic.lines /= 4;

    if ( !(dna.platform.flags & XEN_DNA_INFO_charges_late) &&
         (!core->edf.job || !(core->stats.ticks % MONITOR_TICKS)) )
        read_monitor(core);
}

/* With no recent misses to go by, expect a write-back for every miss. */
uint32_t dna_traffic_misses(const struct dna_core *core, uint32_t lines)
{
    const struct dna_core_traffic *recent = &core->traffic;

    if ( !recent->misses )
        return DIV_ROUND_UP(lines, 2);

    return DIV_ROUND_UP(lines * recent->misses, recent->lines);
}
