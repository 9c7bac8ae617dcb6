/* SPDX-License-Identifier: GPL-2.0-only */

#include "policy.h"

const struct dna_policy *const dna_policies[] = {
    &dna_policy_static,
    &dna_policy_even,
    &dna_policy_vc2m,
    &dna_policy_dna,
    &dna_policy_dadna,
    NULL,
};

const struct dna_policy *dna_policy_find(const char *name)
{
    const struct dna_policy *const *policy;

    for ( policy = dna_policies; *policy; policy++ )
    {
        const char *a = name, *b = (*policy)->name;

        while ( *a && *a == *b )
            a++, b++;
        if ( *a == *b )
            break;
    }

    return *policy;
}

void dna_plan(const struct dna_policy *policy, struct dna_state *state,
              const struct dna_load *tasks, unsigned int nr_tasks,
              struct dna_plan_space *space)
{
    space->step = 0;
    while ( policy->plan && !policy->plan(state, tasks, nr_tasks, space) )
        space->step++;
}

const char *dna_limits_check(const struct dna_limits *limits,
                             unsigned int nr_cores)
{
    if ( nr_cores > DNA_MAX_CORES )
        return "there can be at most 16 cores";
    if ( !limits->ways || limits->ways > DNA_MAX_WAYS ||
         !limits->bandwidth || limits->bandwidth > DNA_MAX_BANDWIDTH )
        return "there must be 1 to 32 ways and 1 to 32 bandwidth partitions";
    if ( limits->min_ways < 2 )
        return "the minimum must be 2 ways or more, as the top two are tied";
    if ( !limits->min_bandwidth )
        return "the minimum must be 1 bandwidth partition or more";
    if ( (uint64_t)limits->min_ways * nr_cores > limits->ways )
        return "there are too few ways to give every core the minimum";
    if ( (uint64_t)limits->min_bandwidth * nr_cores > limits->bandwidth )
        return "there is too little bandwidth to give every core the minimum";

    return NULL;
}
