/* SPDX-License-Identifier: GPL-2.0-only */

#include "masks.h"

bool dna_lay_out(const struct dna_share *shares, unsigned int nr_cores,
                 unsigned int cache_ways, uint32_t *masks)
{
    uint64_t total = 0;
    unsigned int core, first, topmost = 0;

    for ( core = 0; core < nr_cores; core++ )
    {
        total += shares[core].ways;
        topmost = shares[core].ways ?: topmost;
    }

    if ( total > cache_ways || (total >= cache_ways - 1 && topmost == 1) )
        return false;

    /* With one way to spare, leave out the bottom one and not the top. */
    first = total == cache_ways - 1;

    for ( core = 0; core < nr_cores; core++ )
    {
        masks[core] = dna_mask(first, shares[core].ways);
        first += shares[core].ways;
    }

    return true;
}

/*
 * A core moves once the ways that it wants are free.  Both layouts are in core
 * order, so no cores can be waiting for each other and every pass moves one.
 */
unsigned int dna_write_order(const uint32_t *from, const uint32_t *to,
                             unsigned int nr_cores, uint8_t *order)
{
    uint32_t pending = 0, held = 0;
    unsigned int core, nr = 0;

    for ( core = 0; core < nr_cores; core++ )
    {
        held |= from[core];
        pending |= (uint32_t)(from[core] != to[core]) << core;
    }

    while ( pending )
        for ( core = 0; core < nr_cores; core++ )
            if ( (pending >> core & 1) && !(to[core] & held & ~from[core]) )
            {
                held = (held & ~from[core]) | to[core];
                pending &= ~(1U << core);
                order[nr++] = core;
            }

    return nr;
}
