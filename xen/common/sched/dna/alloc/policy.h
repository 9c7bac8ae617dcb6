/* SPDX-License-Identifier: GPL-2.0-only */
/* The interface between allocation policies and whatever enforces them. */

#ifndef __DNA_POLICY_H__
#define __DNA_POLICY_H__

#include "cursor.h"
#include "masks.h"

#define DNA_MAX_PARAMS      16
#define DNA_MEMORY_BYTES    1024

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
    /* It is already at its position.  NULL if idle, or if it has no table. */
    struct dna_cursor *job;
    int64_t slack;              /* ns to its deadline: virtual if needs_slack */
    uint32_t demand;            /* of its whole core: see dna_demand() */
    bool fresh;                 /* it was not running at the last decision */
    bool busy;                  /* it has a job, even if @job is not given */
    uint64_t done;              /* the job's position in its table */
    uint64_t retired;           /* its instructions, before any scaling */
    int64_t wait;               /* ns to its release, if it is shown early */
    int64_t spare;              /* if guaranteed: see dna_spare_time() */
};

/* What a core's jobs can lose at its fixed share.  See bound.h. */
struct dna_reserve {
    int64_t refill_ns;          /* after one preemption */
    uint32_t bus;               /* the part of a cell's bus_ns, in DNA_ONEs */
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
    int64_t now;                            /* nanoseconds */
    uint32_t params[DNA_MAX_PARAMS];        /* as in the policy's list */
    uint64_t memory[DNA_MEMORY_BYTES / 8];  /* the policy's; zero at first */
    struct dna_share refused[DNA_MAX_CORES];    /* the last illegal shares */
    struct dna_layout layout;               /* of the last decision */
    int64_t tick;                           /* nanoseconds between decisions */

    /* plan() sets these if every core passes the static test at @fixed. */
    bool guaranteed;
    struct dna_reserve reserves[DNA_MAX_CORES];
};

/* A periodic task, as plan() sees it. */
struct dna_load {
    const struct dna_table *table;  /* may be NULL, unless needs_tables */
    uint64_t period;            /* nanoseconds, at least 1000 */
    unsigned int core;
    uint64_t deadline;          /* after each release; zero for the period */
};

struct dna_plan_space {
    unsigned int step;          /* calls of plan() before this one */
    unsigned int stage;         /* for plan()'s own use */
    uint64_t utilisation[DNA_MAX_CORES][DNA_MAX_WAYS][DNA_MAX_BANDWIDTH];
};

struct dna_param {
    const char *name;           /* NULL ends a list */
    uint32_t default_value, min, max;
};

struct dna_policy {
    const char *name;
    const struct dna_param *params;     /* optional */
    bool needs_tables;          /* every task must have one */
    bool needs_jobs;            /* decide() reads cores[].job */
    bool needs_slack;           /* and cores[].slack, to a virtual deadline */
    bool needs_demand;          /* and cores[].demand */
    bool skips_rates;           /* of each job, it reads only ->table */
    bool scales;                /* cursors are placed by dna_scaled() */

    /*
     * Optional: fill in state->fixed before the task set runs.  It is called
     * until it returns true, and Xen can be preempted in between.  If a task's
     * table changes, it plans again with the memory that decide() has left.
     */
    bool (*plan)(struct dna_state *state, const struct dna_load *tasks,
                 unsigned int nr_tasks, struct dna_plan_space *space);

    /*
     * Give each core its share.  @shares holds the last decision, or zeros.
     * It runs every millisecond, so keep it short.
     */
    void (*decide)(struct dna_state *state, struct dna_share *shares);
};

/* Without needs_tables, a policy that reads jobs uses what tables there are. */
static inline bool dna_reads_tables(const struct dna_policy *policy)
{
    return policy && (policy->needs_tables || policy->needs_jobs);
}

#define DNA_POLICY(name) extern const struct dna_policy dna_policy_##name;
#include "policies.h"
#undef DNA_POLICY

/* Ends in NULL. */
extern const struct dna_policy *const dna_policies[];

const struct dna_policy *dna_policy_find(const char *name);

/*
 * Fill in state->params from "NAME=VALUE NAME=VALUE" and the defaults.  Returns
 * NULL, or where in @text the first word is that the policy does not take.
 */
const char *dna_set_params(const struct dna_policy *policy, const char *text,
                           struct dna_state *state);

/* The same for any list of parameters, which may be NULL. */
const char *dna_parse_params(const struct dna_param *params, const char *text,
                             uint32_t *values);

/*
 * Call policy->decide(), and trust nothing that it does.  Returns NULL, or why
 * its answer was illegal and has been replaced by the minimums.
 */
const char *dna_decide(const struct dna_policy *policy, struct dna_state *state,
                       struct dna_share *shares);

/* Show the policy that @core's job has come to instruction @done. */
static inline void dna_place(const struct dna_policy *policy,
                             struct dna_running *core, uint64_t done)
{
    core->done = done < DNA_MAX_INSTRUCTIONS ? done : DNA_MAX_INSTRUCTIONS;
    if ( !policy->skips_rates )
        dna_cursor_seek(core->job, done);
}

/* All the steps of policy->plan(), if it has one. */
void dna_plan(const struct dna_policy *policy, struct dna_state *state,
              const struct dna_load *tasks, unsigned int nr_tasks,
              struct dna_plan_space *space);

/*
 * The paper's minimum is 3.  On a small cache that would leave four cores few
 * ways to move.
 */
static inline unsigned int dna_default_min_ways(unsigned int ways)
{
    return ways < 15 ? 2 : 3;
}

/* NULL if @nr_cores busy cores can all have their minimums, or else why not. */
const char *dna_limits_check(const struct dna_limits *limits,
                             unsigned int nr_cores);

#endif /* __DNA_POLICY_H__ */
