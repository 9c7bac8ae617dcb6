/* SPDX-License-Identifier: GPL-2.0-only */
/* The interface between allocation policies and whatever enforces them. */

#ifndef __DNA_POLICY_H__
#define __DNA_POLICY_H__

#include "cursor.h"

/* One partition handed out, for explaining a decision. */
struct dna_grant {
    uint8_t core;
    bool way;                   /* or else bandwidth */
    bool urgent;                /* to meet a deadline */
};

struct dna_trace {
    unsigned int nr;
    struct dna_grant grants[DNA_MAX_WAYS + DNA_MAX_BANDWIDTH];
};

struct dna_running {
    struct dna_cursor *job;     /* already at its position; NULL if idle */
    int64_t slack;              /* nanoseconds to its virtual deadline */
};

/*
 * The input of one decision.  The caller ensures that every running job can
 * have the minimums, and that its table covers the limits.
 */
struct dna_state {
    struct dna_limits limits;
    unsigned int nr_cores;
    struct dna_running cores[DNA_MAX_CORES];
    struct dna_share fixed[DNA_MAX_CORES];  /* from plan(), or the operator */
    struct dna_trace *trace;                /* optional */
};

/* A periodic task, as plan() sees it. */
struct dna_load {
    const struct dna_table *table;  /* may be NULL, unless needs_tables */
    uint64_t period;            /* nanoseconds, at least 1000 */
    unsigned int core;
};

struct dna_plan_space {
    unsigned int step;          /* calls of plan() before this one */
    uint64_t utilisation[DNA_MAX_CORES][DNA_MAX_WAYS][DNA_MAX_BANDWIDTH];
};

struct dna_policy {
    const char *name;
    bool needs_tables;          /* every task must have one */
    bool needs_jobs;            /* decide() reads cores[].job */
    bool needs_slack;           /* decide() reads cores[].slack */

    /*
     * Optional: fill in state->fixed before the task set runs.  It is called
     * until it returns true, and Xen can be preempted in between.
     */
    bool (*plan)(struct dna_state *state, const struct dna_load *tasks,
                 unsigned int nr_tasks, struct dna_plan_space *space);

    /* Give each core its share.  Runs every millisecond, so keep it short. */
    void (*decide)(const struct dna_state *state, struct dna_share *shares);
};

extern const struct dna_policy dna_policy_dna, dna_policy_dadna;
extern const struct dna_policy dna_policy_static, dna_policy_even;
extern const struct dna_policy dna_policy_vc2m;

/* Ends in NULL. */
extern const struct dna_policy *const dna_policies[];

const struct dna_policy *dna_policy_find(const char *name);

/* All the steps of policy->plan(), if it has one. */
void dna_plan(const struct dna_policy *policy, struct dna_state *state,
              const struct dna_load *tasks, unsigned int nr_tasks,
              struct dna_plan_space *space);

/* On a small cache, the paper's 3 would leave four cores little to move. */
static inline unsigned int dna_usual_min_ways(unsigned int ways)
{
    return ways < 15 ? 2 : 3;
}

/* NULL if @nr_cores busy cores can all have their minimums, or else why not. */
const char *dna_limits_check(const struct dna_limits *limits,
                             unsigned int nr_cores);

#endif /* __DNA_POLICY_H__ */
