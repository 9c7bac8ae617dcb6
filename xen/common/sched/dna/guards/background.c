/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What a core with no job runs, under maracas and mcfs.  A vCPU within its RTDS
 * budget is in the foreground, where the earliest deadline wins.  The rest, if
 * they have extratime, take turns by least virtual runtime.  A task's
 * foreground is its jobs.
 *
 * Each core has a floor, which follows the least virtual runtime there.  A vCPU
 * takes its lead over the floor along to each core that considers it, so
 * neither moving nor sleeping earns more than one turn.  Both may wrap.
 */

#include "private.h"

static s_time_t turn_of(const struct dna_core *core)
{
    return MICROSECS(core->guards & DNA_GUARD(MCFS)
                     ? dna_value(dna_mcfs, DNA_TURN_US)
                     : dna_value(dna_maracas, DNA_TURN_US));
}

static s_time_t lead_of(const struct dna_vcpu *dv)
{
    return dv->vruntime - ACCESS_ONCE(dv->queue->guard.floor);
}

/* The floor that it comes from may never move again. */
static void bring_to(const struct dna_core *core, struct dna_vcpu *dv)
{
    s_time_t lead = dv->queue ? max(lead_of(dv), -turn_of(core)) : 0;

    dv->queue = core;
    dv->vruntime = core->guard.floor + lead;
}

void dna_background_charge(struct dna_vcpu *dv, s_time_t ns)
{
    unsigned int weight = ACCESS_ONCE(dna.guards) & DNA_GUARD(MCFS)
                          ? ACCESS_ONCE(dv->settings.weight) : 0;

    dv->usage.charged += ns;
    dv->vruntime += ns * XEN_GUARD_WEIGHT / (weight ?: XEN_GUARD_WEIGHT);
}

void dna_pick_offer_server(struct dna_pick *pick, const struct sched_unit *unit,
                           s_time_t deadline, s_time_t budget, s_time_t period)
{
    const struct dna_core *core = pick->core;
    struct dna_servers *found = pick->servers;
    struct vcpu *v = unit->vcpu_list;
    const struct dna_task *task = dna_task_of(v);

    if ( (core->guards & DNA_GUARD(MARACAS)) &&
         !dna_balance_offer(pick, v, budget, period) )
        return;

    if ( deadline != STIME_MAX && !(task && task->core) )
    {
        if ( !found->foreground || deadline < found->deadline )
        {
            found->foreground = v;
            found->deadline = deadline;
        }
        return;
    }

    if ( v == core->guard.turn && v->dna.queue == core &&
         pick->now < core->guard.turn_end )
        found->in_turn = v;

    bring_to(core, &v->dna);
    if ( !found->background ||
         lead_of(&v->dna) < lead_of(&found->background->dna) )
        found->background = v;
}

static struct vcpu *next_turn(struct dna_pick *pick)
{
    struct dna_core *core = pick->core;
    struct vcpu *v = pick->servers->background;

    if ( lead_of(&v->dna) > 0 )
        ACCESS_ONCE(core->guard.floor) = v->dna.vruntime;
    core->guard.turn = v;
    core->guard.turn_end = pick->now + turn_of(core);

    return v;
}

struct sched_unit *dna_background_choose(struct dna_pick *pick)
{
    struct dna_core *core = pick->core;
    const struct dna_servers *found = pick->servers;
    const struct vcpu *v;

    if ( found->foreground )
        return found->foreground->sched_unit;
    if ( !found->background )
        return sched_idle_unit(core->cpu);

    if ( (core->guards & DNA_GUARD(MARACAS)) && !dna_maracas_is_open(pick) )
    {
        core->guard.held = true;
        return sched_idle_unit(core->cpu);
    }

    v = found->in_turn ?: next_turn(pick);
    core->guard.in_background = true;
    dna_wake_at(pick, core->guard.turn_end);

    return v->sched_unit;
}
