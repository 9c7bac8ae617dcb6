/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Utility-based cache partitioning with look-ahead, after Qureshi and Patt,
 * MICRO 2006.  docs/policies.md goes through this file.
 */

#include "policy.h"

enum { LOOKAHEAD };

static const struct dna_param params[] = {
    [LOOKAHEAD] = { "lookahead", DNA_MAX_WAYS, 1, DNA_MAX_WAYS },
    { }
};

static int64_t gain(const struct dna_cursor *job, struct dna_share has,
                    unsigned int more)
{
    return job->rate[DNA_AT(has.ways + more, has.bandwidth)] -
           job->rate[DNA_AT(has.ways, has.bandwidth)];
}

static void cf_check decide(struct dna_state *state, struct dna_share *shares)
{
    unsigned int left = state->limits.ways, busy = 0, i, more;

    for ( i = 0; i < state->nr_cores; i++ )
        busy += !!state->cores[i].job;

    for ( i = 0; i < state->nr_cores; i++ )
    {
        shares[i] = (struct dna_share){ 0, 0 };
        if ( state->cores[i].job )
            shares[i] = (struct dna_share){ state->limits.min_ways,
                                            state->limits.bandwidth / busy };
        left -= shares[i].ways;
    }

    while ( busy && left )
    {
        unsigned int best = 0, best_more = 0;
        int64_t best_gain = 0;

        for ( i = 0; i < state->nr_cores; i++ )
            for ( more = 1; state->cores[i].job && more <= left &&
                            more <= state->params[LOOKAHEAD]; more++ )
            {
                int64_t g = gain(state->cores[i].job, shares[i], more);

                /* The most for each way, compared without dividing. */
                if ( !best_more || g * best_more > best_gain * more )
                {
                    best = i;
                    best_more = more;
                    best_gain = g;
                }
            }

        shares[best].ways += best_more;
        left -= best_more;
    }
}

const struct dna_policy dna_policy_ucp = {
    .name         = "ucp",
    .params       = params,
    .needs_tables = true,
    .needs_jobs   = true,
    .decide       = decide,
};
