/* SPDX-License-Identifier: GPL-2.0-only */
/* The list of the guards that are built in. */

#include "guard.h"

struct dna_guard *__ro_after_init dna_guards[XEN_GUARD_MAX + 1];

void __init dna_register_guard(struct dna_guard *guard)
{
    BUILD_BUG_ON(XEN_GUARD_MAX > 8 * sizeof(dna.cores[0].guard.on));

    while ( dna_guards[guard->id] )
        guard->id++;
    if ( guard->id == XEN_GUARD_MAX )
        panic("At most %u of DNA's guards can be built in\n", XEN_GUARD_MAX);

    dna_guards[guard->id] = guard;
}

const char *cf_check dna_guard_needs_no_tables(const struct dna_policy *policy)
{
    return !dna_reads_tables(policy) ? NULL
           : "it would overrule the bandwidth that the tables call for. Use "
             "none, static or even";
}
