/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The simulator, which runs one task set under one policy, with phase tables in
 * place of programs.  Times are nanoseconds from the tasks' common start.  A
 * task's head job is its oldest unfinished one.
 */

#ifndef __DNA_SIM_H__
#define __DNA_SIM_H__

#include "jobs.h"
#include "policy.h"
#include "sim_cache.h"
#include "sim_job.h"

#define SIM_MAX_TASKS       256

/* As on a Xeon, a mask has both of the top two ways or neither. */
#define SIM_TIED_WAYS       2

/* Records are rows of int64_t, so that NumPy can own them. */
enum { SIM_JOB_START, SIM_JOB_FINISH, SIM_JOB_EXECUTION, SIM_JOB_INSTRUCTIONS,
       SIM_JOB_MISSES, SIM_JOB_QUEUED, SIM_JOB_PREEMPTED, SIM_JOB_BLOCKED,
       SIM_JOB_THROTTLED, SIM_JOB_XEN, SIM_JOB_HOUSEKEEPING, SIM_JOB_RUNNING,
       SIM_JOB_WAYS, SIM_JOB_BANDWIDTH, SIM_JOB_PREEMPTIONS, SIM_JOB_COLUMNS };
enum { SIM_LOG_TIME, SIM_LOG_CORE, SIM_LOG_TASK, SIM_LOG_JOB,
       SIM_LOG_INSTRUCTIONS, SIM_LOG_DEADLINE, SIM_LOG_WAYS, SIM_LOG_BANDWIDTH,
       SIM_LOG_MASK, SIM_LOG_COLUMNS };

struct sim_task {
    const struct dna_table *table;  /* the one that the policy sees */
    struct sim_program program;
    struct dna_jobs jobs;
    unsigned int core;
    /* For each job, from -1 for the fastest run to 1 for the slowest. */
    const double *variation;
    /* For each job, its length as a part of its table's. */
    const double *lengths;
    /*
     * Set if a job keeps its core while it is blocked, which is the worst that
     * blocking can do to the other jobs.
     */
    bool holds_core;
    int64_t *records;           /* output: a row for each job */

    /* The rest is the simulator's private state, and must start as zero. */
    struct dna_cursor cursor;
    struct sim_job job;
    bool started;               /* set when the head job first gets its core */
    int64_t wakes;              /* when the head job's blocked time is over */
    int64_t to_hold;            /* blocked time left, with holds_core */
    int64_t work_left;          /* dna_work_left() at work_left_at, or zero */
    uint64_t work_left_at;
    struct sim_task *next;      /* on the same core */
};

struct sim {
    const struct dna_policy *policy;
    struct dna_state state;     /* limits, nr_cores and tick are inputs */
    struct sim_task *tasks;
    unsigned int nr_tasks;

    /*
     * The log of decisions from log_from to log_until, with a row for each
     * core.  Logging stops when it has max_logged rows.
     */
    int64_t *log;
    int64_t log_from, log_until;
    size_t max_logged, nr_logged;

    /* The rest is the simulator's private state, and must start as zero. */
    int64_t now;
    int64_t since_tick;         /* now % state.tick, without the division */
    bool follows_memory;        /* set if any table knows its memory use */
    struct sim_cache cache;
    struct sim_core {
        struct sim_task *tasks;     /* the first of its list */
        struct sim_task *running;
        struct sim_task *holder;    /* whose job the policy is shown */
        int64_t next_pick;
        bool fresh;             /* set until the policy has seen the new job */
        double mbps;            /* its recent traffic */
    } cores[DNA_MAX_CORES];
    struct dna_share shares[DNA_MAX_CORES];
    bool switched;              /* set when a change of job needs a decision */
    const char *illegal;        /* why a decision was illegal, or NULL */
};

void sim_start(struct sim *sim, struct dna_plan_space *space);

/*
 * Run at most @steps steps.  Returns false once every job has ended, or after
 * an illegal decision.  Python calls this repeatedly, so that it can handle
 * Ctrl-C in between.
 */
bool sim_run(struct sim *sim, unsigned int steps);

#endif /* __DNA_SIM_H__ */
