/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A cursor follows one job through its table.  It holds the job's present
 * rate at every configuration, and a summed-area table of those rates from
 * which the paper's theta takes four loads.
 */

#ifndef __DNA_CURSOR_H__
#define __DNA_CURSOR_H__

#include "table.h"

/* Rows are ways and columns are bandwidth, both counted from 1. */
#define DNA_ROWS    (DNA_MAX_WAYS + 2)
#define DNA_COLUMNS (DNA_MAX_BANDWIDTH + 2)
#define DNA_AT(ways, bandwidth) ((ways) * DNA_COLUMNS + (bandwidth))

struct dna_cursor {
    const struct dna_table *table;
    const struct dna_boundary *next;    /* the first not yet crossed */
    uint64_t done;                      /* instructions retired */

    uint64_t changed;                   /* rows of rate[] newer than sum[] */
    struct dna_share low, high;         /* the corners that sum[] covers */

    int64_t rate[DNA_ROWS * DNA_COLUMNS];
    /* Rates from the low corner up to, not including, this row and column. */
    int64_t sum[DNA_ROWS * DNA_COLUMNS];
    uint32_t phase[DNA_ROWS * DNA_COLUMNS];
};

void dna_cursor_init(struct dna_cursor *cursor, const struct dna_table *table);

/* Going forward costs the boundaries crossed.  Going back starts again. */
void dna_cursor_seek(struct dna_cursor *cursor, uint64_t done);

/* Bring sum[] up to date between two corners, which must be in the grid. */
void dna_cursor_cover(struct dna_cursor *cursor, struct dna_share low,
                      struct dna_share high);

/*
 * The speed-ups from having up to @dc more ways and @db more bandwidth than at
 * DNA_AT() position @at, added up.  Theta is this over (dc + 1)(db + 1) - 1.
 */
static inline int64_t dna_cursor_gain(const struct dna_cursor *cursor,
                                      size_t at, size_t dc, size_t db)
{
    const int64_t *sum = &cursor->sum[at];

    return sum[DNA_AT(dc + 1, db + 1)] - sum[DNA_AT(dc + 1, 0)] -
           sum[db + 1] + sum[0] -
           (int64_t)((dc + 1) * (db + 1)) * cursor->rate[at];
}

/* Lend a policy the 9 KiB of sum[], until the end of its decision. */
static inline void *dna_cursor_scratch(struct dna_cursor *cursor)
{
    cursor->low.ways = 0;

    return cursor->sum;
}

/* TimeLeft of Algorithm 2, in nanoseconds. */
static inline int64_t dna_cursor_time_left(const struct dna_cursor *cursor,
                                           size_t at)
{
    return dna_phase_time_left(&cursor->table->phases[cursor->phase[at]],
                               cursor->done);
}

#endif /* __DNA_CURSOR_H__ */
