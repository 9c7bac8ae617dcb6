/* SPDX-License-Identifier: GPL-2.0-only */

#include "cursor.h"

void dna_cursor_init(struct dna_cursor *cursor, const struct dna_table *table)
{
    cursor->table = table;
    cursor->next = table->boundaries;
    cursor->done = cursor->changed = 0;
    cursor->low = cursor->high = (struct dna_share){ 0, 0 };
    dna_cursor_seek(cursor, 0);
}

void dna_cursor_seek(struct dna_cursor *cursor, uint64_t done)
{
    const struct dna_boundary *next = cursor->next;
    uint64_t changed = cursor->changed;

    if ( done > DNA_MAX_INSTRUCTIONS )
        done = DNA_MAX_INSTRUCTIONS;
    if ( done < cursor->done )
        next = cursor->table->boundaries;

    for ( ; next->first <= done; next++ )
    {
        size_t at = DNA_AT((size_t)next->ways, next->bandwidth);

        cursor->rate[at] = next->rate;
        cursor->phase[at] = next->phase;
        changed |= 1ULL << next->ways;
    }

    cursor->next = next;
    cursor->done = done;
    cursor->changed = changed;
}

void dna_cursor_cover(struct dna_cursor *cursor, struct dna_share low,
                      struct dna_share high)
{
    size_t row = low.ways, columns = high.bandwidth - low.bandwidth + 1, i;

    if ( low.ways == cursor->low.ways &&
         low.bandwidth == cursor->low.bandwidth &&
         high.ways == cursor->high.ways &&
         high.bandwidth == cursor->high.bandwidth )
    {
        /* Sums above the first changed row still hold. */
        while ( row <= high.ways && !(cursor->changed >> row & 1) )
            row++;
    }
    else
    {
        cursor->low = low;
        cursor->high = high;
        for ( i = low.bandwidth; i <= high.bandwidth + 1; i++ )
            cursor->sum[DNA_AT(low.ways, i)] = 0;
        for ( i = low.ways; i <= high.ways + 1; i++ )
            cursor->sum[DNA_AT(i, low.bandwidth)] = 0;
    }

    for ( ; row <= high.ways; row++ )
    {
        const int64_t *rate = &cursor->rate[DNA_AT(row, low.bandwidth)];
        int64_t *above = &cursor->sum[DNA_AT(row, low.bandwidth + 1)];
        int64_t along = 0;

        /* Half the cost of a tick is here, so the loop's own cost matters. */
#pragma GCC unroll 8
        for ( i = 0; i < columns; i++ )
        {
            along += rate[i];
            above[DNA_COLUMNS + i] = above[i] + along;
        }
    }

    cursor->changed = 0;
}
