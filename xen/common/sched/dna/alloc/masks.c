/* SPDX-License-Identifier: GPL-2.0-only */

#include "masks.h"

/* A way that stays with a running job is worth this many that stay put. */
#define RUNNING_WEIGHT 4

struct placing {
    const struct dna_layout *layout;
    const struct dna_share *shares;
    uint32_t fresh;
    unsigned int nr, bottom;            /* the first way that is given out */
    uint8_t order[DNA_MAX_CORES];
};

/* The worth of the ways that @core keeps if its share begins at @first. */
static int kept(const struct placing *p, unsigned int core, unsigned int first)
{
    bool running = p->layout->masks[core] && !(p->fresh >> core & 1);

    return dna_ways_kept(p->layout->last[core], first, p->shares[core].ways) *
           (running ? RUNNING_WEIGHT : 1);
}

/* What is gained if @low, which begins at @first, and @high change places. */
static int swap_gain(const struct placing *p, unsigned int low,
                     unsigned int high, unsigned int first)
{
    return kept(p, high, first) + kept(p, low, first + p->shares[high].ways) -
           kept(p, low, first) - kept(p, high, first + p->shares[low].ways);
}

/* Move the core at @from to the place where most is kept, if there is one. */
static void move_to_best(struct placing *p, unsigned int from)
{
    unsigned int core = p->order[from], best = from, start = p->bottom;
    unsigned int place, first;
    int gain, best_gain = 0;

    for ( place = 0; place < from; place++ )
        start += p->shares[p->order[place]].ways;

    for ( gain = 0, first = start, place = from; place--; )
    {
        first -= p->shares[p->order[place]].ways;
        gain += swap_gain(p, p->order[place], core, first);
        if ( gain > best_gain )
        {
            best_gain = gain;
            best = place;
        }
    }

    for ( gain = 0, first = start, place = from; ++place < p->nr; )
    {
        gain += swap_gain(p, core, p->order[place], first);
        first += p->shares[p->order[place]].ways;
        if ( gain > best_gain )
        {
            best_gain = gain;
            best = place;
        }
    }

    for ( ; from > best; from-- )
        p->order[from] = p->order[from - 1];
    for ( ; from < best; from++ )
        p->order[from] = p->order[from + 1];
    p->order[best] = core;
}

static void reorder(struct placing *p)
{
    unsigned int place;

    for ( place = 0; place < p->nr; place++ )
        if ( p->shares[p->layout->order[place]].ways )
        {
            unsigned int now = 0;

            while ( p->order[now] != p->layout->order[place] )
                now++;
            move_to_best(p, now);
        }
}

static unsigned int ways_of(const struct dna_layout *layout, unsigned int core)
{
    return layout->masks[core]
           ? layout->last[core].end - layout->last[core].first : 0;
}

bool dna_lay_out(struct dna_layout *layout, const struct dna_share *shares,
                 unsigned int nr_cores, uint32_t fresh, unsigned int cache_ways,
                 unsigned int tied_ways)
{
    struct placing p = { layout, shares, fresh, nr_cores };
    unsigned int place, core, first, topmost = 0;
    uint64_t total = 0;
    bool changed = !layout->begun;

    for ( core = 0; core < nr_cores; core++ )
    {
        total += shares[core].ways;
        changed |= shares[core].ways != ways_of(layout, core);
        p.order[core] = dna_core_in_place(layout, core);
    }

    if ( total > cache_ways )
        return false;
    if ( !changed )
        return true;

    /* If the shares reach the tied ways, leave any spare ones at the bottom. */
    if ( total + tied_ways > cache_ways )
        p.bottom = cache_ways - total;
    if ( layout->begun )
        reorder(&p);

    for ( place = 0; place < nr_cores; place++ )
        topmost = shares[p.order[place]].ways ?: topmost;
    if ( total && p.bottom + total == cache_ways && topmost < tied_ways )
        return false;

    for ( place = 0, first = p.bottom; place < nr_cores; place++ )
    {
        unsigned int ways = shares[core = p.order[place]].ways;

        layout->order[place] = core;
        layout->masks[core] = dna_mask(first, ways);
        if ( ways )
            layout->last[core] = (struct dna_range){ first, first + ways };
        first += ways;
    }
    layout->begun = true;

    return true;
}

/*
 * A core's mask is written once the ways that it wants are free.  Cores that
 * change places wait for each other, and one of them must then give up its ways
 * for a moment.
 */
unsigned int dna_order_writes(const uint32_t *from, const uint32_t *to,
                              unsigned int nr_cores, struct dna_write *writes)
{
    uint32_t has[DNA_MAX_CORES], pending = 0, held = 0;
    unsigned int core, nr = 0;

    for ( core = 0; core < nr_cores; core++ )
    {
        held |= has[core] = from[core];
        pending |= (uint32_t)(from[core] != to[core]) << core;
    }

    while ( pending )
    {
        unsigned int before = nr, holder = 0;

        for ( core = 0; core < nr_cores; core++ )
        {
            if ( !(pending >> core & 1) )
                continue;

            if ( !(to[core] & held & ~has[core]) )
            {
                held = (held & ~has[core]) | to[core];
                pending &= ~(1U << core);
                writes[nr++] = (struct dna_write){ core, to[core] };
            }
            else if ( has[core] )
                holder = core;
        }

        if ( nr == before )
        {
            held &= ~has[holder];
            has[holder] = 0;
            writes[nr++] = (struct dna_write){ holder, 0 };
        }
    }

    return nr;
}
