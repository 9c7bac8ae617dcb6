/* SPDX-License-Identifier: LGPL-2.1-only */
/*
 * The rules that decide which group gets which partitions, from sections IV-D,
 * IV-G and V-B of the vCAT paper.  This file makes no system calls.
 */

#include <stddef.h>

#include "internal.h"

#define INFINITE_COST UINT64_MAX

static bool outranks(const struct state *state, const struct group *a,
                     const struct group *b)
{
    return state->config.order == VCAT_BY_CRITICALITY &&
           a->info.criticality > b->info.criticality;
}

static bool comes_before(const struct state *state, const struct group *a,
                         const struct group *b)
{
    return outranks(state, a, b) ||
           (!outranks(state, b, a) && a->ticket < b->ticket);
}

/*
 * The cost of giving @mask to @group.  A flush costs 1.  Preempting a group
 * costs more, and more still the more critical that group is.  The cost is
 * infinite if @mask overlaps a group that @group may not preempt.
 */
static uint64_t cost_of(const struct state *state, const struct group *group,
                        uint32_t mask)
{
    const struct group *other;
    uint64_t cost = !!(group->cached & ~mask);

    for_each_group ( other, state )
        if ( other != group && (held_by(other) & mask) )
        {
            if ( !outranks(state, group, other) )
                return INFINITE_COST;
            cost += 2 + 2ULL * other->info.criticality;
        }

    return cost;
}

/*
 * Returns the largest, and then cheapest, mask that includes @keep and is
 * larger than the one that @group has, or zero if there is none.  Ties go to
 * the higher mask, which leaves more partitions next to the reserve for
 * best-effort tasks.
 */
static uint32_t best_for(const struct state *state, const struct group *group,
                         unsigned int partitions, uint32_t keep)
{
    unsigned int min = group->info.fewer ? MIN_PARTITIONS : group->info.wanted;
    unsigned int count, first;
    uint64_t lowest = INFINITE_COST, cost;
    uint32_t best = 0, mask;

    for ( count = group->info.wanted;
          !best && count >= min && count > group->info.count; count-- )
        for ( first = state->config.reserve; first + count <= partitions;
              first++ )
        {
            mask = mask_of(first, count);
            cost = cost_of(state, group, mask);
            if ( !(keep & ~mask) && cost != INFINITE_COST && cost <= lowest )
            {
                lowest = cost;
                best = mask;
            }
        }

    return best;
}

static void set_mask(struct group *group, uint32_t mask)
{
    group->info.first = mask ? __builtin_ctz(mask) : 0;
    group->info.count = __builtin_popcount(mask);
    group->cached = mask ?: group->cached;
}

/*
 * Take away partitions that the guest no longer has.  They need no flush here,
 * because Xen flushes them itself when that is necessary.
 */
static void keep_within(struct state *state, unsigned int partitions)
{
    struct group *group;

    for_each_group ( group, state )
    {
        uint32_t left = held_by(group) & mask_of(0, partitions);
        unsigned int count = __builtin_popcount(left);

        group->cached &= mask_of(0, partitions);
        if ( left != held_by(group) )
            set_mask(group, group->info.fewer && count >= MIN_PARTITIONS ? left
                                                                         : 0);
    }
}

static struct group *next_after(struct state *state, const struct group *last)
{
    struct group *group, *next = NULL;

    for_each_group ( group, state )
        if ( (!last || comes_before(state, last, group)) &&
             (!next || comes_before(state, group, next)) )
            next = group;

    return next;
}

void vcat__divide(struct state *state, unsigned int partitions,
                  bool (*may_move)(struct group *group))
{
    struct group *group = NULL, *other;

    keep_within(state, partitions);

    while ( (group = next_after(state, group)) )
    {
        uint32_t mask = best_for(state, group, partitions, held_by(group));
        unsigned int min = group->info.fewer ? MIN_PARTITIONS
                                             : group->info.wanted;

        /*
         * No group may overtake a waiting one, unless that one could never fit.
         */
        if ( !mask && !group->info.count &&
             state->config.reserve + min <= partitions )
            break;

        if ( mask && (group->cached & ~mask) && may_move && !may_move(group) )
            mask = best_for(state, group, partitions, group->cached);
        if ( !mask )
            continue;

        for_each_group ( other, state )
            if ( held_by(other) & mask )
                set_mask(other, 0);
        set_mask(group, mask);
    }
}

/* The best-effort mask is the reserve and the free partitions next to it. */
uint32_t vcat__best_effort(const struct state *state, unsigned int partitions)
{
    const struct group *group;

    for_each_group ( group, state )
        if ( group->info.count && group->info.first < partitions )
            partitions = group->info.first;

    return mask_of(0, partitions > MIN_PARTITIONS ? partitions
                                                  : MIN_PARTITIONS);
}
