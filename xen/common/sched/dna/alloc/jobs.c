/* SPDX-License-Identifier: GPL-2.0-only */

#include "jobs.h"

/*
 * A length within a fiftieth of the table's is taken to be the same.  Two jobs
 * agree if their scales are within a twentieth.
 */
#define LENGTH_NOISE    50
#define AGREEMENT       (DNA_ONE / 20)

/* Of the jobs that get as far as one has, this part is expected to be longer. */
#define LONGER_DIVISOR  4

/* A job that outruns its whole table is expected to need this part of it. */
#define OUTRUN_DIVISOR  8

uint64_t dna_jobs_released(const struct dna_jobs *jobs, int64_t now)
{
    uint64_t due = now < jobs->start
                   ? 0 : (now - jobs->start) / jobs->period + 1;

    return due < jobs->total ? due : jobs->total;
}

int64_t dna_work_left(const struct dna_table *table,
                      const struct dna_limits *limits, uint64_t done)
{
    const struct dna_cell *cell =
        dna_table_cell(table, limits->ways, limits->bandwidth);
    uint64_t left = dna_phase_time_left(
        dna_table_phase(table, limits->ways, limits->bandwidth, done), done);

    /*
     * Phases give mean times.  The worst run could have lost all its extra time
     * in the part that is left, so add all of it.
     */
    return left ? left + cell->worst_ns - cell->mean_ns : 0;
}

void dna_learn_length(struct dna_jobs *jobs, const struct dna_table *table,
                      uint64_t instructions)
{
    uint64_t low = table->shortest, high = table->longest;
    uint64_t usual = dna_table_phase(table, table->ways, table->bandwidth,
                                     high)->last;
    uint32_t scale, last;

    /* A job that is not even near its table's length has probably failed. */
    if ( instructions < usual / 2 || instructions > usual * 2 || !instructions )
        return;

    scale = usual * DNA_ONE / instructions;
    last = jobs->last_scale ?: scale;
    jobs->last_scale = scale;

    /*
     * Scale only if this job's length is clearly outside the table's, since
     * runs differ a little without any phase moving.  It must also agree with
     * the last job's, since otherwise one job says nothing about the next.
     */
    jobs->scale = (instructions < low - low / LENGTH_NOISE ||
                   instructions > high + high / LENGTH_NOISE) &&
                  scale < last + AGREEMENT && last < scale + AGREEMENT
                  ? scale : 0;
}

/* The table's length over that expected of a job, in DNA_ONEs. */
static uint32_t scale_of(const struct dna_jobs *jobs,
                         const struct dna_table *table, uint64_t done)
{
    unsigned int shorter = 0;

    if ( !table->varies )
        return jobs->scale ?: DNA_ONE;

    while ( shorter < DNA_LENGTHS - 1 &&
            table->longest * table->lengths[shorter] / DNA_ONE <= done )
        shorter++;

    return DNA_ONE * DNA_ONE /
           table->lengths[DNA_LENGTHS - 1 -
                          (DNA_LENGTHS - shorter) / LONGER_DIVISOR];
}

uint64_t dna_scaled(const struct dna_jobs *jobs, const struct dna_table *table,
                    uint64_t done)
{
    return done < DNA_MAX_INSTRUCTIONS
           ? done * scale_of(jobs, table, done) / DNA_ONE : done;
}

static uint32_t mean_length(const struct dna_table *table)
{
    uint32_t i, sum = 0;

    for ( i = 0; i < DNA_LENGTHS; i++ )
        sum += table->lengths[i];

    return sum / DNA_LENGTHS;
}

int64_t dna_virtual_deadline(int64_t deadline, struct dna_waiting *waiting,
                             unsigned int nr)
{
    int64_t start = ~0ULL >> 1;
    unsigned int i, j;

    for ( i = 1; i < nr; i++ )
    {
        struct dna_waiting moving = waiting[i];

        for ( j = i; j && waiting[j - 1].deadline > moving.deadline; j-- )
            waiting[j] = waiting[j - 1];
        waiting[j] = moving;
    }

    while ( nr-- )
        start = (start < waiting[nr].deadline ? start : waiting[nr].deadline) -
                waiting[nr].work;

    return start < deadline ? start : deadline;
}

