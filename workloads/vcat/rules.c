/* SPDX-License-Identifier: LGPL-2.1-only */
/* Who gets which partitions: sections IV-D, IV-G and V-B of the paper. */

#include <stddef.h>

#include "internal.h"

#define NOWHERE UINT64_MAX

static bool outranks(const struct state *state, const struct group *a,
                     const struct group *b)
{
    return state->config.order == VCAT_BY_CRITICALITY &&
           a->is.criticality > b->is.criticality;
}

static bool comes_before(const struct state *state, const struct group *a,
                         const struct group *b)
{
    return outranks(state, a, b) ||
           (!outranks(state, b, a) && a->ticket < b->ticket);
}

/* Preempting is dearer than a flush, and dearer the more critical the loser. */
static uint64_t cost_of(const struct state *state, const struct group *group,
                        uint32_t mask)
{
    const struct group *other;
    uint64_t cost = !!(group->cached & ~mask);

    for_each_group ( other, state )
        if ( other != group && (held_by(other) & mask) )
        {
            if ( !outranks(state, group, other) )
                return NOWHERE;
            cost += 2 + 2ULL * other->is.criticality;
        }

    return cost;
}

/*
 * The best mask that improves on what @group has and includes @keep, or zero.
 * Higher ones win ties, which leaves best-effort tasks a longer run.
 */
static uint32_t best_for(const struct state *state, const struct group *group,
                         unsigned int partitions, uint32_t keep)
{
    unsigned int least = group->is.fewer ? LEAST_PARTITIONS : group->is.wanted;
    unsigned int count, first;
    uint64_t lowest = NOWHERE, cost;
    uint32_t best = 0, mask;

    for ( count = group->is.wanted;
          !best && count >= least && count > group->is.count; count-- )
        for ( first = state->config.reserve; first + count <= partitions;
              first++ )
        {
            mask = mask_of(first, count);
            cost = cost_of(state, group, mask);
            if ( !(keep & ~mask) && cost != NOWHERE && cost <= lowest )
            {
                lowest = cost;
                best = mask;
            }
        }

    return best;
}

static void set_mask(struct group *group, uint32_t mask)
{
    group->is.first = mask ? __builtin_ctz(mask) : 0;
    group->is.count = __builtin_popcount(mask);
    group->cached = mask ?: group->cached;
}

/* Xen flushes the partitions that a guest gives up, when it has to. */
static void keep_within(struct state *state, unsigned int partitions)
{
    struct group *group;

    for_each_group ( group, state )
    {
        uint32_t left = held_by(group) & mask_of(0, partitions);
        unsigned int count = __builtin_popcount(left);

        group->cached &= mask_of(0, partitions);
        if ( left != held_by(group) )
            set_mask(group, group->is.fewer && count >= LEAST_PARTITIONS ? left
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

void vcat__share_out(struct state *state, unsigned int partitions,
                     bool (*may_move)(struct group *group))
{
    struct group *group = NULL, *other;

    keep_within(state, partitions);

    while ( (group = next_after(state, group)) )
    {
        uint32_t mask = best_for(state, group, partitions, held_by(group));
        unsigned int least = group->is.fewer ? LEAST_PARTITIONS
                                             : group->is.wanted;

        /* Nobody passes one that waits for partitions which do exist. */
        if ( !mask && !group->is.count &&
             state->config.reserve + least <= partitions )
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

/* The reserve, and all that is free next to it. */
uint32_t vcat__best_effort(const struct state *state, unsigned int partitions)
{
    const struct group *group;

    for_each_group ( group, state )
        if ( group->is.count && group->is.first < partitions )
            partitions = group->is.first;

    return mask_of(0, partitions > LEAST_PARTITIONS ? partitions
                                                    : LEAST_PARTITIONS);
}
