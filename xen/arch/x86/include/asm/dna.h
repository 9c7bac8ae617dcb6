/* SPDX-License-Identifier: GPL-2.0-only */
/* The cache partitioning and counters that DNA needs from an architecture. */

#ifndef __ASM_X86_DNA_H__
#define __ASM_X86_DNA_H__

#include <xen/types.h>

#define DNA_LINE_BYTES 64

struct dna_platform {
    const char *unavailable;    /* why DNA cannot be used, or NULL */
    char cpu[48];
    unsigned int ways, way_kib, classes;
    unsigned int model, least_ways;
    uint32_t shared_ways;       /* which devices fill too */
    uint32_t flags;             /* XEN_DNA_INFO_* */
};

/* What guests have done on one CPU. */
struct dna_counts {
    uint64_t instructions, references, misses;
};

/* Leaves the registers as it found them. */
void arch_dna_probe(struct dna_platform *platform);

/* @alarm is called in interrupt context, and may be late or spurious. */
void arch_dna_init(void (*alarm)(void));

/* A write that the CPU refuses is counted here, and never panics. */
unsigned int arch_dna_faults(void);

/* Keep other users off the counters.  False if one has them. */
bool arch_dna_claim(void);
void arch_dna_unclaim(void);

/* The cache that @cpu uses. */
unsigned int arch_dna_cache_id(unsigned int cpu);

/* Are they threads of one core?  They need not be online. */
bool arch_dna_are_siblings(unsigned int a, unsigned int b);

/* Write back and empty every CPU's caches. */
void arch_dna_flush_caches(void);

/* The rest act on the calling CPU, or on its cache. */

void arch_dna_start_counters(void);
void arch_dna_stop_counters(void);

/* Count Xen's cache accesses as well as the guests'? */
void arch_dna_count_xen(bool count);

/* Turn the prefetchers off, or put them back as they were. */
void arch_dna_stop_prefetch(bool stop);

/* The counts since the last call. */
struct dna_counts arch_dna_take_counts(void);

/* Sound the alarm after @misses more, which is below 2^31.  Zero cancels. */
void arch_dna_set_alarm(uint32_t misses);

bool arch_dna_has_class(unsigned int class);
void arch_dna_set_class(unsigned int class);
void arch_dna_set_mask(unsigned int class, uint32_t mask);

/* Print what the registers really hold. */
void arch_dna_dump(const struct dna_platform *platform);

/* For the architecture's own files. */
#define DNA_NR_PMCS             3
#define CPUID_PMU               0xa
#define MSR_PREFETCH_CTRL       0x1a4
#define PREFETCH_ALL_OFF        0xfU

#endif /* __ASM_X86_DNA_H__ */
