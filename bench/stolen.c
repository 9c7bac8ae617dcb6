/* SPDX-License-Identifier: GPL-2.0-only */
/* A guest that times a loop of known length, to see what Xen takes from it. */

#include "pv.h"

#define TURNS       15000000UL      /* of two instructions, so 30 ms */
#define DELAY_NS    150000000       /* for DNA to be turned off in */

static uint64_t stolen[XEN_LEGACY_MAX_VCPUS];

/* "time" measures, and "report" gives the nanoseconds lost as its status. */
int run(const struct pv_vcpu *vcpu, const char *program)
{
    unsigned long n[2], turns = TURNS;
    uint64_t start;

    if ( matches(program, "report", n) )
        return stolen[vcpu->id];

    sleep_ns(vcpu, DELAY_NS);
    start = __builtin_ia32_rdtsc();
    asm volatile ( "1: dec %0; jnz 1b" : "+r" (turns) );
    stolen[vcpu->id] = __builtin_ia32_rdtsc() - start - 2 * TURNS;

    return 0;
}
