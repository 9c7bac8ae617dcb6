/* SPDX-License-Identifier: GPL-2.0-only */
/* Periodic jobs and virtual deadlines.  Times are nanoseconds. */

#ifndef __DNA_JOBS_H__
#define __DNA_JOBS_H__

#include "table.h"

/*
 * A task's jobs run in order, so its queue is two numbers: a backlog of any
 * length costs no memory, and no job can be lost from it.
 */
struct dna_jobs {
    int64_t start;              /* the release of job 0 */
    int64_t period;
    int64_t deadline;           /* after the release; at most the period */
    uint64_t total;             /* to be released in all */
    uint64_t completed;         /* which is also the number of the head job */
    /* The table's length over the jobs', in DNA_ONEs.  Zero if not known. */
    uint32_t scale;
    uint32_t last_scale;        /* of the last job alone; zero at first */
};

static inline int64_t dna_head_release(const struct dna_jobs *jobs)
{
    return jobs->start + (int64_t)jobs->completed * jobs->period;
}

static inline int64_t dna_head_deadline(const struct dna_jobs *jobs)
{
    return dna_head_release(jobs) + jobs->deadline;
}

static inline bool dna_head_is_released(const struct dna_jobs *jobs,
                                        int64_t now)
{
    return jobs->completed < jobs->total && dna_head_release(jobs) <= now;
}

/* Is the task between its first release and the end of its last job? */
static inline bool dna_has_begun(const struct dna_jobs *jobs, int64_t now)
{
    return jobs->completed < jobs->total && jobs->start <= now;
}

/* How many jobs are released from @offset until just before @end. */
static inline uint64_t dna_jobs_between(uint64_t offset, uint64_t end,
                                        uint64_t period)
{
    return end > offset ? (end - offset - 1) / period + 1 : 0;
}

/*
 * EDF: does @a's head job take the core before @b's?  On equal deadlines the
 * running one stays, or else the task that comes first wins.
 */
static inline bool dna_runs_before(const struct dna_jobs *a,
                                   const struct dna_jobs *b,
                                   const struct dna_jobs *running,
                                   bool a_is_first)
{
    if ( dna_head_deadline(a) != dna_head_deadline(b) )
        return dna_head_deadline(a) < dna_head_deadline(b);

    return a == running || (b != running && a_is_first);
}

/*
 * Does the head of @jobs count toward the virtual deadline of @running's?
 * Deadlines are at most the period, so while the running job is on time no
 * task behind it has more than one job.  Once it is late, no slack is left
 * whatever waits.  Either way the head jobs are all that matter.
 */
static inline bool dna_waits_behind(const struct dna_jobs *jobs,
                                    const struct dna_jobs *running, int64_t now)
{
    return jobs != running && dna_head_is_released(jobs, now) &&
           dna_head_deadline(jobs) >= dna_head_deadline(running);
}

/*
 * Giving a core's share away and taking it back moves the other cores' masks
 * twice.  So if its next job comes within this time, the policy is shown that
 * job early.  A task whose jobs start warm would lose its lines too, so it
 * keeps its share for longer.  So does one with no @table, which may be warm.
 */
static inline int64_t dna_brief_idle_ns(const struct dna_table *table)
{
    return !table || table->is_warm ? 50000000 : 2000000;
}

static inline bool dna_head_is_imminent(const struct dna_jobs *jobs,
                                        const struct dna_table *table,
                                        int64_t now)
{
    return !dna_head_is_released(jobs, now) &&
           dna_head_is_released(jobs, now + dna_brief_idle_ns(table));
}

uint64_t dna_jobs_released(const struct dna_jobs *jobs, int64_t now);

/* Set jobs->scale from a job that has ended after @instructions. */
void dna_learn_length(struct dna_jobs *jobs, const struct dna_table *table,
                      uint64_t instructions);

/*
 * Where in its table a job is after @done, if it is as long as expected.  That
 * is as long as the last, unless the table says that jobs vary.  The estimate
 * then rises as the job outlasts the shorter ones.
 */
uint64_t dna_scaled(const struct dna_jobs *jobs, const struct dna_table *table,
                    uint64_t done);

/* A job that waits behind the running one. */
struct dna_waiting {
    int64_t deadline;
    int64_t work;
};

/* The worst-case time that a job still needs if it gets everything. */
int64_t dna_work_left(const struct dna_table *table,
                      const struct dna_limits *limits, uint64_t done);

/*
 * Figure 4 of the paper: when the running job must finish for the waiting ones
 * to meet their deadlines too.  Sorts @waiting.
 */
int64_t dna_virtual_deadline(int64_t deadline, struct dna_waiting *waiting,
                             unsigned int nr);

/* A task's next deadline, whether or not that job is released yet. */
struct dna_due {
    int64_t deadline;
    int64_t work;               /* left of that job, if it gets everything */
    uint32_t utilisation;       /* of the task's later jobs, likewise */
};

/* Demands and utilisations are fractions of a core, capped at this. */
#define DNA_MAX_DEMAND      (16 * DNA_ONE)

struct dna_due dna_due_of(const struct dna_jobs *jobs,
                          const struct dna_table *table,
                          const struct dna_limits *limits, uint64_t done);

/*
 * How fast a core must run from @now to meet every deadline, as a part of the
 * speed that it would have with everything.  Sorts @due.
 */
uint32_t dna_demand(struct dna_due *due, unsigned int nr, int64_t now);

/*
 * For how long from @now a core could do nothing, and still meet every
 * deadline.  Its tasks' utilisations must add up to at most one.  Sorts @due.
 */
int64_t dna_spare_time(struct dna_due *due, unsigned int nr, int64_t now);

/* @ns over @period where @one is a whole, rounded up, and at most 16 wholes. */
uint32_t dna_part(uint64_t ns, uint64_t period, uint32_t one);

#endif /* __DNA_JOBS_H__ */
