/* SPDX-License-Identifier: GPL-2.0-only */

#include "masks.h"

/* A way that stays with a running job is worth this many that stay put. */
#define RUNNING_WEIGHT 4

/* One core, in the order that is being tried. */
struct seat {
    int start, ways;                    /* of its new share */
    int first, end;                     /* of its last ways */
    int weight;                         /* of each of those that it keeps */
    int worth;                          /* of what it keeps at @start */
};

struct placing {
    struct seat seats[DNA_MAX_CORES];   /* by core */
    unsigned int nr, lowest;            /* the first place not anchored */
    unsigned int bottom;                /* the first way of the core there */
    uint8_t order[DNA_MAX_CORES];
};

/* The worth of the ways that a core keeps if its share begins at @first. */
static inline int kept(const struct seat *seat, int first)
{
    int low = first > seat->first ? first : seat->first;
    int end = first + seat->ways < seat->end ? first + seat->ways : seat->end;

    return end > low ? (end - low) * seat->weight : 0;
}

static void appraise(struct placing *p)
{
    unsigned int place, first = p->bottom;

    for ( place = p->lowest; place < p->nr; place++ )
    {
        struct seat *seat = &p->seats[p->order[place]];

        seat->start = first;
        seat->worth = kept(seat, first);
        first += seat->ways;
    }
}

/*
 * Move the core at @from to the place where most is kept, if there is one.  The
 * cores that it passes slide the other way, by the size of its share.
 */
static void move_to_best(struct placing *p, unsigned int from)
{
    unsigned int core = p->order[from], best = from, place;
    const struct seat *moving = &p->seats[core], *other;
    int others, gain, best_gain = moving->worth;

    for ( others = 0, place = from; place-- > p->lowest; )
    {
        other = &p->seats[p->order[place]];
        others += kept(other, other->start + moving->ways) - other->worth;
        gain = others + kept(moving, other->start);
        if ( gain > best_gain )
        {
            best_gain = gain;
            best = place;
        }
    }

    for ( others = 0, place = from; ++place < p->nr; )
    {
        int first;

        other = &p->seats[p->order[place]];
        first = other->start - moving->ways;
        others += kept(other, first) - other->worth;
        gain = others + kept(moving, first + other->ways);
        if ( gain > best_gain )
        {
            best_gain = gain;
            best = place;
        }
    }

    if ( best == from )
        return;

    for ( ; from > best; from-- )
        p->order[from] = p->order[from - 1];
    for ( ; from < best; from++ )
        p->order[from] = p->order[from + 1];
    p->order[best] = core;
    appraise(p);
}

static void reorder(struct placing *p, const struct dna_layout *layout,
                    const struct dna_share *shares, uint32_t fresh)
{
    unsigned int place, core;

    for ( core = 0; core < p->nr; core++ )
    {
        struct seat *seat = &p->seats[core];
        bool running = layout->masks[core] && !(fresh >> core & 1);

        seat->ways = shares[core].ways;
        seat->first = layout->last[core].first;
        seat->end = layout->last[core].end;
        seat->weight = running ? RUNNING_WEIGHT : 1;
    }
    appraise(p);

    for ( place = p->lowest; place < p->nr; place++ )
        if ( p->seats[core = layout->order[place]].ways )
        {
            unsigned int now = place;

            if ( p->order[now] != core )
                for ( now = 0; p->order[now] != core; now++ )
                    continue;
            move_to_best(p, now);
        }
}

static unsigned int ways_of(const struct dna_layout *layout, unsigned int core)
{
    return layout->masks[core]
           ? layout->last[core].end - layout->last[core].first : 0;
}

void dna_anchor(struct dna_layout *layout, unsigned int nr_cores,
                uint32_t cores)
{
    unsigned int place, to;

    for ( place = 0; place < nr_cores; place++ )
        layout->order[place] = dna_core_in_place(layout, place);
    layout->begun = true;
    layout->nr_anchored = 0;

    for ( place = 0; place < nr_cores; place++ )
    {
        unsigned int core = layout->order[place];

        if ( !(cores >> core & 1) )
            continue;
        for ( to = place; to > layout->nr_anchored; to-- )
            layout->order[to] = layout->order[to - 1];
        layout->order[layout->nr_anchored++] = core;
    }
}

bool dna_lay_out(struct dna_layout *layout, const struct dna_share *shares,
                 unsigned int nr_cores, uint32_t fresh, unsigned int cache_ways,
                 unsigned int tied_ways)
{
    struct placing p;
    unsigned int place, core, first, gap, topmost = 0;
    uint64_t total = 0;
    bool changed = !layout->begun;

    for ( core = 0; core < nr_cores; core++ )
    {
        total += shares[core].ways;
        changed |= shares[core].ways != ways_of(layout, core);
    }

    if ( total > cache_ways )
        return false;
    if ( !changed )
        return true;

    /*
     * If the shares reach the tied ways, the spare ones are left just above
     * the anchored cores, or at the bottom if no other core has a share.
     */
    gap = total + tied_ways > cache_ways ? cache_ways - total : 0;
    for ( p.bottom = p.lowest = 0; p.lowest < layout->nr_anchored; p.lowest++ )
        p.bottom += shares[layout->order[p.lowest]].ways;
    if ( gap && p.bottom == total )
        p.bottom = p.lowest = 0;
    p.bottom += gap;
    p.nr = nr_cores;
    for ( place = 0; place < nr_cores; place++ )
        p.order[place] = dna_core_in_place(layout, place);
    if ( layout->begun )
        reorder(&p, layout, shares, fresh);

    for ( place = 0; place < nr_cores; place++ )
        topmost = shares[p.order[place]].ways ?: topmost;
    if ( total && gap + total == cache_ways && topmost < tied_ways )
        return false;

    for ( first = place = 0; place < nr_cores; place++ )
    {
        unsigned int ways = shares[core = p.order[place]].ways;

        if ( place == p.lowest )
            first = p.bottom;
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

    for ( core = 0; core < nr_cores && from[core] == to[core]; core++ )
        continue;
    if ( core == nr_cores )
        return 0;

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
