/* SPDX-License-Identifier: GPL-2.0-only */
/* A guest that misuses whatever it can reach. */

#define __XEN_TOOLS__
#include <errno.h>
#include <stdint.h>
#include <xen/sysctl.h>

#undef __XEN_INTERFACE_VERSION__
#include "pv.h"

#define IN_XEN      0xffff82d040200000UL
#define UNMAPPED    (1UL << 40)
#define GP_FAULT    13
#define MSR_CDP     0xc81
#define MSR_ASSOC   0xc8f
#define MSR_MASK    0xc90

static long sched_op(long op, const void *arg)
{
    return hypercall(__HYPERVISOR_sched_op, op, (long)arg, 0, 0);
}

static long job_op(uint32_t op, uint32_t vcpu)
{
    struct xen_dna_job job = { .op = op, .vcpu = vcpu };

    return sched_op(SCHEDOP_dna_job, &job);
}

/* Returns a bit for each thing that was not refused as it should be. */
static int pry(const struct pv_vcpu *vcpu)
{
    static struct xen_sysctl op;
    uint32_t cmd;
    int allowed = 0;

    for ( cmd = XEN_DNA_OP_info; cmd <= XEN_DNA_OP_set_sampling; cmd++ )
    {
        op.cmd = XEN_SYSCTL_dna_op;
        op.interface_version = XEN_SYSCTL_INTERFACE_VERSION;
        op.u.dna_op.cmd = cmd;
        op.u.dna_op.size = PAGE_BYTES;
        op.u.dna_op.data.p = (uint8_t *)vcpu->memory;
        if ( hypercall(__HYPERVISOR_sysctl, (long)&op, 0, 0, 0) != -EPERM )
            allowed = 1;
    }

    return allowed |
           (sched_op(SCHEDOP_dna_job, (void *)IN_XEN) != -EFAULT) << 16 |
           (sched_op(SCHEDOP_dna_job, (void *)UNMAPPED) != -EFAULT) << 17 |
           (job_op(4, 0) != -EINVAL) << 18 |
           (job_op(XEN_DNA_JOB_end, 1) != -EINVAL) << 19 |
           /* It is periodic, and has no such siblings. */
           (job_op(XEN_DNA_JOB_trigger, vcpu->id) != -ENOENT) << 20 |
           (job_op(XEN_DNA_JOB_trigger, 2) != -ENOENT) << 21 |
           (job_op(XEN_DNA_JOB_trigger, ~0U) != -ENOENT) << 22;
}

/* Sleep until the next multiple of @us, and then trigger a job of vCPU 0. */
static void await_event(const struct pv_vcpu *vcpu, unsigned long us)
{
    sleep_ns(vcpu, us * 1000 - now(vcpu) % (us * 1000));
    job_op(XEN_DNA_JOB_trigger, 0);
}

/* Run any job that has been triggered.  Returns whether there was one. */
static int serve_event(const struct pv_vcpu *vcpu, unsigned long passes)
{
    struct xen_dna_job job = { .op = XEN_DNA_JOB_begin };

    while ( !sched_op(SCHEDOP_dna_job, &job) &&
            job.state == XEN_DNA_STATE_wait )
        sleep_ns(vcpu, job.wait);
    if ( job.state != XEN_DNA_STATE_run )
        return 0;

    walk(vcpu, 16, passes, 0);
    job_op(XEN_DNA_JOB_end, 0);

    return 1;
}

/* A register access that faults comes to this, which skips it and says so. */
void on_fault(void);
asm ( "on_fault: pop %rcx; pop %r11; add $8, %rsp\n"
      "addq $2, (%rsp); mov $1, %esi\n"
      "push $0; push %rcx; push %r11; push %rax\n"
      "mov $23, %eax; syscall\n" );

/* Returns whether it faulted. */
static int msr(int write, uint32_t number, uint64_t *value)
{
    uint32_t low = *value, high = *value >> 32;
    int faulted = 0;

    if ( write )
        asm volatile ( "wrmsr" : "+S" (faulted) : "c" (number), "a" (low),
                       "d" (high) );
    else
        asm volatile ( "rdmsr" : "+S" (faulted), "+a" (low), "+d" (high)
                       : "c" (number) );
    *value = (uint64_t)high << 32 | low;

    return faulted;
}

static int put(uint32_t number, uint64_t value)
{
    return msr(1, number, &value);
}

static long vcat(uint32_t what, uint32_t partitions, uint32_t pad)
{
    struct xen_vcat_op op = { what, partitions, .pad = pad };

    return sched_op(SCHEDOP_vcat, &op);
}

