/* SPDX-License-Identifier: GPL-2.0-only */

#include <math.h>

#include "sim_cache.h"

/* Less than this part of a way counts as nothing. */
#define NOTHING 1e-9

/* The least recently used lines go first, so this is the order of eviction. */
enum age { UNUSED, WAITING, RUNNING, NR_AGES };

#define for_each_way(way, cache, mask)                                      \
    for ( uint32_t left_ = (mask);                                          \
          left_ && ((way) = &(cache)->ways[__builtin_ctz(left_)]);          \
          left_ &= left_ - 1 )

static enum age age_of(const struct sim_job *job)
{
    return job->is_running ? RUNNING : WAITING;
}

static void drop(struct sim_way *way, struct sim_part *part)
{
    part->job->held -= part->amount;
    *part = way->parts[--way->nr];
}

static void add(struct sim_way *way, struct sim_job *job, double amount)
{
    struct sim_part *part, *least = way->parts;

    job->held += amount;
    for ( part = way->parts; part < way->parts + way->nr; part++ )
    {
        if ( part->job == job )
        {
            part->amount += amount;
            return;
        }
        least = part->amount < least->amount ? part : least;
    }

    if ( way->nr == SIM_WAY_OWNERS )
        drop(way, least);
    way->parts[way->nr++] = (struct sim_part){ job, amount };
}

/* Give @job the part of each age's lines in @way that @taken says. */
static void take(struct sim_way *way, struct sim_job *job, const double *taken)
{
    double unused = 1, gained = 0;
    unsigned int i;

    for ( i = way->nr; i--; )
    {
        struct sim_part *part = &way->parts[i];
        double lost = part->amount * taken[age_of(part->job)];

        unused -= part->amount;
        if ( part->job == job )
            continue;

        gained += lost;
        part->amount -= lost;
        part->job->held -= lost;
        if ( part->amount < NOTHING )
            drop(way, part);
    }

    gained += unused * taken[UNUSED];
    if ( gained > NOTHING )
        add(way, job, gained);
}

void sim_cache_fill(struct sim_cache *cache, struct sim_job *job, uint32_t mask,
                    double amount)
{
    double there[NR_AGES] = { 0 }, taken[NR_AGES], own = 0;
    unsigned int i, nr = 0;
    struct sim_way *way;

    for_each_way ( way, cache, mask )
    {
        nr++;
        for ( i = 0; i < way->nr; i++ )
        {
            there[age_of(way->parts[i].job)] += way->parts[i].amount;
            own += way->parts[i].job == job ? way->parts[i].amount : 0;
        }
    }
    if ( own > nr - NOTHING )
        return;

    there[UNUSED] = nr - there[WAITING] - there[RUNNING];
    for ( i = 0; i < NR_AGES; i++ )
    {
        taken[i] = amount >= there[i] ? amount > 0 : amount / there[i];
        amount = amount > there[i] ? amount - there[i] : 0;
    }

    for_each_way ( way, cache, mask )
        take(way, job, taken);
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
