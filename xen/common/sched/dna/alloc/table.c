/* SPDX-License-Identifier: GPL-2.0-only */
/* Looking things up in a phase table. */

#include "table.h"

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
