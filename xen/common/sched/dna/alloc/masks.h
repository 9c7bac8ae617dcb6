/* SPDX-License-Identifier: GPL-2.0-only */
/* From numbers of ways to capacity masks. */

#ifndef __DNA_MASKS_H__
#define __DNA_MASKS_H__

#include "base.h"

/*
 * Where the cores' ways lie.  A mask has no holes, so the shares lie side by
 * side, and a change to one can slide its neighbours off the lines that they
 * have cached.  Only the order of the cores can be chosen.  All zeros is the
 * layout before the first decision.
 */
struct dna_layout {
    uint32_t masks[DNA_MAX_CORES];      /* zero for a core with no share */
    uint8_t order[DNA_MAX_CORES];       /* all the cores, from the lowest way */
    bool begun;
    uint8_t nr_anchored;                /* the first so many in @order */
    /* Each core's last ways, which it may have given up since. */
    struct dna_range {
        uint8_t first, end;
    } last[DNA_MAX_CORES];
};

static inline uint32_t dna_mask(unsigned int first, unsigned int ways)
{
    return ((1ULL << ways) - 1) << first;
}

/* The core that is @place from the lowest way. */
static inline unsigned int dna_core_in_place(const struct dna_layout *layout,
                                             unsigned int place)
{
    return layout->begun ? layout->order[place] : place;
}

/* How many of the ways in @range are among @ways from @first on. */
static inline unsigned int dna_ways_kept(struct dna_range range,
                                         unsigned int first, unsigned int ways)
{
    unsigned int low = first > range.first ? first : range.first;
    unsigned int end = first + ways < range.end ? first + ways : range.end;

    return end > low ? end - low : 0;
}

/*
 * From the next change of shares on, keep these @cores below all the others.
 * Their masks then lie still for as long as their own shares stay the same.
 */
void dna_anchor(struct dna_layout *layout, unsigned int nr_cores,
                uint32_t cores);

/*
 * Lay the shares out so that few ways change owner, and the first time in core
 * order.  @fresh has a bit for each core whose job has nothing cached to lose.
 * Hardware may tie the top @tied_ways together, so that a mask has all of them
 * or none.  Returns false, and changes nothing, if the shares do not fit or
 * could fit only by dividing those.
 */
bool dna_lay_out(struct dna_layout *layout, const struct dna_share *shares,
                 unsigned int nr_cores, uint32_t fresh, unsigned int cache_ways,
                 unsigned int tied_ways);

/* A core's mask, or zero to take its ways away. */
struct dna_write {
    uint32_t core, mask;
};

/*
 * List the writes that change the masks, in an order that never lets two cores
 * hold the same way.  Returns how many there are, which is at most two a core.
 */
unsigned int dna_order_writes(const uint32_t *from, const uint32_t *to,
                              unsigned int nr_cores, struct dna_write *writes);

#endif /* __DNA_MASKS_H__ */
