/* SPDX-License-Identifier: GPL-2.0-only */
/* Writing a cache's masks.  The core at index i has class i + 1. */

#include "runtime.h"

void dna_reset_masks(struct dna_cache *cache)
{
    uint32_t all = llc_host_ways();
    unsigned int class;

    memset(cache->owned, 0, sizeof(cache->owned));
    memset(cache->shares, 0, sizeof(cache->shares));
    for ( class = 0; class <= cache->nr_cores; class++ )
        arch_llc_set_mask(class, cache->written[class] = all);
}

static void write_mask(struct dna_cache *cache, unsigned int class,
                       uint32_t mask)
{
    if ( mask == cache->written[class] )
        return;

    arch_llc_set_mask(class, cache->written[class] = mask);
    cache->costs.mask_writes++;
}

/* The ways for dom0, for vCPUs outside jobs, and for cores with no share. */
static uint32_t unowned_mask(bool partitioned)
{
    unsigned int top = max(llc.platform.tied_ways, dna.params.reserved_ways);

    return partitioned ? dna_mask(llc.platform.ways - top, top)
                       : llc_host_ways();
}

/*
 * vCAT is about to flush the ways that it has just been given, and no core may
 * fill them after that.  So this cannot wait for the next decision.
 */
void dna_trim_masks(struct dna_cache *cache)
{
    uint32_t ours = llc_host_ways();
    unsigned int class;

    for ( class = 0; class <= cache->nr_cores; class++ )
    {
        uint32_t left = cache->written[class] & ours;

        if ( left == cache->written[class] )
            continue;
        if ( hweight32(left) < llc.platform.tied_ways )
            left = 0;

        write_mask(cache, class, left ?: unowned_mask(dna.policy->decide));
        if ( class )
            cache->owned[class - 1] &= left;
    }
}

void dna_write_masks(struct dna_cache *cache, uint32_t fresh, bool partitioned)
{
    struct dna_layout *layout = &cache->state.layout;
    uint32_t masks[DNA_MAX_CORES], unowned = unowned_mask(partitioned);
    struct dna_write writes[2 * DNA_MAX_CORES];
    unsigned int i, nr = cache->nr_cores;

    if ( !dna_lay_out(layout, cache->shares, nr, fresh,
                      llc.platform.ways - llc.first_way,
                      llc.platform.tied_ways) )
    {
        printk_once(XENLOG_ERR "DNA: policy %s gave ways that do not fit\n",
                    dna.policy->name);
        return;
    }

    write_mask(cache, LLC_DEFAULT_CLASS, unowned);
    for ( i = 0; i < nr; i++ )
        if ( !(masks[i] = layout->masks[i] << llc.first_way) )
            write_mask(cache, i + 1, unowned);

    nr = dna_order_writes(cache->owned, masks, nr, writes);
    for ( i = 0; i < nr; i++ )
    {
        cache->owned[writes[i].core] = writes[i].mask;
        write_mask(cache, writes[i].core + 1, writes[i].mask ?: unowned);
    }
}
