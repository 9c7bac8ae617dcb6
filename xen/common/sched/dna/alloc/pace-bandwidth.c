/* SPDX-License-Identifier: GPL-2.0-only */
/* pace: sharing out the bandwidth for the next tick. */

#include "pace.h"

/* The minimum, each double of that, and all of it. */
#define MAX_POINTS      7

/* A job has enough bandwidth once it is within this part of its best speed. */
#define ENOUGH_DIVISOR  100

/*
 * Traffic that is held back mostly comes later, and delays the others then.  So
 * only this part of its harm is avoided.
 */
#define HARM_PERCENT    30

/* What a job gains from bandwidth over the next tick. */
struct want {
    /* Its speed lies on straight lines between these, and stays at the last. */
    struct point {
        uint32_t bandwidth, speed;
    } points[MAX_POINTS];
    unsigned int nr;

    uint64_t rate;                  /* at full speed */
    uint64_t misses;                /* in each microsecond at full speed */
    int64_t exposure;               /* its weighted loss for each ns of wait */
    int64_t harm;                   /* to the others, from one partition */
    unsigned int had;               /* its share until now */

    /* The worth of each further partition, until it has @upto of them. */
    int64_t offer;
    unsigned int upto;
};

static uint64_t time_with(const struct busy *busy, unsigned int bandwidth,
                          uint64_t count, uint64_t *misses)
{
    unsigned int ways = busy->core->warm / DNA_ONE ?: 1;
    struct dna_span span = dna_span_of(busy->table, ways, bandwidth, busy->done,
                                       busy->done + count);

    *misses = min64(span.misses, MAX_NS);

    /* Configurations can end at different instructions. */
    return span.instructions == count ? span.ns
           : min64(span.ns, MAX_NS) * (count * 256 / span.instructions) / 256;
}

/*
 * Looking up every number of partitions would cost too much, and speed changes
 * fastest with the fewest.
 */
static void find_want(const struct dna_state *state, const struct busy *busy,
                      struct want *want)
{
    const struct dna_limits *limits = &state->limits;
    uint64_t rate = dna_table_phase(busy->table, limits->ways,
                                    limits->bandwidth, busy->done + 1)->rate;
    uint64_t count = min64(rate * (state->tick / 1000) / 1000000, MAX_NS) + 1;
    uint64_t soonest = min64(dna_duration(count, rate), MAX_NS), misses;
    uint64_t least = time_with(busy, limits->bandwidth, count, &misses);
    uint32_t top = speed(soonest, least + misses * busy->core->wait_ns);
    unsigned int bandwidth = limits->min_bandwidth;
    struct point *point = want->points;

    want->rate = rate;
    want->misses = min64(misses * 1000 / (soonest ?: 1), 1000);
    want->exposure = (uint64_t)busy->weight * top * top / DNA_ONE *
                     want->misses / 1000;
    want->had = busy->share->bandwidth;

    for ( ; bandwidth < limits->bandwidth; bandwidth *= 2, point++ )
    {
        uint32_t now = speed(soonest,
                             time_with(busy, bandwidth, count, &misses));

        *point = (struct point){ bandwidth, now };
        if ( now + top / ENOUGH_DIVISOR >= top )
            break;
    }
    *point = (struct point){ min64(bandwidth, limits->bandwidth), top };
    want->nr = point - want->points + 1;
}

static int32_t speed_with(const struct want *want, unsigned int bandwidth)
{
    const struct point *low = want->points, *last = low + want->nr - 1;

    while ( low < last && low[1].bandwidth <= bandwidth )
        low++;

    return low == last ? low->speed :
           low->speed + ((int32_t)low[1].speed - (int32_t)low->speed) *
                        (int32_t)(bandwidth - low->bandwidth) /
                        (int32_t)(low[1].bandwidth - low->bandwidth);
}

/* Find the worth of the job's next partition.  It is negative if it harms. */
static void make_offer(const struct dna_state *state, const struct busy *busy,
                       struct want *want)
{
    unsigned int has = busy->share->bandwidth, i;
    int32_t now = speed_with(want, has), slope = 0;
    /* A table that says that a job needs no more may be wrong. */
    int64_t cushion = ((int64_t)busy->weight * DNA_ONE / 1000 *
                       state->params[CUSHION] >> (has - 1)) + 1;

