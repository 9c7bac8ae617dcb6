/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Holding a core to its budget of memory traffic, as MemGuard does.  The miss
 * counter is set to interrupt when the budget should be spent, and the core
 * then idles until the next tick.
 */

#include "runtime.h"

/* Take the vCPU's debt from what is left of the tick's allowance. */
static void collect_debt(struct dna_core *core)
{
    const struct dna_core_throttle *throttle = &core->throttle;

    if ( throttle->budget && throttle->used < throttle->allowed )
        dna_spend(core,
                  dna_traffic_collect(throttle->allowed - throttle->used));
}

static bool is_spent(struct dna_core *core)
{
    collect_debt(core);

    return core->throttle.used >= core->throttle.allowed;
}

/* Throttle the core, or set the alarm for when it must be.  Account first. */
static void regulate(struct dna_core *core)
{
    struct dna_core_throttle *throttle = &core->throttle;
    bool throttled = throttle->budget && is_spent(core);
    const struct dna_guard *guard;
    uint32_t misses = 0;

    if ( throttled )
        for_each_dna_guard ( guard, core->guard.on )
            if ( guard->borrow && throttled )
            {
                throttle->allowed += guard->borrow(core);
                throttled = is_spent(core);
            }

    if ( throttle->budget && !throttled )
        misses = dna_traffic_misses(core, throttle->allowed - throttle->used);
    arch_dna_set_alarm(misses);
    if ( throttled == throttle->throttled )
        return;

    dna_update_holder(core, core->accounted);
    throttle->throttled = throttled;
    throttle->spender = core->edf.current_task;
    core->stats.throttles += throttled;
    TRACE_TIME(TRC_DNA_THROTTLE, core->cpu, throttled, throttle->used,
               throttle->allowed);
    raise_softirq(SCHEDULE_SOFTIRQ);
}

/* This goes by the counters alone, so a stale interrupt does no harm. */
void cf_check dna_throttle_alarm(void)
{
    struct dna_core *core = this_cpu(dna_core);
    unsigned long flags;
    bool began;

    if ( !core || !core->active )
        return;

    began = dna_xen_work_begin();

    spin_lock_irqsave(&core->lock, flags);
    core->stats.interrupts++;
    dna_account(core, NOW());
    regulate(core);
    spin_unlock_irqrestore(&core->lock, flags);

    /* If this interrupted a softirq, Xen's work goes on. */
    if ( began )
        dna_xen_work_end();
}

/* The lines used in this tick, without any overshoot. */
static uint64_t used_within_budget(const struct dna_core_throttle *throttle)
{
    return throttle->budget ? min(throttle->used, throttle->allowed)
                            : throttle->used;
}

void dna_throttle_update(struct dna_core *core)
{
    struct dna_core_throttle *throttle = &core->throttle;

    /*
     * Lines already used stay used.  Those that the old budget allowed are not
     * an overshoot, even if the new one is smaller.
     */
    if ( throttle->next_budget != throttle->budget )
    {
        throttle->allowed = max_t(uint64_t, throttle->next_budget,
                                  used_within_budget(throttle));
        throttle->budget = throttle->next_budget;
        dna_call_guards(core->guard.on, budget_changed, core);
    }

    regulate(core);
}

void dna_throttle_tick(struct dna_core *core)
{
    struct dna_core_throttle *throttle = &core->throttle;
    uint32_t allowed = throttle->budget;
    const struct dna_guard *guard;

    collect_debt(core);
    dna_traffic_tick(core);

    for_each_dna_guard ( guard, core->guard.on )
        if ( guard->tick )
            allowed = guard->tick(core, allowed);

    /* The interrupt comes late, so carry the overshoot into the new tick. */
    throttle->used -= used_within_budget(throttle);
    throttle->allowed = allowed;
    regulate(core);
}
