/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Intel CAT and architectural performance counters, for DNA.
 *
 * Counters count rings 1 to 3, which for a PV guest is its kernel and its
 * programs.  General counter 3 is left alone: TSX microcode may own it.
 */

#include <xen/ctype.h>
#include <xen/init.h>
#include <xen/irq.h>
#include <xen/percpu.h>
#include <xen/sched.h>

#include <asm/apic.h>
#include <asm/dna.h>
#include <asm/flushtlb.h>
#include <asm/msr.h>
#include <asm/psr.h>
#include <asm/vpmu.h>

#include <irq_vectors.h>

#define PMC_ALARM           0
#define PMC_REFERENCES      1
#define PMC_MISSES          2
#define NR_PMCS             3
#define RDPMC_INSTRUCTIONS  (1U << 30)

#define EVENT_REFERENCES    0x4f2e
#define EVENT_MISSES        0x412e
#define EVNTSEL_USR         (1U << 16)
#define EVNTSEL_INT         (1U << 20)
#define EVNTSEL_ENABLE      (1U << 22)
#define FIXED0_USR          (1U << 1)
#define GLOBAL_BITS         ((1ULL << 32) | ((1U << NR_PMCS) - 1))

/* Some parts interrupt without end if a counter is preloaded with less. */
#define LEAST_PERIOD        32U

/* CPUID 0xa: a set bit in EBX means that the event is missing. */
#define CPUID_PMU           0xa
#define NEEDED_EVENTS       ((1U << 1) | (1U << 3) | (1U << 4))
#define NR_KNOWN_EVENTS     5

static uint64_t __read_mostly general_mask, __read_mostly fixed_mask;
static uint8_t __read_mostly alarm_vector;
static void (*__read_mostly alarm_handler)(void);

static DEFINE_PER_CPU(struct dna_counts, last_counts);
static DEFINE_PER_CPU(uint64_t, saved_global_ctrl);

static void cf_check alarm_interrupt(struct cpu_user_regs *regs)
{
    ack_APIC_irq();

    /* An interrupt can outlive the counters that raised it. */
    if ( (uint8_t)apic_read(APIC_LVTPC) != alarm_vector )
        return;

    wrmsrl(MSR_CORE_PERF_GLOBAL_OVF_CTRL, 1U << PMC_ALARM);
    alarm_handler();

    /* Delivery masked the entry.  Unmasking it any earlier invites repeats. */
    apic_write(APIC_LVTPC, alarm_vector);
}

static const char *__init probe_cat(struct dna_platform *platform)
{
    unsigned int eax, ebx, ecx, edx, i;
    uint64_t val;

    if ( boot_cpu_data.cpuid_level < PSR_CPUID_LEVEL_CAT || !cpu_has_pqe ||
         !(cpuid_count_ebx(PSR_CPUID_LEVEL_CAT, 0) & PSR_RESOURCE_TYPE_L3) )
        return "this CPU has no L3 Cache Allocation Technology (CAT)";

    cpuid_count(PSR_CPUID_LEVEL_CAT, 1, &eax, &ebx, &ecx, &edx);
    platform->ways = (eax & 0x1f) + 1;
    platform->shared_ways = ebx;
    platform->classes = (edx & 0xffff) + 1;

    if ( rdmsr_safe(MSR_IA32_PSR_L3_MASK(0), val) ||
         rdmsr_safe(MSR_IA32_PSR_ASSOC, val) )
        return "CPUID offers CAT, but its registers fault";
    if ( platform->ways < 4 )
        return "CAT has fewer than 4 ways on this CPU";
    if ( (ecx & PSR_CAT_CDP_CAPABILITY) &&
         !rdmsr_safe(MSR_IA32_PSR_L3_QOS_CFG, val) &&
         (val & (1U << PSR_L3_QOS_CDP_ENABLE_BIT)) )
        return "code and data prioritisation (CDP) is on: turn it off";

    for ( i = 0; i < 8; i++ )
    {
        cpuid_count(4, i, &eax, &ebx, &ecx, &edx);
        if ( (eax & 0x1f) && MASK_EXTR(eax, 0xe0) == 3 )
            platform->way_kib = (ecx + 1UL) * ((ebx >> 22) + 1) *
                                (MASK_EXTR(ebx, 0x3ff000) + 1) *
                                ((ebx & 0xfff) + 1) / platform->ways / 1024;
    }

    return NULL;
}

static const char *__init probe_pmu(void)
{
    unsigned int eax = 0, ebx = 0, ecx, edx = 0;
    uint64_t val;

    if ( boot_cpu_data.cpuid_level >= CPUID_PMU )
        cpuid(CPUID_PMU, &eax, &ebx, &ecx, &edx);

    if ( (eax & 0xff) < 2 || rdmsr_safe(MSR_IA32_MISC_ENABLE, val) ||
         !(val & MSR_IA32_MISC_ENABLE_PERF_AVAIL) ||
         rdmsr_safe(MSR_CORE_PERF_GLOBAL_CTRL, val) )
        return "this CPU has no usable performance counters (PMU)";
    if ( MASK_EXTR(eax, 0xff00) < NR_PMCS || !(edx & 0x1f) )
        return "the PMU has fewer than 3 general counters and 1 fixed";
    if ( (eax >> 24) < NR_KNOWN_EVENTS || (ebx & NEEDED_EVENTS) )
        return "the PMU cannot count instructions and cache misses";

    general_mask = ~0ULL >> (-MASK_EXTR(eax, 0xff0000) & 63);
    fixed_mask = ~0ULL >> (-MASK_EXTR(edx, 0x1fe0) & 63);

    return NULL;
}

