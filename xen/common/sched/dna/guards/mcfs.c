/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * mCFS, after Kim, Shin, Kim and Hong.  Background time is shared by weight,
 * and a QoS vCPU is not charged for the stalls that others cause.
 *
 * The paper scales time by the core's frequency.  That is the same as counting
 * cycles, so we count those and need not ask the governor.
 */

#ifdef __XEN__
#include "background.h"
#endif

#define PERMILLE 1000

/*
 * The paper's actualised time: the cycles that a QoS vCPU is charged for.  It
 * pays for its work, and for the stalls that it would have when alone, which
 * are @intrinsic in a thousand.  The paper takes that rate of the time that
 * passed, which interference has itself stretched, and @per_work takes it of
 * the work done.  Either way fewer stalls than usual cost extra, so that bursts
 * even out.
 */
static uint64_t actualised(uint64_t cycles, uint64_t stalls, uint64_t intrinsic,
                           bool per_work, uint32_t max_boost)
{
    uint64_t work = cycles - min(stalls, cycles);

    /* A guest can stall on purpose, so limit what it is spared. */
    return max(per_work ? work * PERMILLE / (PERMILLE - intrinsic)
                        : work + cycles * intrinsic / PERMILLE,
               cycles / max_boost);
}

#ifdef __XEN__ /* The tests compile what is above on the host. */

#define MAX_WEIGHT          65536
#define MAX_STALL_PERMILLE  990

enum { TURN_US, PER_WORK, MAX_BOOST };

static struct dna_guard mcfs;

static s_time_t turn(void)
{
    return MICROSECS(dna_guard_param(&mcfs, TURN_US));
}

static void cf_check start(struct dna_core *core)
{
    arch_dna_count_stalls(true);
}

static void cf_check stop(struct dna_core *core)
{
    arch_dna_count_stalls(false);
}

static void cf_check account(struct dna_core *core, struct dna_counts *counts,
                             s_time_t elapsed)
{
    struct dna_vcpu *dv = &current->dna;
    /* The counter of references is counting stalls. */
    uint64_t cycles = arch_dna_take_cycles(), stalls = counts->references;

    counts->references = 0;
    dv->usage.cycles += cycles;
    dv->usage.stalls += stalls;
    if ( !dna_is_on_background_time(core) )
        return;

    if ( ACCESS_ONCE(dv->settings.qos) )
        cycles = actualised(cycles, stalls,
                            ACCESS_ONCE(dv->settings.stall_permille),
                            dna_guard_param(&mcfs, PER_WORK),
                            dna_guard_param(&mcfs, MAX_BOOST));
    dna_background_charge(arch_dna_cycles_to_ns(cycles),
                          ACCESS_ONCE(dv->settings.weight));
}

static void cf_check offer(struct dna_pick *pick,
                           const struct dna_server *server)
{
    dna_background_offer(pick, server, turn());
}

static struct sched_unit *cf_check choose(struct dna_pick *pick,
                                          struct sched_unit *unit)
{
    return dna_background_choose(pick, turn());
}

static const char *cf_check check_cpu(const uint32_t *values)
{
    return arch_dna_knows_stalls() ? NULL
           : "this CPU's stall events are unknown to DNA";
}

static int cf_check check_vcpu(const struct vcpu *v,
                               const struct xen_guard_settings *settings)
{
    if ( settings->qos > 1 )
        return -EINVAL;
    if ( settings->weight > MAX_WEIGHT )
        return llc_refuse(-EINVAL, "a weight is 1 to %u", MAX_WEIGHT);
    if ( settings->stall_permille > MAX_STALL_PERMILLE )
        return llc_refuse(-EINVAL, "a stall rate is 0 to 99%%");

    return 0;
}

static struct dna_guard mcfs = {
    .name       = "mcfs",
    /* RTDS may tickle another core than the one that would choose a vCPU. */
    .flags      = DNA_GUARD_wants_servers | DNA_GUARD_pick_each_tick,
    .settings   = DNA_GUARD_SETTING(weight) | DNA_GUARD_SETTING(qos) |
                  DNA_GUARD_SETTING(stall_permille),
    .params     = {
        [TURN_US]   = DNA_BACKGROUND_TURN_PARAM,
        [PER_WORK]  = { "per_work", 0, 0, 1 },
        [MAX_BOOST] = { "most_boost", 8, 1, 100 },
    },
    .start      = start,
    .stop       = stop,
    .account    = account,
    .pick_begin = dna_background_pick_begin,
    .offer      = offer,
    .choose     = choose,
    .check_cpu  = check_cpu,
    .check_vcpu = check_vcpu,
};
REGISTER_DNA_GUARD(mcfs);

#endif /* __XEN__ */