/* With @width partitions.  Returns a bit for each thing that was allowed. */
static int pry_at_cat(unsigned long width)
{
    const uint64_t refused[][2] = {
        { MSR_MASK, 0 }, { MSR_MASK, 5 }, { MSR_MASK, 3UL << (width - 1) },
        { MSR_MASK, 3UL << 32 }, { MSR_MASK, ~0UL }, { MSR_MASK + 16, 3 },
        { MSR_ASSOC, 16UL << 32 }, { MSR_ASSOC, ~0UL << 32 }, { MSR_ASSOC, 1 },
        { MSR_CDP, 1 },
    };
    uint64_t mask = 0;
    unsigned int i;
    int allowed = 0;

    for ( i = 0; i < sizeof(refused) / sizeof(*refused); i++ )
        allowed |= !put(refused[i][0], refused[i][1]) << i;

    return allowed | !msr(0, MSR_MASK + 16, &mask) << 16 |
           (msr(0, MSR_MASK, &mask) || mask != (1UL << width) - 1) << 17 |
           (sched_op(SCHEDOP_vcat, (void *)IN_XEN) != -EFAULT) << 18 |
           (vcat(4, 0, 0) != -EINVAL) << 19 |
           (vcat(XEN_VCAT_info, 0, 1) != -EINVAL) << 20 |
           (vcat(XEN_VCAT_resize, 1, 0) != -EINVAL) << 21 |
           (vcat(XEN_VCAT_resize, width + 1, 0) != -EINVAL) << 22 |
           (vcat(XEN_VCAT_resize, ~0U, 0) != -EINVAL) << 23;
}

/* Every call and register of vCAT, with values of which many are legal. */
static void churn(const struct pv_vcpu *vcpu, unsigned long turns)
{
    uint64_t any = __builtin_ia32_rdtsc();

    while ( turns-- )
    {
        any = any * 6364136223846793005UL + 1;
        put(MSR_MASK + (any >> 62), ((1UL << (any >> 59 & 7)) - 1) <<
                                    (any >> 57 & 3));
        put(MSR_ASSOC, (any >> 55 & 3) << 32);
        vcat(XEN_VCAT_resize, any >> 52 & 7, 0);
        vcat(XEN_VCAT_flush, 0, 0);
        if ( !(any >> 49 & 7) )
            sleep_ns(vcpu, 10000);
    }
}

static long bwlock(uint32_t what, uint32_t vcpu)
{
    struct xen_bwlock op = { what, vcpu };

    return sched_op(SCHEDOP_bwlock, &op);
}

/* Returns a bit for each thing that was allowed. */
static int pry_at_lock(void)
{
    return (sched_op(SCHEDOP_bwlock, (void *)IN_XEN) != -EFAULT) |
           (bwlock(3, 0) != -EINVAL) << 1 |
           (bwlock(XEN_BWLOCK_unlock, 1000) != -ENOENT) << 2 |
           (bwlock(XEN_BWLOCK_unlock, ~0U) != -ENOENT) << 3;
}

static void compute(unsigned long turns)
{
    while ( turns-- )
        asm volatile ( "" );
}

/* Compute, and then stream under the lock. */
static void frame(const struct pv_vcpu *vcpu)
{
    compute(4000000);
    bwlock(XEN_BWLOCK_lock, 0);
    walk(vcpu, vcpu->bytes / 1024, 1, 1);
    bwlock(XEN_BWLOCK_unlock, vcpu->id);
}

/* Miss, and compute for about as long. */
static void mix(const struct pv_vcpu *vcpu)
{
    size_t at;

    for ( at = 0; at < vcpu->bytes; at += LINE_BYTES )
    {
        vcpu->memory[at] = 1;
        compute(30);
    }
}

/* Have Xen do the missing. */
static int copy(const struct pv_vcpu *vcpu, unsigned long pages)
{
    size_t at = 0;
    long rc = 0;

    for ( ; pages-- && !rc; at = (at + PAGE_BYTES) % vcpu->bytes )
    {
        struct mmuext_op op = {
            .cmd = MMUEXT_COPY_PAGE,
            .arg1.mfn = frame_of(vcpu->memory),
            .arg2.src_mfn = frame_of(vcpu->memory + (at ?: PAGE_BYTES)),
        };

        rc = hypercall(__HYPERVISOR_mmuext_op, (long)&op, 1, 0, DOMID_SELF);
    }

    return rc;
}

enum touch { SCAN, UPDATE, PREFETCH };

/* The hardware's prefetcher follows these.  An update's miss is a load's. */
static void in_order(const struct pv_vcpu *vcpu, unsigned long kib,
                     unsigned long passes, enum touch how)
{
    volatile uint8_t *at;

    while ( passes-- )
        for ( at = vcpu->memory; at < vcpu->memory + kib * 1024;
              at += LINE_BYTES )
            if ( how == PREFETCH )
                __builtin_prefetch((const void *)at);
            else if ( how == UPDATE )
                *at = *at + 1;
            else
                (void)*at;
}

