/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The static test: whether each core meets its deadlines with a fixed share,
 * whatever the other cores do within theirs.  `dna check` reports it, and pace
 * falls back on those shares when a core has no time to spare.
 */

#ifndef __DNA_BOUND_H__
#define __DNA_BOUND_H__

#include "jobs.h"
#include "policy.h"

/* The most that one job can cost its core, in nanoseconds. */
struct dna_cost {
    int64_t table;              /* its worst time alone, with a margin */
    int64_t bus;                /* waiting for other cores' traffic */
    int64_t refill;             /* by the job that it preempts, or its own */
    int64_t blocked;            /* as if it kept the core meanwhile */
    int64_t xen;                /* ticks, decisions and housekeeping */
};

/* What the test found for one core. */
struct dna_verdict {
    uint32_t table, bus, refill, blocked, xen;      /* millionths of the core */
    uint32_t demand;            /* by its tightest deadline, in DNA_ONEs */
    bool unbounded;             /* a job that blocks shares the core */
    bool passes;
};

/* Does the table hold all that the test needs? */
static inline bool dna_can_bound(const struct dna_table *table)
{
    return table->knows_memory && table->curve.nr && table->way_kib &&
           table->unit_mbps && !table->is_learnt;
}

/*
 * Test @core with its share in state->fixed, and fill in its state->reserves.
 * @tasks are those of all the cores.
 */
struct dna_verdict dna_test_core(struct dna_state *state, unsigned int core,
                                 const struct dna_load *tasks,
                                 unsigned int nr_tasks);

/*
 * A task's next deadline, with the most work that it can still need at the
 * core's fixed share.  Its job has retired @done instructions.
 */
struct dna_due dna_reserved_due(const struct dna_state *state,
                                unsigned int core, const struct dna_jobs *jobs,
                                const struct dna_table *table, uint64_t done);

#endif /* __DNA_BOUND_H__ */
