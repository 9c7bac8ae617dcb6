/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The guest that the self-test runs.  A job's program is named read-KIB-PASSES,
 * write-KIB-PASSES or stream-KIB-PASSES, and makes that many passes of loads,
 * stores or non-temporal stores over that much memory.
 */

#include "pv.h"

int run(const struct pv_vcpu *vcpu, const char *program)
{
    unsigned long n[2];

    if ( matches(program, "read", n) )
        return walk(vcpu, n[0], n[1], 0);
    if ( matches(program, "write", n) )
        return walk(vcpu, n[0], n[1], 1);

    if ( matches(program, "stream", n) )
        return stream(vcpu, n[0], n[1]);

    return 127;
}
