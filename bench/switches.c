/* SPDX-License-Identifier: GPL-2.0-only */
/* A guest that times context switches and CAT's registers.  Status is ns. */

#include "pv.h"

#define TURNS       15000000UL      /* of two instructions, so 30 ms */
#define GAP_NS      50000
#define MSR_ASSOC   0xc8f
#define MSR_MASK    0xc90

static void put(uint32_t number, uint64_t value)
{
    asm volatile ( "wrmsr" :: "c" (number), "a" (value),
                   "d" (value >> 32) );
}

int run(const struct pv_vcpu *vcpu, const char *program)
{
    uint64_t start = __builtin_ia32_rdtsc();
    unsigned long n[2], turns = TURNS;

    if ( matches(program, "compute", n) )
    {
        asm volatile ( "1: dec %0; jnz 1b" : "+r" (turns) );
        start += 2 * TURNS;
    }
    else if ( matches(program, "wake", n) )
        while ( n[0]-- )
            sleep_ns(vcpu, GAP_NS);
    else if ( matches(program, "class", n) )
    {
        put(MSR_MASK + 1, 3);
        while ( n[0]-- )
            put(MSR_ASSOC, (n[0] & 1) << 32);
    }
    else if ( matches(program, "mask", n) )
        while ( n[0]-- )
            put(MSR_MASK, n[0] & 1 ? 3 : 15);

    return __builtin_ia32_rdtsc() - start;
}
