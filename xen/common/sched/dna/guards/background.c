/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Choosing what a core with no job runs.  A vCPU within its RTDS budget is in
 * the foreground, where the earliest deadline wins.  The rest, if they have
 * extratime, are in the background and take turns by least virtual runtime.
 * A task is in the foreground only through its jobs.
 *
 * Each core has a floor, which follows the least virtual runtime there.  A vCPU
 * takes its lead over the floor along to each core that considers it, so
 * neither moving nor sleeping earns more than one turn.  Floors and virtual
 * runtimes may wrap, so only their differences are compared.
 */

#include "background.h"

/* Under the pool's lock. */
static struct dna_background {
    uint64_t floor;
    const void *turn;               /* whose it is; that vCPU may be gone */
    s_time_t turn_end;

    /* The best that the present pick has been offered. */
    struct vcpu *foreground, *background;
    s_time_t deadline;              /* @foreground's */
    struct vcpu *in_turn;           /* @turn, if its turn is not over */
} __cacheline_aligned queues[DNA_MAX_CORES];

static s_time_t lead_of(const struct vcpu *v)
{
    return v->dna.vruntime - ACCESS_ONCE(v->dna.queue->floor);
}

void dna_background_charge(s_time_t ns, unsigned int weight)
{
    struct dna_vcpu *dv = &current->dna;

    dv->usage.charged += ns;
    dv->vruntime += ns * XEN_GUARD_WEIGHT / (weight ?: XEN_GUARD_WEIGHT);
}

void cf_check dna_background_pick_begin(struct dna_pick *pick)
{
    struct dna_background *queue = &queues[pick->core->id];

    queue->foreground = queue->background = queue->in_turn = NULL;
}

void dna_background_offer(struct dna_pick *pick,
                          const struct dna_server *server, s_time_t turn)
{
    struct dna_background *queue = &queues[pick->core->id];
    struct vcpu *v = server->vcpu;
    const struct dna_task *task = dna_task_of(v);
    s_time_t lead;

    if ( server->deadline != STIME_MAX && !(task && task->core) )
    {
        if ( !queue->foreground || server->deadline < queue->deadline )
        {
            queue->foreground = v;
            queue->deadline = server->deadline;
        }
        return;
    }

    if ( v == queue->turn && v->dna.queue == queue &&
         pick->now < queue->turn_end )
        queue->in_turn = v;

    /* Rebase it on this floor, since the one it came from may never move. */
    lead = v->dna.queue ? max(lead_of(v), -turn) : 0;
    v->dna.queue = queue;
    v->dna.vruntime = queue->floor + lead;

    if ( !queue->background || lead < lead_of(queue->background) )
        queue->background = v;
}

bool dna_background_is_next(const struct dna_pick *pick)
{
    const struct dna_background *queue = &queues[pick->core->id];

    return queue->background && !queue->foreground;
}

struct sched_unit *dna_background_choose(struct dna_pick *pick, s_time_t turn)
{
    struct dna_core *core = pick->core;
    struct dna_background *queue = &queues[core->id];
    const struct vcpu *v = queue->in_turn ?: queue->background;

    if ( queue->foreground )
        return queue->foreground->sched_unit;
    if ( !v )
        return sched_idle_unit(core->cpu);

    if ( !queue->in_turn )
    {
        if ( lead_of(v) > 0 )
            ACCESS_ONCE(queue->floor) = v->dna.vruntime;
        queue->turn = v;
        queue->turn_end = pick->now + turn;
    }
    core->guard.in_background = true;
    dna_wake_at(pick, queue->turn_end);

    return v->sched_unit;
}
