/* SPDX-License-Identifier: GPL-2.0-only */

#include <math.h>

#include "sim_cache.h"

/* Less than this part of a way counts as nothing. */
#define NOTHING 1e-9

/*
 * Hits crowd onto some of a job's lines, so only this part of them saves a line
 * from eviction.  It is the simulator's one fitted number: see bench/on_xen.py.
 */
#define SAVING_HITS 0.3

#define for_each_way(way, cache, mask)                                      \
    for ( uint32_t left_ = (mask);                                          \
          left_ && ((way) = &(cache)->ways[__builtin_ctz(left_)]);          \
          left_ &= left_ - 1 )

/* One job's misses over a short time. */
struct fill {
    struct sim_job *job;
    double turnover_ns;         /* the time in which they would fill its mask */
    double of_unused, of_stale; /* the parts of those lines that they evict */
};

static void drop(struct sim_way *way, struct sim_part *part)
{
    part->job->held -= part->amount;
    *part = way->parts[--way->nr];
}

static void add(struct sim_way *way, struct sim_job *job, double amount)
{
    struct sim_part *part, *least = way->parts, *end = way->parts + way->nr;

    job->held += amount;
    for ( part = way->parts; part < end; part++ )
        if ( part->job == job )
        {
            part->amount += amount;
            return;
        }

    if ( way->nr == SIM_WAY_OWNERS )
    {
        for ( part = way->parts; part < end; part++ )
            least = part->amount < least->amount ? part : least;
        drop(way, least);
    }
    way->parts[way->nr++] = (struct sim_part){ job, amount };
}

/*
 * The least recently used line is evicted.  So another job's line is at risk
 * only if it goes without a hit for as long as the mask takes to turn over.
 */
static double stale(const struct fill *fill, const struct sim_part *part)
{
    double hits = part->job->hit_rate * fill->turnover_ns * SAVING_HITS;

    return part->amount / (1 + hits * (1 + hits / 2));    /* e^-hits */
}

static void take(const struct fill *fill, struct sim_way *way)
{
    double unused = 1, gained = 0;
    unsigned int i;

    for ( i = way->nr; i--; )
    {
        struct sim_part *part = &way->parts[i];
        double lost;

        unused -= part->amount;
        if ( !fill->of_stale || part->job == fill->job )
            continue;

        lost = fill->of_stale * part->stale;
        gained += lost;
        part->amount -= lost;
        part->job->held -= lost;
        if ( part->amount < NOTHING )
            drop(way, part);
    }

    gained += unused * fill->of_unused;
    if ( gained > NOTHING )
        add(way, fill->job, gained);
}

/* Misses evict unused lines, then other jobs' stale ones, and then their own. */
void sim_cache_fill(struct sim_cache *cache, struct sim_job *job, uint32_t mask,
                    double amount, double ns)
{
    double unused = __builtin_popcount(mask), others = 0;
    struct fill fill = { job, ns * unused / amount };
    struct sim_way *way;
    unsigned int i;

    for_each_way ( way, cache, mask )
        for ( i = 0; i < way->nr; i++ )
        {
            struct sim_part *part = &way->parts[i];

            unused -= part->amount;
            if ( part->job != job )
                others += part->stale = stale(&fill, part);
        }
    if ( unused + others < NOTHING )
        return;

    fill.of_unused = amount < unused ? amount / unused : 1;
    if ( amount > unused )
        fill.of_stale = amount - unused < others ? (amount - unused) / others : 1;

    for_each_way ( way, cache, mask )
        take(&fill, way);
}

void sim_cache_forget(struct sim_cache *cache, struct sim_job *job)
{
    struct sim_way *way;
    unsigned int i;

    for ( way = cache->ways; way < cache->ways + DNA_MAX_WAYS; way++ )
        for ( i = way->nr; i--; )
            if ( way->parts[i].job == job )
                drop(way, &way->parts[i]);
}