    want->upto = has + 1;
    for ( i = 0; i < want->nr; i++ )
    {
        const struct point *point = &want->points[i];
        int32_t more = point->bandwidth - has;

        if ( more > 0 && (int32_t)point->speed - now > slope * more )
        {
            slope = ((int32_t)point->speed - now) / more;
            want->upto = point->bandwidth;
        }
    }

    want->offer = (int64_t)slope * busy->weight - (slope ? want->harm : 0);
    if ( want->offer >= 0 && want->offer < cushion )
    {
        want->offer = cushion;
        want->upto = has + 1;
    }

    if ( busy->is_resting )
        want->offer = -1;

    /* A new budget costs a core an interrupt, so prefer the one that it has. */
    if ( has < want->had && want->offer > 0 )
    {
        want->offer += want->offer / 10 + 1;
        want->upto = min64(want->upto, want->had);
    }
}

/* Note the traffic that each job should now make, and its wait for the bus. */
static void expect(struct busy *busy, const struct want *wants, unsigned int nr)
{
    uint64_t total = 0;
    unsigned int i;

    for ( i = 0; i < nr; i++ )
    {
        uint32_t speed = speed_with(&wants[i], busy[i].share->bandwidth);

        busy[i].core->rate = wants[i].rate;
        busy[i].core->mbps = busy[i].is_resting ? 0 :
                             wants[i].misses * DNA_LINE_BYTES * speed / DNA_ONE;
        total += busy[i].core->mbps;
    }

    /* Write-backs are taken to add half to the traffic of the misses. */
    for ( i = 0; i < nr; i++ )
        busy[i].core->wait_ns =
            dna_wait_ns(&busy[i].table->curve, total * 3 / 2,
                        (total - busy[i].core->mbps) * 3 / 2);
}

/* The wait that one partition's traffic adds to a miss, in DNA_ONEs of a ns. */
static uint64_t wait_per_partition(const struct dna_table *table)
{
    const struct dna_point *top;

    if ( !table->curve.nr )
        return 0;
    top = &table->curve.points[table->curve.nr - 1];

    return min64(top->wait_ns * DNA_ONE * (uint64_t)table->unit_mbps /
                 top->mbps, 1000 * DNA_ONE);
}

/* Partitions that would do more harm on the bus than good are left unused. */
void pace_share_bandwidth(const struct dna_state *state, struct busy *busy,
                          unsigned int nr, unsigned int total)
{
    const struct dna_limits *limits = &state->limits;
    unsigned int spare = total - nr * limits->min_bandwidth, i;
    uint64_t wait = wait_per_partition(busy->table) * HARM_PERCENT / 100;
    struct want wants[DNA_MAX_CORES];
    int64_t exposure = 0;

    for ( i = 0; i < nr; i++ )
    {
        find_want(state, &busy[i], &wants[i]);
        if ( busy[i].is_resting )
            wants[i].exposure = 0;
        exposure += wants[i].exposure;
    }

    for ( i = 0; i < nr; i++ )
    {
        wants[i].harm = (exposure - wants[i].exposure) * wait / DNA_ONE;
        busy[i].share->bandwidth = limits->min_bandwidth;

        /* One throttling would make it late, so do not rely on its table. */
        if ( busy[i].is_due && !busy[i].is_resting )
        {
            busy[i].share->bandwidth = total / nr;
            spare -= total / nr - limits->min_bandwidth;
        }
        make_offer(state, &busy[i], &wants[i]);
    }

    while ( spare )
    {
        unsigned int best = 0, more;

        for ( i = 1; i < nr; i++ )
            if ( wants[i].offer > wants[best].offer )
                best = i;
        if ( wants[best].offer < 0 )
            break;

        more = min64(wants[best].upto - busy[best].share->bandwidth, spare);
        busy[best].share->bandwidth += more;
        spare -= more;
        make_offer(state, &busy[best], &wants[best]);
    }

    expect(busy, wants, nr);
}
