/* SPDX-License-Identifier: GPL-2.0-only */
/* pace: planning the ways. */

#include "pace.h"

/* A job has enough ways once it is within this part of its best time. */
#define ENOUGH_DIVISOR  200

/*
 * Speeds are looked up at this part of an even share of the bandwidth.  It is
 * more than the whole, as jobs seldom all need their bandwidth at once.
 */
#define BANDWIDTH_PERCENT 170

struct options {
    uint32_t speed[DNA_MAX_WAYS + 1];   /* by ways, over the stretch ahead */
    unsigned int enough;            /* more ways than these gain nothing */
    uint32_t each;                  /* the part of the horizon to fill a way */

    /* By the ways that it and the cores below it have together. */
    int32_t best[DNA_MAX_WAYS + 1];
    uint8_t own[DNA_MAX_WAYS + 1];
};

static uint64_t time_for(const struct busy *busy, unsigned int ways,
                         unsigned int bandwidth, uint64_t from, uint64_t to)
{
    struct dna_span span = dna_span_of(busy->table, ways, bandwidth, from, to);

    return span.ns + min64(span.misses, MAX_NS) * busy->core->wait_ns;
}

/* Find the job's speed over the stretch ahead, with each number of ways. */
static void look_ahead(const struct dna_state *state, const struct busy *busy,
                       unsigned int most, unsigned int bandwidth)
{
    const struct dna_limits *limits = &state->limits;
    const struct dna_table *table = busy->table;
    struct options *options = busy->space;
    uint64_t ahead = min64(busy->fill_ns * state->params[AHEAD] / 100, MAX_NS);
    uint64_t horizon = busy->fill_ns * state->params[HORIZON] / 100;
    /* A warm task's ways serve its next jobs too, so judge a short one whole. */
    uint64_t from = table->is_warm &&
                    dna_table_cell(table, limits->ways,
                                   limits->bandwidth)->mean_ns < ahead
                    ? 0 : busy->done;
    const struct dna_phase *phase = dna_table_phase(table, limits->ways,
                                                    limits->bandwidth, from);
    uint64_t to = from + phase->rate / 1000 * (ahead / 1000) / 1000 + 1;
    uint64_t soonest = dna_span_of(table, limits->ways, limits->bandwidth, from,
                                   to).ns;
    uint64_t enough = time_for(busy, most, bandwidth, from, to);
    unsigned int ways;

    if ( !table->is_warm )
        horizon = min64(horizon, dna_phase_time_left(phase, from));
    options->each = min64(busy->fill_ns * DNA_ONE / bandwidth / (horizon + 1),
                          DNA_ONE);

    for ( ways = limits->min_ways; ways <= most; ways++ )
    {
        uint64_t ns = ways < most ? time_for(busy, ways, bandwidth, from, to)
                                  : enough;

        options->speed[ways] = speed(soonest, ns);
        if ( ns <= enough + enough / ENOUGH_DIVISOR )
            break;
    }
    for ( options->enough = ways; ways < most; ways++ )
        options->speed[ways + 1] = options->speed[ways];

    /* Fewer ways than the minimum are not looked up. */
    for ( ways = limits->min_ways; ways--; )
        options->speed[ways] = options->speed[limits->min_ways];
}

/* Of the job's lines, the whole ways' worth that stay within these ways. */
static unsigned int ways_kept(const struct busy *busy, unsigned int first,
                              unsigned int ways)
{
    unsigned int had = busy->had.end - busy->had.first;

    return had ? (busy->core->warm + DNA_ONE / 2) / DNA_ONE *
                 dna_ways_kept(busy->had, first, ways) / had : 0;
}

/*
 * Its mean speed over the horizon, weighted.  It starts with the speed of the
 * ways that it keeps, and reaches that of all of them as it fills them.
 */
static int32_t score(const struct dna_state *state, const struct busy *busy,
                     unsigned int first, unsigned int ways)
{
    const struct options *options = busy->space;
    unsigned int kept = busy->is_new ? ways : ways_kept(busy, first, ways);
    int32_t gain = options->speed[ways] - options->speed[kept];
    uint32_t filling = min64((min64(ways, options->enough) - kept) *
                             options->each, 2 * DNA_ONE);
    int32_t mean = options->speed[ways] -
                   (gain > 0 ? gain * filling / (2 * DNA_ONE) : 0);
    unsigned int lost = !busy->core->warm ? 0 :
                        busy->had.end - busy->had.first -
                        dna_ways_kept(busy->had, first, ways);

    return (mean - (int32_t)(lost * state->params[MARGIN] * DNA_ONE / 1000)) *
           (int32_t)busy->weight / (2 * DNA_MAX_CORES);
}

/*
 * Masks lie side by side, so a core's first way is the sum of the shares below
 * it.  Dynamic programming over that sum therefore sees which masks would
 * slide.  It also sees gains that come only after several ways.
 */
void pace_plan_ways(const struct dna_state *state, struct busy *busy,
                    unsigned int nr, unsigned int total)
{
    const struct dna_limits *limits = &state->limits;
    unsigned int least = limits->min_ways, spare = total - nr * least;
    unsigned int bandwidth = min64(limits->bandwidth * BANDWIDTH_PERCENT / 100 /
                                   nr, limits->bandwidth);
    unsigned int i, end, first;

    for ( i = 0; i < nr && nr > 1 && spare; i++ )
    {
        struct options *options = busy[i].space;
        const struct options *below = i ? busy[i - 1].space : NULL;
        unsigned int lowest = i * least, highest = lowest + least + spare;

        look_ahead(state, &busy[i], least + spare, bandwidth);

        /* The lowest core begins at way 0, and the highest ends at the top. */
        for ( end = highest - (i + 1 < nr ? spare : 0); end <= highest; end++ )
        {
            options->best[end] = -0x7fffffff;
            for ( first = lowest; first <= (i ? end - least : 0); first++ )
            {
                int32_t sum = (below ? below->best[first] : 0) +
                              score(state, &busy[i], first, end - first);

                if ( sum > options->best[end] )
                {
                    options->best[end] = sum;
                    options->own[end] = end - first;
                }
            }
        }
    }

    for ( end = total, i = nr; i--; end -= busy[i].share->ways )
    {
        const struct options *options = busy[i].space;
        unsigned int ways = !i ? end : spare ? options->own[end] : least;
        unsigned int had = busy[i].had.end - busy[i].had.first;

        /* A table starts from a cold cache, so it includes the first fill. */
        busy[i].core->warm =
            busy[i].is_new ? ways * DNA_ONE
            : busy[i].core->warm *
              dna_ways_kept(busy[i].had, end - ways, ways) / (had ?: 1);
        busy[i].share->ways = ways;
    }
}
