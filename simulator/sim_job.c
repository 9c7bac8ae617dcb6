/* SPDX-License-Identifier: GPL-2.0-only */

#include <math.h>

#include "sim_job.h"

/* A fast job saves at most this fraction of its table's mean time. */
#define MAX_GAIN    0.5
/* Keeps rounding from leaving a way just short of full. */
#define NEARLY      1e-6
/* With one way, an inclusive cache also takes lines from the private ones. */
#define FEW_WAYS    2

void sim_program_init(struct sim_program *program)
{
    const struct dna_table *table = program->table;

    program->all_misses = dna_misses_left(
        dna_table_phase(table, table->ways, table->bandwidth, 0), 0);
}

/*
 * The same as dna_table_phase().  A job moves little between steps, so walking
 * from the last answer is much faster than searching.
 */
static inline const struct dna_phase *phase_at(const struct dna_table *table,
                                               struct sim_job *job,
                                               const struct dna_cell *cell,
                                               uint64_t done)
{
    const struct dna_phase *phases = table->phases + cell->first_phase;
    uint16_t *last_time = &job->phases[cell - table->cells];
    size_t i = *last_time;

    while ( phases[i].last < done && i + 1 < cell->nr_phases )
        i++;
    while ( i && phases[i - 1].last >= done )
        i--;
    *last_time = i;

    return &phases[i];
}

/*
 * The ways' worth of lines that it has touched: its misses with all ways.  A
 * table of warm jobs does not show that.
 */
static double footprint(const struct sim_program *program, struct sim_job *job)
{
    const struct dna_table *table = program->table;
    uint64_t done = (int64_t)job->done;
    const struct dna_phase *now;

    if ( !table->knows_memory || table->is_warm )
        return INFINITY;

    now = phase_at(table, job,
                   dna_table_cell(table, table->ways, table->bandwidth), done);

    return (double)(program->all_misses - dna_misses_left(now, done)) /
           program->way_misses;
}

/*
 * A job runs as its table says for as many ways as its lines fill, wherever
 * they are.  If it has lost no line it needs no more, since the table includes
 * the first fill.
 */
static unsigned int useful_ways(double held, double touched, unsigned int own,
                                unsigned int all)
{
    unsigned int filled = held + NEARLY;

    if ( held + NEARLY >= touched )
        return held > own + NEARLY ? all : own;

    return filled > all ? all : filled ?: 1;
}

/* Its hits are the misses that it would add if it had hardly any cache. */
double sim_job_hit_rate(const struct sim_program *program, struct sim_job *job,
                        const struct sim_stretch *stretch)
{
    const struct dna_table *table = program->table;
    const struct dna_cell *cell = dna_table_cell(
        table, table->ways < FEW_WAYS ? 1 : FEW_WAYS, table->bandwidth);
    const struct dna_phase *bare = phase_at(table, job, cell,
                                            (int64_t)job->done);
    double hits = bare->misses * 1e-6 * stretch->progress * job->length -
                  stretch->misses;

    return hits > 0 && job->held > NEARLY
           ? hits / stretch->ns / (job->held * program->way_misses) : 0;
}

static double slowdown(const struct dna_cell *cell, double variation)
{
    double spread = (double)cell->worst_ns / cell->mean_ns - 1;

    return 1 + variation * (variation < 0 && spread > MAX_GAIN ? MAX_GAIN
                                                               : spread);
}

void sim_job_run(const struct sim_program *program, struct sim_job *job,
                 struct dna_share share, double wait_ns, int64_t span_ns,
                 struct sim_stretch *out)
{
    const struct dna_table *table = program->table;
    const struct dna_phase *phase = NULL, *last = NULL;
    double done = job->done, left = span_ns, factor = 1;
    double touched = program->way_misses
                     ? footprint(program, job) * job->length : 0;
    unsigned int ways = 0;

    *out = (struct sim_stretch){ .ns = span_ns };
    while ( left > 0 )
    {
        double held = sim_min(job->held + out->filled,
                              sim_max(job->held, share.ways));
        unsigned int useful = useful_ways(held, touched, share.ways,
                                          table->ways);
        double ns, idle, waits, misses, fills, count;

        if ( useful != ways )
        {
            const struct dna_cell *cell =
                dna_table_cell(table, ways = useful, share.bandwidth);

            phase = phase_at(table, job, cell, (int64_t)(done + 1));
            last = table->phases + cell->first_phase + cell->nr_phases - 1;
            factor = slowdown(cell, job->variation);
        }

        /* For one step in its table.  Waiting uses up throttled time first. */
        ns = job->length * factor * 1e9 / phase->rate;
        misses = job->length * phase->misses * 1e-6;
        idle = ns * phase->throttled * 1e-6;
        waits = misses * wait_ns + ns * (program->xen + program->housekeeping);
        ns += waits > idle ? waits - idle : 0;
        /* A table with no misses is taken to use all its bandwidth. */
        fills = !program->way_misses ? 0
                : (table->knows_memory
                   ? misses : ns * share.bandwidth * program->unit_misses) /
                  program->way_misses;

        count = phase->last > done ? phase->last - done : 0;
        if ( ways < share.ways && fills )
        {
            double wanted = sim_min(touched, ways + 1) - held;

            fills /= program->refill;
            count = wanted < count * fills ? wanted / fills : count;
        }
        if ( count * ns > left )
        {
            count = left / ns;
            left = 0;
        }
        else
            left -= count * ns;

        done += count;
        out->misses += count * misses;
        out->lines += count * job->length * phase->lines * 1e-6;
        out->filled += count * fills;
        out->throttled_ns += waits < idle ? count * (idle - waits) : 0;

        if ( done + NEARLY < phase->last )
            continue;
        if ( phase == last )
        {
            out->finished = true;
            out->ns = span_ns - left > 1 ? ceil(span_ns - left - NEARLY) : 1;
            break;
        }
        phase++;
    }

    out->progress = done - job->done;
}
