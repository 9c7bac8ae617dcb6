/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The files in this folder are freestanding integer C.  Xen, the Python
 * package and the tests all compile them.  They never allocate, lock or
 * print, and this header is the only one that knows where it is compiled.
 */

#ifndef __DNA_BASE_H__
#define __DNA_BASE_H__

#ifdef __XEN__
#include <xen/types.h>
#else
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#define cf_check
#endif

#define DNA_MAX_WAYS        32
#define DNA_MAX_BANDWIDTH   32
#define DNA_MAX_CORES       16
#define DNA_MAX_CORE_TASKS  64

/* What there is to share out, and the minimum that a busy core gets. */
struct dna_limits {
    unsigned int ways, bandwidth;
    unsigned int min_ways, min_bandwidth;
};

/* One core's part of it.  An idle core has none of either. */
struct dna_share {
    unsigned int ways, bandwidth;
};

#endif /* __DNA_BASE_H__ */
