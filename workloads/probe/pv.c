/* SPDX-License-Identifier: GPL-2.0-only */
/* The start-up code, job loop and memory access patterns behind pv.h. */

#include "pv.h"

#define ENTRIES         512
#define PTE_READ        0x5UL       /* present and user */
#define PTE_WRITE       0x7UL
#define FIRST_FREE_PAGE 2048        /* past all that the domain builder uses */
#define MEMORY_TABLES   256         /* these map the first GiB's upper half */
#define MEMORY          ((uint8_t *)(512UL << 20))
#define STACK_BYTES     8192
#define IDLE_NS         20000000
#define SCATTER         1000003UL   /* a prime stride visits every line */

#define PAGE_ALIGNED __attribute__((aligned(PAGE_BYTES)))
#define QUOTE(x) #x
#define STRING(x) QUOTE(x)

static uint64_t tables[MEMORY_TABLES][ENTRIES] PAGE_ALIGNED;
static volatile union {
    struct shared_info info;
    char page[PAGE_BYTES];
} shared PAGE_ALIGNED;
char stacks[XEN_LEGACY_MAX_VCPUS][STACK_BYTES] PAGE_ALIGNED;

static const char *command_line;
static const unsigned long *frames;
static unsigned long nr_pages;
static unsigned int nr_vcpus;

/* Xen's ELF notes LOADER (8), XEN_VERSION (5) and VIRT_BASE (3), and _start. */
asm ( ".pushsection .note.Xen, \"a\", @note\n"
      ".long 4, 8, 8; .asciz \"Xen\"; .asciz \"generic\"\n"
      ".long 4, 8, 5; .asciz \"Xen\"; .asciz \"xen-3.0\"\n"
      ".long 4, 8, 3; .asciz \"Xen\"; .quad 0\n"
      ".popsection\n"
      ".globl _start\n"
      "_start: mov $stacks + " STRING(STACK_BYTES) ", %rsp\n"
      "mov %rsi, %rdi; call boot\n" );

long hypercall(long number, long a, long b, long c, long d)
{
    register long r10 asm ("r10") = d;

    asm volatile ( "syscall"
                   : "+a" (number), "+D" (a), "+S" (b), "+d" (c), "+r" (r10)
                   :: "rcx", "r11", "memory" );

    return number;
}

uint64_t now(const struct pv_vcpu *vcpu)
{
    const volatile struct vcpu_time_info *time =
        &shared.info.vcpu_info[vcpu->id].time;
    uint64_t ticks, ns;
    uint32_t version;

    do {
        version = time->version;
        ticks = __builtin_ia32_rdtsc() - time->tsc_timestamp;
        ticks = time->tsc_shift < 0 ? ticks >> -time->tsc_shift
                                    : ticks << time->tsc_shift;
        ns = time->system_time +
             ((unsigned __int128)ticks * time->tsc_to_system_mul >> 32);
    } while ( (version & 1) || version != time->version );

    return ns;
}

void sleep_ns(const struct pv_vcpu *vcpu, uint64_t ns)
{
    struct sched_poll poll = { .timeout = now(vcpu) + ns };

    hypercall(__HYPERVISOR_sched_op, SCHEDOP_poll, (long)&poll, 0, 0);
}

unsigned long frame_of(const volatile uint8_t *memory)
{
    return frames[memory < MEMORY
                  ? (unsigned long)memory / PAGE_BYTES
                  : FIRST_FREE_PAGE + (memory - MEMORY) / PAGE_BYTES];
}

static void map(const volatile void *page, uint64_t entry)
{
    hypercall(__HYPERVISOR_update_va_mapping, (long)page, entry, UVMF_INVLPG, 0);
}

/*
 * Map the guest's free pages at MEMORY.  The domain builder puts the first page
 * tables of levels 4, 3 and 2 in consecutive pages, so the level 2 table is two
 * pages after @top_table.
 */
static void map_memory(const uint8_t *top_table)
{
    uint64_t level2 = frame_of(top_table + 2 * PAGE_BYTES) * PAGE_BYTES;
    unsigned long i;

    for ( i = 0; i < nr_pages; i++ )
        tables[i / ENTRIES][i % ENTRIES] =
            frames[FIRST_FREE_PAGE + i] * PAGE_BYTES | PTE_WRITE;

    for ( i = 0; i * ENTRIES < nr_pages; i++ )
    {
        uint64_t table = frame_of((uint8_t *)tables[i]) * PAGE_BYTES;
        struct mmu_update update = {
            level2 + (ENTRIES - MEMORY_TABLES + i) * sizeof(uint64_t),
            table | PTE_WRITE,
        };

        map(tables[i], table | PTE_READ);
        hypercall(__HYPERVISOR_mmu_update, (long)&update, 1, 0, DOMID_SELF);
    }
}