int run(const struct pv_vcpu *vcpu, const char *program)
{
    struct sched_shutdown reboot = { SHUTDOWN_reboot };
    struct trap_info traps[2] = {
        { GP_FAULT, 0, FLAT_KERNEL_CS, (unsigned long)on_fault },
    };
    unsigned long n[2];

    hypercall(__HYPERVISOR_set_trap_table, (long)traps, 0, 0, 0);

    if ( matches(program, "pry", n) )
        return pry(vcpu);
    if ( matches(program, "copy", n) )
        return copy(vcpu, n[0]);
    if ( matches(program, "write", n) )
        return walk(vcpu, n[0], n[1], 1);
    if ( matches(program, "read", n) )
        return walk(vcpu, n[0], n[1], 0);
    if ( matches(program, "prycat", n) )
        return pry_at_cat(n[0]);
    if ( matches(program, "mask", n) )
        return put(MSR_MASK + n[0], n[1]) || put(MSR_ASSOC, n[0] << 32);
    if ( matches(program, "resize", n) )
        return -vcat(XEN_VCAT_resize, n[0], 0);
    if ( matches(program, "flush", n) )
        return -vcat(XEN_VCAT_flush, 0, 0);
    if ( matches(program, "prylock", n) )
        return pry_at_lock();
    if ( matches(program, "stream", n) )
        return stream(vcpu, n[0], n[1]);
    if ( matches(program, "lock", n) )
        return -bwlock(XEN_BWLOCK_lock, 0);

    if ( matches(program, "churn", n) )
        churn(vcpu, n[0]);
    else if ( matches(program, "frames", n) )
        while ( n[0]-- )
            frame(vcpu);
    else if ( matches(program, "mix", n) )
        while ( n[0]-- )
            mix(vcpu);
    else if ( matches(program, "scan", n) )
        in_order(vcpu, n[0], n[1], SCAN);
    else if ( matches(program, "update", n) )
        in_order(vcpu, n[0], n[1], UPDATE);
    else if ( matches(program, "prefetch", n) )
        in_order(vcpu, n[0], n[1], PREFETCH);
    else if ( matches(program, "hoard", n) )
        for ( bwlock(XEN_BWLOCK_lock, 0); n[0]--; )
            compute(1000);
    else if ( matches(program, "flicker", n) )
        while ( n[0]-- )
        {
            bwlock(XEN_BWLOCK_lock, 0);
            bwlock(XEN_BWLOCK_unlock, vcpu->id);
        }
    else if ( matches(program, "forge", n) )
        while ( n[0]-- )
        {
            job_op(XEN_DNA_JOB_end, 0);
            job_op(XEN_DNA_JOB_begin, 0);
            job_op(XEN_DNA_JOB_begin, 0);
        }
    else if ( matches(program, "trigger", n) )
        while ( n[0]-- )
            job_op(XEN_DNA_JOB_trigger, n[0] % 3);
    /* The next three are for the command line, and serve their own jobs. */
    else if ( matches(program, "events", n) )
    {
        await_event(vcpu, n[0]);
        serve_event(vcpu, n[1]);
    }
    else if ( matches(program, "relay", n) )
    {
        if ( vcpu->id )
            await_event(vcpu, n[0]);
        else if ( !serve_event(vcpu, n[1]) )
            sleep_ns(vcpu, 200000);
    }
    else if ( matches(program, "flood", n) )
    {
        /* Until the release it sleeps, which spares the emulator. */
        if ( job_op(XEN_DNA_JOB_trigger, 0) )
            sleep_ns(vcpu, 1000000);
        else if ( !vcpu->id )
            serve_event(vcpu, n[0]);
    }
    else if ( matches(program, "flap", n) )
        while ( n[0]-- )
        {
            sleep_ns(vcpu, (n[1] ?: 10) * 1000);
            compute(n[1] * 100);
        }
    else if ( matches(program, "spin", n) )
        compute(~0UL);
    else if ( matches(program, "escape", n) )
    {
        job_op(XEN_DNA_JOB_end, 0);
        compute(~0UL);
    }
    else if ( matches(program, "unplug", n) )
    {
        hypercall(__HYPERVISOR_vcpu_op, VCPUOP_down, vcpu->id + 1, 0, 0);
        walk(vcpu, 1024, 1, 1);
        hypercall(__HYPERVISOR_vcpu_op, VCPUOP_up, vcpu->id + 1, 0, 0);
    }
    else if ( matches(program, "reboot", n) )
        sched_op(SCHEDOP_shutdown, &reboot);
    else if ( matches(program, "crash", n) )
        __builtin_trap();
    else
        return 127;

    return 0;
}
