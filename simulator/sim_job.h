/* SPDX-License-Identifier: GPL-2.0-only */
/* How fast one job runs: by its table, what it has cached, and the bus. */

#ifndef __DNA_SIM_JOB_H__
#define __DNA_SIM_JOB_H__

#include "table.h"

struct sim_program {
    /* How it really runs, which is usually the table that the policy sees. */
    const struct dna_table *table;
    /* The misses that fill one way, or zero if new ways are useful at once. */
    double way_misses;
    /* The misses that one bandwidth partition allows in a nanosecond. */
    double unit_misses;
    /* The factor on the time to fill ways that are new, or were lost. */
    double refill;
    /* The parts of its time that Xen and housekeeping take, beyond its table. */
    double xen, housekeeping;

    /* The table's misses with everything.  sim_program_init() sets it. */
    uint64_t all_misses;
};

/* A job's progress so far.  It starts as zeros. */
struct sim_job {
    double variation;           /* from -1 to 1 */
    double length;              /* as a part of its table's */
    double hit_rate;            /* on each of its cached lines, in a ns */
    double held;                /* ways' worth of its lines in the cache */
    double done;                /* its position in its table */
    double misses, throttled_ns;
    /* For each cell of its table, which of the cell's phases it was last in. */
    uint16_t phases[DNA_MAX_WAYS * DNA_MAX_BANDWIDTH];
};

/* What one stretch of running came to. */
struct sim_stretch {
    int64_t ns;
    bool finished;
    double progress;            /* through its table */
    double misses, throttled_ns;
    double lines;               /* at the bus */
    double filled;              /* ways' worth of lines fetched */
};

/* fmin() and fmax() would be calls, as they must allow for NaNs. */
static inline double sim_min(double a, double b)
{
    return a < b ? a : b;
}

static inline double sim_max(double a, double b)
{
    return a > b ? a : b;
}

void sim_program_init(struct sim_program *program);

/* How often each of @job's cached lines was hit in @stretch. */
double sim_job_hit_rate(const struct sim_program *program, struct sim_job *job,
                        const struct sim_stretch *stretch);

/*
 * Fill in @out with what @job would do in @span_ns, or until it finishes, if
 * each miss waited @wait_ns longer than in its table.  The job does not move.
 */
void sim_job_run(const struct sim_program *program, struct sim_job *job,
                 struct dna_share share, double wait_ns, int64_t span_ns,
                 struct sim_stretch *out);

#endif /* __DNA_SIM_JOB_H__ */
