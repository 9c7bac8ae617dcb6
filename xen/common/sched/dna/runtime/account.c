/* SPDX-License-Identifier: GPL-2.0-only */
/* Charging time and counted events to a core, its job and its vCPU. */

#include "runtime.h"

/* While any guard is on, every vCPU's time is foreground or background. */
static void account_guarded(struct dna_core *core, struct dna_counts *counts,
                            s_time_t elapsed)
{
    dna_call_guards(core->guard.on, account, core, counts, elapsed);

    if ( dna_is_on_background_time(core) )
        current->dna.usage.background += elapsed;
    else if ( !is_idle_vcpu(current) )
        current->dna.usage.foreground += elapsed;
}

void dna_account(struct dna_core *core, s_time_t now)
{
    struct dna_counts counts = arch_dna_take_counts();
    struct dna_task *task = core->edf.current_task;
    s_time_t elapsed = now - core->accounted;

    ASSERT(spin_is_locked(&core->lock) && core->cpu == smp_processor_id());

    core->accounted = now;
    dna_spend(core, dna_traffic_count(core, &counts));
    if ( unlikely(core->guard.on) )
        account_guarded(core, &counts, elapsed);

    core->stats.misses += counts.misses;
    core->stats.traffic += counts.traffic;
    if ( core->throttle.throttled )
        core->stats.throttled_time += elapsed;

    if ( task && task == core->edf.job )
    {
        task->budget_left -= elapsed;
        task->turn_left -= elapsed;
        /* A job is not to blame for throttling that another caused. */
        if ( !core->throttle.throttled || core->throttle.spender == task )
            task->head.usage.time += elapsed;
        task->head.usage.instructions += counts.instructions;
    }

    if ( task && task->head.begun )
    {
        task->head.execution += elapsed;
        if ( core->throttle.throttled )
            task->head.throttled += elapsed;
        task->head.counts.instructions += counts.instructions;
        task->head.counts.references += counts.references;
        task->head.counts.misses += counts.misses;
        task->head.counts.traffic += counts.traffic;
    }
}
