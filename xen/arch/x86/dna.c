/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Intel's architectural performance counters, for DNA.
 *
 * They count rings 1 to 3.  For a PV guest that is its kernel and its programs,
 * and for other guests only the programs.  Cache events can count ring 0 as
 * well.
 */

#include <xen/init.h>
#include <xen/irq.h>
#include <xen/percpu.h>
#include <xen/sched.h>
#include <public/dna.h>

#include <asm/apic.h>
#include <asm/dna.h>
#include <asm/irq-vectors.h>
#include <asm/msr.h>

#define PMC_MISSES          dna_pmcs[0]     /* it also raises the alarm */
#define PMC_REFERENCES      dna_pmcs[1]
#define PMC_DIRTIED         dna_pmcs[2]
#define RDPMC_INSTRUCTIONS  (1U << 30)
#define RDPMC_CYCLES        (RDPMC_INSTRUCTIONS + 1)

#define EVENT_REFERENCES    0x4f2e
#define EVNTSEL_USR         (1U << 16)
#define EVNTSEL_OS          (1U << 17)
#define EVNTSEL_INT         (1U << 20)
#define FIXED0_BITS         0xfULL
#define FIXED0_USR          (1U << 1)
#define FIXED1_BITS         0xf0ULL
#define FIXED1_ALL_RINGS    0x30
#define GLOBAL_FIXED1       (1ULL << 33)
#define GLOBAL_BITS         ((1ULL << 32) | (1U << PMC_DIRTIED) | \
                             (1U << PMC_REFERENCES) | (1U << PMC_MISSES))

/* Some parts interrupt without end if a counter is preloaded with less. */
#define MIN_PERIOD          32U

uint8_t __ro_after_init dna_pmcs[DNA_NR_PMCS];
static uint64_t __read_mostly general_mask, __read_mostly fixed_mask;
static uint8_t __read_mostly alarm_vector;
static void (*__read_mostly alarm_handler)(void);

static DEFINE_PER_CPU(struct dna_counts, last_counts);
static DEFINE_PER_CPU(uint64_t, misses_before_alarm);
static DEFINE_PER_CPU(uint32_t, alarm_bit);
static DEFINE_PER_CPU(uint64_t, saved_global_ctrl);
static DEFINE_PER_CPU(uint64_t, saved_fixed_ctrl);
static DEFINE_PER_CPU(uint32_t, rings);
static DEFINE_PER_CPU(bool, counts_stalls);
static DEFINE_PER_CPU(uint64_t, last_cycles);

static void cf_check alarm_interrupt(void)
{
    ack_APIC_irq();

    /* An interrupt can outlive the counters that raised it. */
    if ( (uint8_t)apic_read(APIC_LVTPC) != alarm_vector )
        return;

    llc_wrmsr(MSR_CORE_PERF_GLOBAL_OVF_CTRL, 1U << PMC_MISSES);
    alarm_handler();

    /*
     * Delivering the interrupt masked the LVT entry.  It is unmasked last, so
     * that the interrupt cannot repeat while it is being handled.
     */
    apic_write(APIC_LVTPC, alarm_vector);
}

void __init arch_dna_init(void (*alarm)(void))
{
    general_mask = ~0ULL >> (-MASK_EXTR(cpuid_eax(CPUID_PMU), 0xff0000) & 63);
    fixed_mask = ~0ULL >> (-MASK_EXTR(cpuid_edx(CPUID_PMU), 0x1fe0) & 63);

    alarm_handler = alarm;
    alloc_direct_apic_vector(&alarm_vector, alarm_interrupt);
}

bool arch_dna_claim(void)
{
    return !reserve_lapic_nmi();
}

void arch_dna_unclaim(void)
{
    release_lapic_nmi();
}

bool arch_dna_are_siblings(unsigned int a, unsigned int b)
{
    unsigned int shift = get_count_order(boot_cpu_data.x86_num_siblings);

    return a != b &&
           x86_cpu_to_apicid[a] >> shift == x86_cpu_to_apicid[b] >> shift;
}

/* Only a 64-bit PV guest tells Xen when it changes mode. */
bool arch_dna_in_kernel(const struct vcpu *v)
{
    return !is_pv_64bit_vcpu(v) || (v->arch.flags & TF_kernel_mode);
}

/* Stalls are counted in every ring, to match the count of cycles. */
static void select_references(void)
{
    llc_wrmsr(MSR_P6_EVNTSEL(PMC_REFERENCES), EVNTSEL_ENABLE |
              (this_cpu(counts_stalls)
               ? dna_stall_event | EVNTSEL_USR | EVNTSEL_OS
               : EVENT_REFERENCES | this_cpu(rings)));
}

static void select_misses(void)
{
    llc_wrmsr(MSR_P6_EVNTSEL(PMC_MISSES), dna_miss_event | this_cpu(rings) |
              this_cpu(alarm_bit) | EVNTSEL_ENABLE);
}

void arch_dna_count_xen(bool count)
{
    uint32_t on = EVNTSEL_USR | (count ? EVNTSEL_OS : 0);

    this_cpu(rings) = on;
    select_references();
    select_misses();
    if ( dna_dirty_event )
        llc_wrmsr(MSR_P6_EVNTSEL(PMC_DIRTIED),
                  dna_dirty_event | on | EVNTSEL_ENABLE);
}

