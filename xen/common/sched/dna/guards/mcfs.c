/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * mCFS: a QoS vCPU's virtual runtime leaves out the stalls that others cause.
 *
 * Time scaled by the core's frequency is cycles over the nominal frequency, so
 * everything is reckoned in cycles and no governor need be asked.
 */

#include "private.h"

#define PERMILLE 1000

enum { PER_WORK = DNA_TURN_US + 1, MOST_BOOST };

static const char *cf_check objection(const uint32_t *values)
{
    return arch_dna_knows_stalls() ? NULL
           : "this CPU's stall events are unknown to DNA";
}

struct dna_guard dna_mcfs = {
    .name = "mcfs",
    .params = {
        [DNA_TURN_US] = DNA_TURN_PARAM,
        [PER_WORK]    = { "per_work", 0, 0, 1 },
        [MOST_BOOST]  = { "most_boost", 8, 1, 100 },
    },
    .objection = objection,
};

/*
 * The paper allows the intrinsic rate of the time that passed, which the
 * interference has itself stretched.  per_work allows it of the work done.
 * Either way fewer stalls than usual cost extra, so that bursts even out.
 */
static uint64_t actualised(uint64_t cycles, uint64_t stalls, uint64_t intrinsic)
{
    uint64_t work = cycles - min(stalls, cycles);

    return max(dna_value(dna_mcfs, PER_WORK)
               ? work * PERMILLE / (PERMILLE - intrinsic)
               : work + cycles * intrinsic / PERMILLE,
               /* A guest can stall on purpose. */
               cycles / dna_value(dna_mcfs, MOST_BOOST));
}

s_time_t dna_mcfs_account(struct dna_vcpu *dv, uint64_t cycles, uint64_t stalls)
{
    dv->usage.cycles += cycles;
    dv->usage.stalls += stalls;

    if ( ACCESS_ONCE(dv->settings.qos) )
        cycles = actualised(cycles, stalls,
                            ACCESS_ONCE(dv->settings.stall_permille));

    return cycles * MILLISECS(1) / cpu_khz;
}