static long job_op(struct xen_dna_job *job)
{
    return hypercall(__HYPERVISOR_sched_op, SCHEDOP_dna_job, (long)job, 0, 0);
}

static void __attribute__((noreturn)) serve(unsigned int id)
{
    size_t bytes = nr_pages / nr_vcpus * PAGE_BYTES;
    const struct pv_vcpu vcpu = { id, MEMORY + id * bytes, bytes };

    hypercall(__HYPERVISOR_vcpu_op, VCPUOP_stop_periodic_timer, id, 0, 0);

    while ( command_line[0] )
        run(&vcpu, command_line);

    for ( ; ; )
    {
        struct xen_dna_job job = { .op = XEN_DNA_JOB_begin };
        long rc = job_op(&job);

        /* This guest has no events, so a sporadic task always wants a job. */
        if ( !rc && job.state == XEN_DNA_STATE_event )
        {
            job.op = XEN_DNA_JOB_trigger;
            job.vcpu = id;
            job_op(&job);
            continue;
        }

        if ( rc || job.state != XEN_DNA_STATE_run )
        {
            sleep_ns(&vcpu, job.wait && job.wait < IDLE_NS ? job.wait
                                                           : IDLE_NS);
            continue;
        }

        job.status = run(&vcpu, job.program);
        job.op = XEN_DNA_JOB_end;
        job_op(&job);
    }
}

static void start_vcpu(unsigned int id, const uint8_t *top_table)
{
    static struct vcpu_guest_context context;

    context.flags = VGCF_in_kernel;
    context.user_regs.cs = FLAT_KERNEL_CS;
    context.user_regs.ss = context.kernel_ss = FLAT_KERNEL_SS;
    context.user_regs.rip = (unsigned long)serve;
    context.user_regs.rdi = id;
    context.user_regs.rsp = (unsigned long)stacks[id] + STACK_BYTES - 8;
    context.ctrlreg[3] = xen_pfn_to_cr3(frame_of(top_table));

    hypercall(__HYPERVISOR_vcpu_op, VCPUOP_initialise, id, (long)&context, 0);
    hypercall(__HYPERVISOR_vcpu_op, VCPUOP_up, id, 0, 0);
}

void boot(const struct start_info *start)
{
    const uint8_t *top_table = (uint8_t *)start->pt_base;
    unsigned int id;

    command_line = (const char *)start->cmd_line;
    frames = (unsigned long *)start->mfn_list;
    if ( start->nr_pages > FIRST_FREE_PAGE )
        nr_pages = start->nr_pages - FIRST_FREE_PAGE;
    if ( nr_pages > MEMORY_TABLES * ENTRIES )
        nr_pages = MEMORY_TABLES * ENTRIES;

    map(&shared, start->shared_info | PTE_WRITE);
    map_memory(top_table);

    while ( nr_vcpus < XEN_LEGACY_MAX_VCPUS &&
            hypercall(__HYPERVISOR_vcpu_op, VCPUOP_is_up, nr_vcpus, 0, 0) >= 0 )
        nr_vcpus++;
    for ( id = 1; id < nr_vcpus; id++ )
        start_vcpu(id, top_table);

    serve(0);
}

int matches(const char *program, const char *name, unsigned long numbers[2])
{
    unsigned int i;

    while ( *name )
        if ( *program++ != *name++ )
            return 0;

    numbers[0] = numbers[1] = 0;
    for ( i = 0; i < 2 && *program == '-'; i++ )
        for ( program++; *program >= '0' && *program <= '9'; program++ )
            numbers[i] = numbers[i] * 10 + *program - '0';

    return !*program;
}

int walk(const struct pv_vcpu *vcpu, unsigned long kib, unsigned long passes,
         int write)
{
    unsigned long lines = kib * 1024 / LINE_BYTES, left, step, at = 0;

    if ( !kib || kib > vcpu->bytes / 1024 )
        return 1;

    for ( step = SCATTER % lines, left = lines * passes; left--; )
    {
        if ( write )
            vcpu->memory[at * LINE_BYTES] = left;
        else
            (void)vcpu->memory[at * LINE_BYTES];
        at += step;
        at -= at < lines ? 0 : lines;
    }

    return 0;
}

int stream(const struct pv_vcpu *vcpu, unsigned long kib, unsigned long passes)
{
    uint64_t *start = (uint64_t *)vcpu->memory, *end = start + kib * 128, *at;

    if ( !kib || kib > vcpu->bytes / 1024 )
        return 1;

    while ( passes-- )
#pragma GCC unroll 8
        for ( at = start; at < end; at++ )
            asm volatile ( "movnti %1, %0" : "=m" (*at) : "r" (passes) );
    asm volatile ( "sfence" );

    return 0;
}