/* Instructions are always counted, and cycles only while stalls are. */
static void enable_counters(void)
{
    bool cycles = this_cpu(counts_stalls);
    uint64_t ours = FIXED0_BITS | (cycles ? FIXED1_BITS : 0);

    llc_wrmsr(MSR_CORE_PERF_FIXED_CTR_CTRL,
              (this_cpu(saved_fixed_ctrl) & ~ours) |
              ((FIXED0_USR | FIXED1_ALL_RINGS) & ours));
    llc_wrmsr(MSR_CORE_PERF_GLOBAL_CTRL, this_cpu(saved_global_ctrl) |
              GLOBAL_BITS | (cycles ? GLOBAL_FIXED1 : 0));
}

void arch_dna_count_stalls(bool count)
{
    this_cpu(counts_stalls) = count;
    select_references();
    enable_counters();
    arch_dna_take_cycles();
}

void arch_dna_start_counters(void)
{
    /* Some firmware runs the other fixed counters for itself. */
    this_cpu(saved_fixed_ctrl) = llc_rdmsr(MSR_CORE_PERF_FIXED_CTR_CTRL);
    this_cpu(saved_global_ctrl) = llc_rdmsr(MSR_CORE_PERF_GLOBAL_CTRL);

    this_cpu(alarm_bit) = 0;
    dna_select_requests(true);
    arch_dna_count_xen(false);
    llc_wrmsr(MSR_CORE_PERF_GLOBAL_OVF_CTRL, GLOBAL_BITS);
    enable_counters();
    apic_write(APIC_LVTPC, alarm_vector);

    arch_dna_take_counts();
}

void arch_dna_stop_counters(void)
{
    unsigned int i;

    for ( i = 0; i < DNA_NR_PMCS; i++ )
        llc_wrmsr(MSR_P6_EVNTSEL(dna_pmcs[i]), 0);
    dna_select_requests(false);
    llc_wrmsr(MSR_CORE_PERF_FIXED_CTR_CTRL, this_cpu(saved_fixed_ctrl));
    llc_wrmsr(MSR_CORE_PERF_GLOBAL_OVF_CTRL, GLOBAL_BITS);
    llc_wrmsr(MSR_CORE_PERF_GLOBAL_CTRL, this_cpu(saved_global_ctrl));
    apic_write(APIC_LVTPC, PMU_APIC_VECTOR | APIC_LVT_MASKED);
}

static uint64_t read_delta(uint64_t *last, unsigned int counter, uint64_t mask)
{
    uint64_t before = *last;
    uint32_t low, high;

    rdpmc(counter, low, high);
    *last = (uint64_t)high << 32 | low;

    return (*last - before) & mask;
}

struct dna_counts arch_dna_take_counts(void)
{
    struct dna_counts *last = &this_cpu(last_counts);
    struct dna_counts counts = {
        read_delta(&last->instructions, RDPMC_INSTRUCTIONS, fixed_mask),
        read_delta(&last->references, PMC_REFERENCES, general_mask),
        read_delta(&last->misses, PMC_MISSES, general_mask),
        read_delta(&last->dirtied, PMC_DIRTIED, general_mask),
    };

    counts.misses += this_cpu(misses_before_alarm);
    this_cpu(misses_before_alarm) = 0;

    /* The references event leaves out some requests that count as misses. */
    if ( !this_cpu(counts_stalls) )
        counts.references = max(counts.references, counts.misses);

    return counts;
}

uint64_t arch_dna_take_cycles(void)
{
    return read_delta(&this_cpu(last_cycles), RDPMC_CYCLES, fixed_mask);
}

uint64_t arch_dna_cycles_to_ns(uint64_t cycles)
{
    return cycles * MILLISECS(1) / cpu_khz;
}

void arch_dna_set_alarm(uint32_t misses)
{
    uint64_t *last = &this_cpu(last_counts).misses;
    uint64_t left = -*last & general_mask;
    bool armed = this_cpu(alarm_bit) && left && left <= INT_MAX;

    ASSERT(misses <= INT_MAX);

    /*
     * Writing a counter is slow, so keep an alarm that is early by less than
     * half.  Only a core that is near its budget will get that far.
     */
    if ( misses ? armed && left <= misses && left > misses / 2 : !armed )
        return;

    if ( misses )
    {
        /* A counter must be disabled while it is written. */
        llc_wrmsr(MSR_P6_EVNTSEL(PMC_MISSES), 0);
        this_cpu(misses_before_alarm) += read_delta(last, PMC_MISSES,
                                                    general_mask);

        /* A write to this MSR takes 32 bits and sign-extends them. */
        *last = -(uint64_t)max(misses, MIN_PERIOD);
        llc_wrmsr(MSR_P6_PERFCTR(PMC_MISSES), (uint32_t)*last);
    }

    this_cpu(alarm_bit) = misses ? EVNTSEL_INT : 0;
    select_misses();
}

void cf_check arch_dna_dump(void)
{
    printk(" counters %#"PRIx64" fixed %#"PRIx64" select0 %#"PRIx64,
           llc_rdmsr(MSR_CORE_PERF_GLOBAL_CTRL),
           llc_rdmsr(MSR_CORE_PERF_FIXED_CTR_CTRL),
           llc_rdmsr(MSR_P6_EVNTSEL(0)));
    dna_dump_timing();
}