/* Thirteen days, which keeps products within 63 bits. */
#define MAX_NS (1LL << 50)

static uint32_t ratio(int64_t work, int64_t time)
{
    return time > work / (DNA_MAX_DEMAND / DNA_ONE) ? work * DNA_ONE / time
                                                    : DNA_MAX_DEMAND;
}

struct dna_due dna_due_of(const struct dna_jobs *jobs,
                          const struct dna_table *table,
                          const struct dna_limits *limits, uint64_t done)
{
    int64_t whole =
        dna_table_cell(table, limits->ways, limits->bandwidth)->worst_ns;
    uint32_t scale = scale_of(jobs, table, done);
    uint64_t position = dna_scaled(jobs, table, done);
    int64_t work = !done ? whole :
                   position > table->longest ? whole / OUTRUN_DIVISOR :
                   dna_work_left(table, limits, position);
    int64_t usual = table->varies ? whole * mean_length(table) / DNA_ONE
                                  : whole * DNA_ONE / scale;

    /*
     * A warm task needs its ways between its jobs as much as in them, so its
     * demand never falls below what it is at a release.
     */
    return (struct dna_due){
        dna_head_deadline(jobs), work * DNA_ONE / scale,
        ratio(usual, table->is_warm ? jobs->deadline : jobs->period),
    };
}

static void sort_by_deadline(struct dna_due *due, unsigned int nr)
{
    unsigned int i, j;

    for ( i = 1; i < nr; i++ )
    {
        struct dna_due moving = due[i];

        for ( j = i; j && due[j - 1].deadline > moving.deadline; j-- )
            due[j] = due[j - 1];
        due[j] = moving;
    }
}

/*
 * Each task's later jobs are counted as a steady flow of work at its
 * utilisation, which overestimates the demand a little.
 */
uint32_t dna_demand(struct dna_due *due, unsigned int nr, int64_t now)
{
    int64_t work = 0, flow = 0;
    uint32_t highest = 0, demand;
    unsigned int i;

    sort_by_deadline(due, nr);
    for ( i = 0; i < nr && flow < DNA_MAX_DEMAND; i++ )
    {
        int64_t gap = i ? due[i].deadline - due[i - 1].deadline : 0;

        work += (gap < MAX_NS ? gap : MAX_NS) / DNA_ONE * flow + due[i].work;
        flow += due[i].utilisation;
        if ( work > MAX_NS )
            return DNA_MAX_DEMAND;

        demand = ratio(work, due[i].deadline - now);
        highest = demand > highest ? demand : highest;
    }

    return highest > flow ? highest : flow;
}

/* Later jobs are counted as in dna_demand(). */
int64_t dna_spare_time(struct dna_due *due, unsigned int nr, int64_t now)
{
    int64_t work = 0, flow = 0, least = MAX_NS;
    unsigned int i;

    sort_by_deadline(due, nr);
    for ( i = 0; i < nr; i++ )
    {
        int64_t gap = i ? due[i].deadline - due[i - 1].deadline : 0;

        if ( flow > DNA_MAX_DEMAND )
            return -MAX_NS;

        work += (gap < MAX_NS ? gap : MAX_NS) / DNA_ONE * flow + due[i].work;
        flow += due[i].utilisation;
        if ( due[i].deadline - now - work < least )
            least = due[i].deadline - now - work;
    }

    return least;
}

uint32_t dna_part(uint64_t ns, uint64_t period, uint32_t one)
{
    if ( ns / 16 >= period )
        return 16 * one;

    /* Keep the product within 64 bits, at no cost to the bits that we keep. */
    while ( period >> 38 )
    {
        ns >>= 1;
        period >>= 1;
    }

    return (ns * one + period - 1) / period;
}
