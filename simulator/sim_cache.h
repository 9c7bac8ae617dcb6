/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Which jobs' lines each way of the cache holds.  A mask limits only where a
 * core may fill, so a job keeps its lines until another's misses evict them.
 * Amounts are in ways.
 */

#ifndef __DNA_SIM_CACHE_H__
#define __DNA_SIM_CACHE_H__

#include "sim_job.h"

/* If more jobs than this fill one way, the one with the least is dropped. */
#define SIM_WAY_OWNERS 4

struct sim_cache {
    struct sim_way {
        unsigned int nr;
        struct sim_part {
            struct sim_job *job;
            double amount;
            double stale;       /* what the present fill can evict of it */
        } parts[SIM_WAY_OWNERS];
    } ways[DNA_MAX_WAYS];
};

/* @job fetches @amount into @mask's ways in @ns.  Updates each job's `held`. */
void sim_cache_fill(struct sim_cache *cache, struct sim_job *job, uint32_t mask,
                    double amount, double ns);

/* @job has ended, so its lines are the first to be evicted. */
void sim_cache_forget(struct sim_cache *cache, struct sim_job *job);

#endif /* __DNA_SIM_CACHE_H__ */
