/* SPDX-License-Identifier: GPL-2.0-only */

#include "cursor.h"

/* Put every configuration in its first phase. */
static void restart(struct dna_cursor *cursor)
{
    const struct dna_table *table = cursor->table;
    const struct dna_boundary *next = table->boundaries;
    size_t i, nr = table->ways * table->bandwidth;

#pragma GCC unroll 8
    for ( i = 0; i < nr; i++ )
    {
        size_t at = next[i].at;

        cursor->rate[at] = next[i].rate;
        cursor->phase[at] = next[i].phase;
    }

    cursor->next = next + nr;
    cursor->changed = ~cursor->outside;
}

void dna_cursor_init(struct dna_cursor *cursor, const struct dna_table *table)
{
    cursor->table = table;
    cursor->done = cursor->outside = 0;
    cursor->low = cursor->high = (struct dna_share){ 0, 0 };
    restart(cursor);
}

/* A configuration's boundaries come in the order of its phases. */
static inline void cross(struct dna_cursor *cursor,
                         const struct dna_boundary *boundary)
{
    size_t at = boundary->at;

    cursor->rate[at] = boundary->rate;
    cursor->phase[at]++;
}

void dna_cursor_seek(struct dna_cursor *cursor, uint64_t done)
{
    const struct dna_boundary *next;
    uint64_t lines = 0, outside = cursor->outside;
    size_t i;

    if ( done > DNA_MAX_INSTRUCTIONS )
        done = DNA_MAX_INSTRUCTIONS;
    if ( done < cursor->done )
        restart(cursor);

    cursor->done = done;
    next = cursor->next;
    if ( next->first > done )
        return;

    /*
     * A job can cross hundreds of boundaries in a tick, so take them in
     * batches.  It is then cheaper to sum everything than to ask what changed.
     */
    for ( ; next[DNA_BATCH - 1].first <= done; next += DNA_BATCH )
    {
#pragma GCC unroll 8
        for ( i = 0; i < DNA_BATCH; i++ )
            cross(cursor, &next[i]);
        lines = ~outside;
    }

    for ( ; next->first <= done; next++ )
    {
        cross(cursor, next);
        if ( !(next->lines & outside) )
            lines |= next->lines;
    }

    cursor->next = next;
    cursor->changed |= lines;
}

/* A bit for each number from @low to @high, where bit 0 is for 1. */
static uint32_t between(unsigned int low, unsigned int high)
{
    return (1ULL << high) - (1ULL << (low - 1));
}

static void move_corners(struct dna_cursor *cursor, struct dna_share low,
                         struct dna_share high)
{
    size_t i;

    cursor->low = low;
    cursor->high = high;
    cursor->changed = DNA_LINES(between(low.ways, high.ways),
                                between(low.bandwidth, high.bandwidth));
    cursor->outside = ~cursor->changed;

    for ( i = low.bandwidth; i <= high.bandwidth + 1; i++ )
        cursor->rate[DNA_CELLS + DNA_AT(low.ways, i)] = 0;
    for ( i = low.ways; i <= high.ways + 1; i++ )
        cursor->rate[DNA_CELLS + DNA_AT(i, low.bandwidth)] = 0;
}

bool dna_cursor_cover(struct dna_cursor *cursor, struct dna_share low,
                      struct dna_share high)
{
    size_t row, column;

    if ( low.ways != cursor->low.ways ||
         low.bandwidth != cursor->low.bandwidth ||
         high.ways != cursor->high.ways ||
         high.bandwidth != cursor->high.bandwidth )
        move_corners(cursor, low, high);
    if ( !cursor->changed )
        return false;

    /* Sums before the first row or column that changed still hold. */
    row = __builtin_ctz(cursor->changed) + 1;
    column = __builtin_ctz(cursor->changed >> 32) + 1;
    cursor->changed = 0;

    /*
     * Sum three rows at once, so that each finds the one before in a register.
     * The last two may be past the corner.  Their sums are then never read, and
     * are unsigned so that they may wrap.
     */
    for ( ; row <= high.ways; row += 3 )
    {
        uint64_t *rate = (uint64_t *)&cursor->rate[DNA_AT(row, column)];
        uint64_t *sum = rate + DNA_CELLS;
        uint64_t first = sum[DNA_AT(1, 0)] - sum[0];
        uint64_t second = sum[DNA_AT(2, 0)] - sum[DNA_AT(1, 0)];
        uint64_t third = sum[DNA_AT(3, 0)] - sum[DNA_AT(2, 0)];
        size_t i;

#pragma GCC unroll 8
        for ( i = 0; i < high.bandwidth + 1 - column; i++ )
        {
            uint64_t total = sum[i + 1] + (first += rate[i]);

            sum[DNA_AT(1, i + 1)] = total;
            sum[DNA_AT(2, i + 1)] = total += (second += rate[DNA_AT(1, i)]);
            sum[DNA_AT(3, i + 1)] = total + (third += rate[DNA_AT(2, i)]);
        }
    }

    return true;
}
