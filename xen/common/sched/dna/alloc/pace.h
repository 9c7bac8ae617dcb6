/* SPDX-License-Identifier: GPL-2.0-only */
/* What the files of pace share.  pace.c describes the policy. */

#ifndef __DNA_PACE_H__
#define __DNA_PACE_H__

#include "jobs.h"
#include "policy.h"

enum { URGENCY, REPLAN, AHEAD, HORIZON, MARGIN, CUSHION, GIVE_UP, HEADROOM };

#define MAX_NS          1000000000
#define MAX_SPEED       4           /* times the speed with everything */

/* What is remembered of a core from one decision to the next. */
struct pace_core {
    const void *task;               /* whose job it had */
    uint64_t retired;               /* by that job */
    uint64_t rate;                  /* there, with everything, or zero */
    uint32_t mbps;                  /* expected of its misses */
    uint32_t wait_ns;               /* expected of each miss, for the bus */
    uint32_t warm;                  /* ways that it has filled, in DNA_ONEs */
    /* Its recent time, and what the same work would take with everything. */
    uint32_t taken_ns, soonest_ns;
    uint32_t job_us;                /* see rank() */
};

/* What is kept in state->memory. */
struct memory {
    int64_t last, next_plan, next_triage;
    uint32_t lost;                  /* a bit for each core that is given up */
    uint32_t pinned;                /* and for each that keeps its fixed share */
    uint32_t anchored;              /* and for each whose mask lies still */
    uint32_t tight;                 /* and for each pinned until it is late */
    uint32_t was_late;              /* and for each that then was */
    uint32_t spared;                /* and for one that is never given up */
    unsigned int nr_used;           /* cores that have tasks */
    bool fell_back;
    bool is_planned_anew;           /* since the last decision */
    struct pace_core cores[DNA_MAX_CORES];
};

/* A core with a job.  They are listed in the order of their masks. */
struct busy {
    const struct dna_table *table;
    uint64_t done, fill_ns;
    struct dna_share *share;
    struct pace_core *core;
    struct dna_range had;           /* its ways until now, among pace's own */
    bool is_new;                    /* its job has not begun, and starts cold */
    bool is_resting;                /* its job is not released before long */
    bool is_due;                    /* it has only two ticks to run in */
    uint32_t weight;                /* at most DNA_ONE */
    void *space;                    /* from dna_cursor_scratch() */
};

static inline uint64_t min64(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

/* The speed @a / @b, where DNA_ONE is full speed. */
static inline uint32_t speed(uint64_t a, uint64_t b)
{
    return min64(a * DNA_ONE / (b ?: 1), MAX_SPEED * DNA_ONE);
}

/* The time to fill one way with one partition. */
uint64_t pace_fill_ns(const struct dna_table *table);

bool cf_check pace_plan(struct dna_state *state, const struct dna_load *tasks,
                        unsigned int nr_tasks, struct dna_plan_space *space);

/* These divide @total among the @nr cores. */
void pace_plan_ways(const struct dna_state *state, struct busy *busy,
                    unsigned int nr, unsigned int total);
void pace_share_bandwidth(const struct dna_state *state, struct busy *busy,
                          unsigned int nr, unsigned int total);

#endif /* __DNA_PACE_H__ */
