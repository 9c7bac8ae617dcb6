/* SPDX-License-Identifier: GPL-2.0-only */

#include <math.h>

#include "sim_job.h"

/* A fast job saves at most this fraction of its table's mean time. */
#define MAX_GAIN    0.5
/* Keeps rounding from leaving a way just short of full. */
#define NEARLY      1e-6

double TUNE[8] = { 0, 1, 0, 1 };

/* The ways' worth of lines that the job has touched: its misses with all ways. */
static double footprint(const struct sim_program *program, double done)
{
    const struct dna_table *table = program->table;
    const struct dna_phase *first, *now;

    if ( !table->knows_memory )
        return INFINITY;

    first = dna_table_phase(table, table->ways, table->bandwidth, 0);
    now = dna_table_phase(table, table->ways, table->bandwidth, done);

    return (double)(dna_misses_left(first, 0) - dna_misses_left(now, done)) /
           program->way_misses;
}

/*
 * A job runs as its table says for the ways that its lines fill, until its own
 * misses have filled the rest.  If it has lost no line then it runs as for all
 * its ways, since the table includes the first fill.
 */
static unsigned int useful_ways(double held, double touched, unsigned int ways)
{
    if ( held + NEARLY + TUNE[0] >= ways || held + NEARLY + TUNE[2] >= touched )
        return ways;

    return held + TUNE[0] < 1 ? 1 : held + NEARLY + TUNE[0];
}

static double slowdown(const struct dna_cell *cell, double variation)
{
    double spread = (double)cell->worst_ns / cell->mean_ns - 1;

    return 1 + variation * (variation < 0 && spread > MAX_GAIN ? MAX_GAIN
                                                               : spread);
}

struct sim_stretch sim_job_run(const struct sim_program *program,
                               const struct sim_job *job,
                               struct dna_share share, double wait_ns,
                               int64_t span_ns)
{
    const struct dna_table *table = program->table;
    const struct dna_phase *phase = NULL, *last = NULL;
    struct sim_stretch out = { .ns = span_ns };
    double done = job->done, left = span_ns, factor = 1;
    double touched = program->way_misses && job->held + NEARLY < share.ways
                     ? footprint(program, done) : 0;
    unsigned int ways = 0;

    while ( left > 0 )
    {
        double held = job->held + out.filled;
        unsigned int useful = useful_ways(held, touched, share.ways);
        double ns, idle, waits, misses, fills, count;

        if ( useful != ways )
        {
            const struct dna_cell *cell =
                dna_table_cell(table, ways = useful, share.bandwidth);

            phase = dna_table_phase(table, ways, share.bandwidth, done + 1);
            last = table->phases + cell->first_phase + cell->nr_phases - 1;
            factor = slowdown(cell, job->variation);
        }

        /* For one instruction.  Waiting uses up throttled time first. */
        ns = factor * 1e9 / phase->rate;
        misses = phase->misses * 1e-6;
        idle = ns * phase->throttled * 1e-6;
        waits = misses * wait_ns * TUNE[3];
        ns += waits > idle ? waits - idle : 0;
        /* A table with no misses is taken to use all its bandwidth. */
        fills = !program->way_misses ? 0
                : (table->knows_memory
                   ? misses : ns * share.bandwidth * program->unit_misses) /
                  program->way_misses;

        count = phase->last > done ? phase->last - done : 0;
        if ( ways < share.ways && fills )
        {
            double wanted = (touched - TUNE[2] < ways + 1 - TUNE[0] ? touched - TUNE[2] : ways + 1 - TUNE[0]) - held;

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
        out.misses += count * misses;
        out.lines += count * phase->lines * 1e-6;
        out.filled += count * fills;
        out.throttled_ns += waits < idle ? count * (idle - waits) : 0;

        if ( done + NEARLY < phase->last )
            continue;
        if ( phase == last )
        {
            out.finished = true;
            out.ns = span_ns - left > 1 ? ceil(span_ns - left - NEARLY) : 1;
            break;
        }
        phase++;
    }

    out.instructions = done - job->done;

    return out;
}
