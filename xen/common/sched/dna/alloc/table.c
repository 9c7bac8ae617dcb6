/* SPDX-License-Identifier: GPL-2.0-only */
/* Looking things up in a phase table. */

#include "table.h"

#define FEW_PHASES 4                /* to walk over, rather than search */

/* Rounded down.  Large counts are divided in steps that cannot overflow. */
uint64_t dna_duration(uint64_t instructions, uint64_t rate)
{
    uint64_t seconds, rest;

    if ( instructions <= ~0ULL / DNA_NS_PER_S )
        return instructions * DNA_NS_PER_S / rate;

    seconds = instructions / rate;
    rest = instructions % rate * 1000000;

    return seconds * DNA_NS_PER_S + rest / rate * 1000 +
           rest % rate * 1000 / rate;
}

uint64_t dna_phase_time_left(const struct dna_phase *phase, uint64_t done)
{
    return done < phase->last
           ? dna_duration(phase->last - done, phase->rate) + phase->ns_after
           : phase->ns_after;
}

/* So many millionths of @count. */
static uint64_t millionths(uint64_t count, uint32_t part)
{
    return count / DNA_MILLION * part +
           count % DNA_MILLION * part / DNA_MILLION;
}

uint64_t dna_misses_left(const struct dna_phase *phase, uint64_t done)
{
    return phase->misses_after +
           (done < phase->last ? millionths(phase->last - done, phase->misses)
                               : 0);
}

/*
 * The curve was measured with the load in equal parts.  A core waits only for
 * the others, so the wait is scaled by their part of the load.
 */
uint32_t dna_wait_ns(const struct dna_curve *curve, uint64_t total_mbps,
                     uint64_t others_mbps)
{
    struct dna_point low = { 0, 0 };
    uint64_t wait;
    unsigned int i;

    if ( !curve->nr || !others_mbps )
        return 0;

    for ( i = 0; i < curve->nr && curve->points[i].mbps < total_mbps; i++ )
        low = curve->points[i];

    wait = (uint64_t)low.wait_ns << 8;
    if ( i < curve->nr )
        wait += ((uint64_t)(curve->points[i].wait_ns - low.wait_ns) << 8) *
                (total_mbps - low.mbps) / (curve->points[i].mbps - low.mbps);

    return (wait * curve->cores / (curve->cores - 1) *
            (others_mbps * 256 / total_mbps) + (1U << 15)) >> 16;
}

/* A phase that is throttled can wait for the bus in the time that it idles. */
void dna_sum_memory(const struct dna_table *table, struct dna_cell *cell,
                    struct dna_phase *phase, uint64_t before)
{
    uint64_t length = phase->last - before;
    uint64_t misses = millionths(length, phase->misses);
    uint64_t idle = millionths(dna_duration(length, phase->rate),
                               phase->throttled);
    uint64_t waits = (misses < DNA_MAX_RUN_NS ? misses : DNA_MAX_RUN_NS) *
                     dna_longest_wait_ns(&table->curve);

    if ( phase + 1 < table->phases + cell->first_phase + cell->nr_phases )
        phase->misses_after = dna_misses_left(phase + 1, phase->last);

    cell->bus_ns += waits > idle ? waits - idle : 0;
    if ( cell->bus_ns > DNA_MAX_RUN_NS )
        cell->bus_ns = DNA_MAX_RUN_NS;
}

const struct dna_phase *dna_table_phase(const struct dna_table *table,
                                        unsigned int ways,
                                        unsigned int bandwidth, uint64_t done)
{
    const struct dna_cell *cell = dna_table_cell(table, ways, bandwidth);
    const struct dna_phase *low = &table->phases[cell->first_phase];
    const struct dna_phase *high = low + cell->nr_phases - 1;

    while ( low < high )
    {
        const struct dna_phase *middle = low + (high - low) / 2;

        if ( middle->last < done )
            low = middle + 1;
        else
            high = middle;
    }

    return low;
}

struct dna_span dna_span_of(const struct dna_table *table, unsigned int ways,
                            unsigned int bandwidth, uint64_t from, uint64_t to)
{
    const struct dna_phase *first = dna_table_phase(table, ways, bandwidth,
                                                    from + 1);
    const struct dna_phase *last = first;
    unsigned int steps = FEW_PHASES;

    if ( to <= first->last || from >= first->last )
        return (struct dna_span){
            to - from, dna_duration(to - from, first->rate),
            millionths(to - from, first->misses),
        };

    while ( last->last < to && last->ns_after && steps-- )
        last++;
    if ( last->last < to && last->ns_after )
        last = dna_table_phase(table, ways, bandwidth, to);

    return (struct dna_span){
        (to < last->last ? to : last->last) - from,
        dna_phase_time_left(first, from) - dna_phase_time_left(last, to),
        dna_misses_left(first, from) - dna_misses_left(last, to),
    };
}

bool dna_name_is_valid(const char *name)
{
    unsigned int i;

    for ( i = 0; i < DNA_NAME_SIZE && name[i]; i++ )
    {
        char c = name[i];

        if ( !(c >= 'a' && c <= 'z') && !(c >= 'A' && c <= 'Z') &&
             !(c >= '0' && c <= '9') &&
             !(i && (c == '.' || c == '+' || c == '-' || c == '_')) )
            return false;
    }

    return i && i < DNA_NAME_SIZE;
}