static const char *__init other_owner(void)
{
    if ( psr_in_use() )
        return "psr= owns the CAT registers: remove it from Xen's command line";
    if ( nmi_watchdog != NMI_NONE )
        return "the NMI watchdog owns the PMU: remove watchdog and "
               "watchdog_timeout from Xen's command line";
    if ( vpmu_mode != XENPMU_MODE_OFF )
        return "vPMU owns the PMU: remove vpmu= from Xen's command line";

    return NULL;
}

void __init arch_dna_probe(struct dna_platform *platform, void (*alarm)(void))
{
    const char *brand = boot_cpu_data.x86_model_id;
    unsigned int i;

    for ( i = 0; brand[i] && i < sizeof(platform->cpu) - 1; i++ )
        platform->cpu[i] = isprint(brand[i]) && isascii(brand[i])
                           ? brand[i] : '?';

    if ( boot_cpu_data.x86_vendor != X86_VENDOR_INTEL )
        platform->unavailable = "only Intel CPUs are supported";
    else
        platform->unavailable = probe_cat(platform) ?: probe_pmu() ?:
                                other_owner();

    if ( platform->unavailable )
        return;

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

unsigned int arch_dna_cache_id(unsigned int cpu)
{
    return cpu_to_socket(cpu);
}

void arch_dna_flush_caches(void)
{
    flush_all(FLUSH_CACHE);
}

void arch_dna_start_counters(void)
{
    rdmsrl(MSR_CORE_PERF_GLOBAL_CTRL, this_cpu(saved_global_ctrl));

    wrmsrl(MSR_P6_EVNTSEL(PMC_ALARM), 0);
    wrmsrl(MSR_P6_EVNTSEL(PMC_REFERENCES),
           EVENT_REFERENCES | EVNTSEL_USR | EVNTSEL_ENABLE);
    wrmsrl(MSR_P6_EVNTSEL(PMC_MISSES),
           EVENT_MISSES | EVNTSEL_USR | EVNTSEL_ENABLE);
    wrmsrl(MSR_CORE_PERF_FIXED_CTR_CTRL, FIXED0_USR);
    wrmsrl(MSR_CORE_PERF_GLOBAL_OVF_CTRL, GLOBAL_BITS);
    wrmsrl(MSR_CORE_PERF_GLOBAL_CTRL,
           this_cpu(saved_global_ctrl) | GLOBAL_BITS);
    apic_write(APIC_LVTPC, alarm_vector);

    arch_dna_take_counts();
}

void arch_dna_stop_counters(void)
{
    unsigned int i;

    for ( i = 0; i < NR_PMCS; i++ )
        wrmsrl(MSR_P6_EVNTSEL(i), 0);
    wrmsrl(MSR_CORE_PERF_FIXED_CTR_CTRL, 0);
    wrmsrl(MSR_CORE_PERF_GLOBAL_OVF_CTRL, GLOBAL_BITS);
    wrmsrl(MSR_CORE_PERF_GLOBAL_CTRL, this_cpu(saved_global_ctrl));
    apic_write(APIC_LVTPC, PMU_APIC_VECTOR | APIC_LVT_MASKED);
}

static uint64_t advance(uint64_t *last, unsigned int counter, uint64_t mask)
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

    return (struct dna_counts){
        advance(&last->instructions, RDPMC_INSTRUCTIONS, fixed_mask),
        advance(&last->references, PMC_REFERENCES, general_mask),
        advance(&last->misses, PMC_MISSES, general_mask),
    };
}

void arch_dna_set_alarm(uint32_t misses)
{
    ASSERT(misses <= INT_MAX);

    /* A counter must be disabled while it is written. */
    wrmsrl(MSR_P6_EVNTSEL(PMC_ALARM), 0);
    if ( !misses )
        return;

    /* This address takes 32 bits and extends their sign. */
    wrmsrl(MSR_P6_PERFCTR(PMC_ALARM), -max(misses, LEAST_PERIOD));
    wrmsrl(MSR_P6_EVNTSEL(PMC_ALARM),
           EVENT_MISSES | EVNTSEL_USR | EVNTSEL_INT | EVNTSEL_ENABLE);
}

void arch_dna_set_class(unsigned int class)
{
    wrmsrl(MSR_IA32_PSR_ASSOC, (uint64_t)class << 32);
}

void arch_dna_set_mask(unsigned int class, uint32_t mask)
{
    wrmsrl(MSR_IA32_PSR_L3_MASK(class), mask);
}
