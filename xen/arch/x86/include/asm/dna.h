/* SPDX-License-Identifier: GPL-2.0-only */
/* The counters that DNA needs from an architecture. */

#ifndef __ASM_X86_DNA_H__
#define __ASM_X86_DNA_H__

#include <xen/types.h>

#include <asm/llc.h>

#define DNA_LINE_BYTES 64

struct dna_platform {
    const char *unavailable;    /* why DNA cannot be used, or NULL */
    uint32_t flags;             /* XEN_DNA_INFO_* */
    uint32_t counted;           /* XEN_DNA_COUNTED_*, except for _xen */
    unsigned int monitor_lines; /* in one unit of the traffic monitor's count */
    unsigned int cache_lines;   /* in the whole cache; common code sets it */
};

/* What guests have done on one CPU. */
struct dna_counts {
    uint64_t instructions, references, misses;
    uint64_t dirtied;           /* lines that left the private caches dirty */
    uint64_t traffic;           /* left zero, for common code to work out */
};

/* The misses that a socket has queued, and the cycles that they spent there. */
struct dna_uncore {
    uint64_t occupancy, requests;
};

/* Leaves the registers as it found them. */
void arch_dna_probe(struct dna_platform *platform, unsigned int model);

/* @alarm is called in interrupt context, and may be late or spurious. */
void arch_dna_init(void (*alarm)(void));

/* Keep other users off the counters.  False if one has them. */
bool arch_dna_claim(void);
void arch_dna_unclaim(void);

/* Are they threads of one core?  They need not be online. */
bool arch_dna_are_siblings(unsigned int a, unsigned int b);

/* Was @v in its guest's kernel when it last ran?  True if that is unknown. */
struct vcpu;
bool arch_dna_in_kernel(const struct vcpu *v);

/* Can this model count stalls on memory, and the latency of misses? */
bool arch_dna_knows_stalls(void);
bool arch_dna_knows_latency(void);

/* How long @cycles take at the nominal frequency. */
uint64_t arch_dna_cycles_to_ns(uint64_t cycles);

/* The rest act on the calling CPU, or on its cache. */

void arch_dna_start_counters(void);
void arch_dna_stop_counters(void);

/* Count Xen's cache accesses as well as the guests'? */
void arch_dna_count_xen(bool count);

/* Turn the prefetchers off, or put them back as they were. */
void arch_dna_stop_prefetch(bool stop);

/*
 * Hold the socket's cache and memory controller at their highest frequency, or
 * let them scale again.  Both calls must be made on the same CPU.
 */
void arch_dna_hold_uncore(bool hold);

/* The counts since the last call. */
struct dna_counts arch_dna_take_counts(void);

/*
 * Monitor memory traffic under @number, which no other CPU of the cache has, or
 * stop if it is zero.  It takes effect when the class is next set.
 */
void arch_dna_monitor(unsigned int number);

/* The lines moved since the last call.  Zero if there is no monitor. */
uint64_t arch_dna_take_monitored(void);

/*
 * Start or stop counting cycles and stalls on memory.  Stalls are reported in
 * place of references, whose counter they take.
 */
void arch_dna_count_stalls(bool count);
uint64_t arch_dna_take_cycles(void);

/* Start or stop counting the socket's queue of misses. */
void arch_dna_count_latency(bool count);

/* The counts since @last, which is updated.  Zeros if they are unknown. */
struct dna_uncore arch_dna_take_uncore(struct dna_uncore *last);

/*
 * Raise the alarm at most @misses after the counts were last taken.  That is
 * below 2^31, and zero cancels the alarm.
 */
void arch_dna_set_alarm(uint32_t misses);

/* Print what the counters' control registers really hold. */
void cf_check arch_dna_dump(void);

/* For the architecture's own files. */
#define DNA_NR_PMCS             3
#define CPUID_PMU               0xa
#define EVNTSEL_ENABLE          (1U << 22)

extern uint8_t dna_pmcs[DNA_NR_PMCS];   /* the general counters that we use */
extern uint32_t dna_miss_event, dna_dirty_event, dna_stall_event;
void dna_probe_traffic(struct dna_platform *platform, unsigned int model);
void dna_select_requests(bool select);              /* of dna_miss_event */
void dna_find_events(unsigned int model);
uint32_t dna_probe_timing(unsigned int model);      /* XEN_DNA_INFO_* */
void dna_dump_timing(void);

#endif /* __ASM_X86_DNA_H__ */
