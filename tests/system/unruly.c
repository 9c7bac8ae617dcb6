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

static long sched_op(long op, const void *arg)
{
    return hypercall(__HYPERVISOR_sched_op, op, (long)arg, 0, 0);
}

static long job_op(uint32_t op, uint32_t pad)
{
    struct xen_dna_job job = { .op = op, .pad = pad };

    return sched_op(SCHEDOP_dna_job, &job);
}

/* Returns a bit for each thing that was not refused as it should be. */
static int pry(const struct self *self)
{
    static struct xen_sysctl op;
    uint32_t cmd;
    int allowed = 0;

    for ( cmd = XEN_DNA_OP_info; cmd <= XEN_DNA_OP_read_decisions; cmd++ )
    {
        op.cmd = XEN_SYSCTL_dna_op;
        op.interface_version = XEN_SYSCTL_INTERFACE_VERSION;
        op.u.dna_op.cmd = cmd;
        op.u.dna_op.size = PAGE_BYTES;
        op.u.dna_op.data.p = (uint8_t *)self->memory;
        if ( hypercall(__HYPERVISOR_sysctl, (long)&op, 0, 0, 0) != -EPERM )
            allowed |= 1 << cmd;
    }

    return allowed |
           (sched_op(SCHEDOP_dna_job, (void *)IN_XEN) != -EFAULT) << 16 |
           (sched_op(SCHEDOP_dna_job, (void *)UNMAPPED) != -EFAULT) << 17 |
           (job_op(3, 0) != -EINVAL) << 18 |
           (job_op(XEN_DNA_JOB_end, 1) != -EINVAL) << 19;
}

/* Have Xen do the missing. */
static int copy(const struct self *self, unsigned long pages)
{
    size_t at = 0;
    long rc = 0;

    for ( ; pages-- && !rc; at = (at + PAGE_BYTES) % self->bytes )
    {
        struct mmuext_op op = {
            .cmd = MMUEXT_COPY_PAGE,
            .arg1.mfn = frame_of(self->memory),
            .arg2.src_mfn = frame_of(self->memory + (at ?: PAGE_BYTES)),
        };

        rc = hypercall(__HYPERVISOR_mmuext_op, (long)&op, 1, 0, DOMID_SELF);
    }

    return rc;
}

int run(const struct self *self, const char *program)
{
    struct sched_shutdown reboot = { SHUTDOWN_reboot };
    unsigned long n[2];

    if ( matches(program, "pry", n) )
        return pry(self);
    if ( matches(program, "copy", n) )
        return copy(self, n[0]);
    if ( matches(program, "write", n) )
        return walk(self, n[0], n[1], 1);

    if ( matches(program, "forge", n) )
        while ( n[0]-- )
        {
            job_op(XEN_DNA_JOB_end, 0);
            job_op(XEN_DNA_JOB_begin, 0);
            job_op(XEN_DNA_JOB_begin, 0);
        }
    else if ( matches(program, "flap", n) )
        while ( n[0]-- )
            sleep_ns(self, 10000);
    else if ( matches(program, "unplug", n) )
    {
        hypercall(__HYPERVISOR_vcpu_op, VCPUOP_down, self->id + 1, 0, 0);
        walk(self, 1024, 1, 1);
        hypercall(__HYPERVISOR_vcpu_op, VCPUOP_up, self->id + 1, 0, 0);
    }
    else if ( matches(program, "reboot", n) )
        sched_op(SCHEDOP_shutdown, &reboot);
    else if ( matches(program, "crash", n) )
        __builtin_trap();
    else
        return 127;

    return 0;
}
