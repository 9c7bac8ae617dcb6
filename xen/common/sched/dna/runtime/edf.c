/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Partitioned EDF over jobs, in front of RTDS.  In falling priority a core runs
 *
 *  - nothing, while it is throttled;
 *  - a vCPU that would otherwise wait, as housekeeping.c allows;
 *  - the runnable job with the earliest deadline, unless its task overruns;
 *  - a vCPU that is no task, while it has RTDS budget;
 *  - a job of a task that overruns, as overrun.c judges it;
 *  - whatever RTDS chose, or a guard in its place.
 *
 * Releases need no timers of their own: each pick says when the next is due.
 */

#include "runtime.h"

/* Contained tasks take turns of this length, so that none starves another. */
#define CONTAINED_TURN MILLISECS(10)

/*
 * A decision disturbs every core, and a guest can block and wake at will.  So
 * a job that leaves its core with no other job keeps its share for this long.
 */
#define SHARE_KEPT MILLISECS(10)

/*
 * Very short periods could cause decisions without end too.  In each tick, a
 * core gets a decision for its first MIN_SWITCHES changes of job.  It gets more
 * only up to one for each SWITCH_GAP_US, and while they have taken less than a
 * fifth of the tick.  Other changes wait for the tick.
 */
#define SWITCH_GAP_US 125U
#define DECIDING_DIVISOR 5
#define MIN_SWITCHES 2U

bool dna_pick_begin(struct dna_pick *pick, unsigned int cpu, s_time_t now)
{
    struct dna_core *core = per_cpu(dna_core, cpu);
    struct dna_task *task;

    if ( !core || !core->active )
        return false;

    spin_lock(&core->lock);
    *pick = (struct dna_pick){ .core = core, .now = now, .until = STIME_MAX };

    dna_account(core, now);
    dna_housekeeping_begin(pick);
    /* Check here too, or a guest could block just before every tick. */
    if ( core->edf.job )
        dna_find_overrun(core->edf.job, now);

    for_each_dna_task ( task, core )
    {
        dna_update_response(task, now);
        task->was_runnable = task->runnable;
        task->runnable = false;
        if ( !dna_has_jobs_left(task) )
            continue;

        if ( dna_head_release(&task->jobs) > now )
            dna_wake_at(pick, dna_head_release(&task->jobs));
        else if ( !task->was_runnable )
            dna_note_absence(task, core->edf.picked, now);

        if ( task->overrun && task->turn_left < DNA_MIN_SLICE )
        {
            task->turn_left = CONTAINED_TURN;
            task->queued = now;
        }
    }
    core->edf.picked = now;

    if ( unlikely(core->guard.on) )
    {
        pick->wants_servers = core->guard.flags & DNA_GUARD_wants_servers;
        dna_call_guards(core->guard.on, pick_begin, pick);
    }

    return true;
}

/* A task that has spent its optional budget waits in the background. */
static bool within_budget(struct dna_pick *pick, struct dna_task *task)
{
    const struct dna_jobs *jobs = &task->jobs;

    if ( !task->binding.budget )
        return true;

    if ( pick->now >= task->budget_until )
    {
        /* Wherever sporadic releases fall, budgets stay a period apart. */
        s_time_t from = max(task->budget_until, dna_head_release(jobs));

        task->budget_left = task->binding.budget;
        task->budget_until =
            from + dna_next_multiple(pick->now - from, jobs->period);
    }
    dna_wake_at(pick, task->budget_until);

    return task->budget_left >= DNA_MIN_SLICE;
}

static bool runs_before(const struct dna_task *a, const struct dna_task *b)
{
    const struct dna_task *running = a->core->edf.job;
    enum dna_overrun contained = dna_containment(a);

    if ( contained != dna_containment(b) )
        return contained < dna_containment(b);
    if ( contained && a->queued != b->queued )
        return a->queued < b->queued;

    return dna_runs_before(&a->jobs, &b->jobs, running ? &running->jobs : NULL,
                           a->binding.domid != b->binding.domid
                           ? a->binding.domid < b->binding.domid
                           : a->binding.vcpu < b->binding.vcpu);
}

void dna_pick_offer(struct dna_pick *pick, const struct sched_unit *unit)
{
    struct dna_task *task = dna_task_of(unit->vcpu_list);

    if ( !task )
        return;

    if ( task->core == pick->core )
        task->runnable = true;

    if ( task->core == pick->core &&
         dna_head_is_released(&task->jobs, pick->now) &&
         within_budget(pick, task) &&
         (!pick->job || runs_before(task, pick->job)) )
        SWAP(task, pick->job);

    /* Whichever lost, this task or the former best, may do housekeeping. */
    if ( task )
        dna_housekeeping_offer(pick, task);
}

void dna_pick_offer_server(struct dna_pick *pick,
                           const struct dna_server *server)
{
    dna_call_guards(pick->core->guard.on, offer, pick, server);
}

/* Returns what the core should run if it has no job.  RTDS chose @unit. */
static struct sched_unit *ask_guards(struct dna_pick *pick,
                                     struct sched_unit *unit, bool tasklet)
{
    struct dna_core *core = pick->core;
    const struct dna_guard *guard;

    core->guard.in_background = core->guard.held = false;
    if ( !pick->job && !tasklet )
        for_each_dna_guard ( guard, core->guard.on )
            if ( guard->choose )
                unit = guard->choose(pick, unit);

    dna_call_guards(core->guard.on, picked, pick,
                    pick->job ? pick->job->vcpu : unit->vcpu_list);

    if ( core->guard.flags & DNA_GUARD_pick_each_tick )
        dna_wake_at(pick, dna_next_multiple(pick->now, dna_tick_ns()));

    return unit;
}

static void set_class(struct dna_core *core, unsigned int class)
{
    if ( class != core->edf.class )
        llc_set_class(core->edf.class = class);
}

static bool may_decide(struct dna_core *core)
{
    return ++core->decider.switches <= MIN_SWITCHES ||
           (core->decider.switches <= dna.params.tick_us / SWITCH_GAP_US &&
            core->decider.time * DECIDING_DIVISOR <
            MICROSECS(dna.params.tick_us));
}

static void switch_job(struct dna_core *core, struct dna_task *job,
                       s_time_t now)
{
    struct dna_task *before = core->edf.job;
    const struct dna_task *last = core->published.task, *holder;
    bool unfinished = last && last->jobs.completed == core->published.job;
    bool swapped;

    if ( before && before != job && before->runnable && before->head.begun )
        before->head.response.preemptions++;
    if ( before && !job )
        core->decider.kept_until = now + SHARE_KEPT;
    core->edf.job = job;

    holder = dna_share_holder(core, now);
    if ( holder == last && (unfinished || !holder) )
    {
        /* A sporadic job has come while the policy takes its task to rest. */
        if ( job && core->published.release > now )
        {
            dna_publish(core, now);
            if ( may_decide(core) )
                dna_want_decision(core);
        }
        return;
    }

    /*
     * By blocking and waking, a guest can swap two unfinished jobs as often as
     * it likes.  So a job that has just woken waits for the tick's decision,
     * and the one that it yields to gets a decision only if the last was not
     * made for it.
     */
    swapped = unfinished && job && job->head.usage.time;
    core->published.fresh = !swapped || job != core->decider.decided_for;
    dna_publish(core, now);

    if ( core->published.fresh && (!swapped || job->was_runnable) &&
         may_decide(core) )
        dna_want_decision(core);
}

struct sched_unit *dna_pick_end(struct dna_pick *pick, struct sched_unit *stock,
                                bool reserved, bool tasklet)
{
    struct dna_core *core = pick->core;
    struct sched_unit *unit;
    struct dna_task *job, *next;

    if ( reserved && pick->job && pick->job->overrun == DNA_TOO_LONG )
        pick->job = NULL;

    unit = unlikely(core->guard.on) ? ask_guards(pick, stock, tasklet) : stock;
    job = pick->job;
    next = dna_task_of(unit->vcpu_list);
    switch_job(core, job, pick->now);
    core->edf.housekeeper = NULL;

    if ( tasklet || core->throttle.throttled )
    {
        unit = sched_idle_unit(core->cpu);
        next = tasklet ? NULL : job;
    }
    else if ( pick->housekeeper )
    {
        next = core->edf.housekeeper = pick->housekeeper;
        unit = next->vcpu->sched_unit;
        next->housekeeping.last = pick->now;
        dna_wake_at(pick, pick->now + next->housekeeping.slice);
    }
    else if ( job )
    {
        next = job;
        unit = job->vcpu->sched_unit;
    }

    if ( job && job->binding.budget )
        dna_wake_at(pick, pick->now + job->budget_left);
    if ( job && dna_containment(job) )
        dna_wake_at(pick, pick->now + job->turn_left);

    if ( next && next->vcpu == unit->vcpu_list )
        next->housekeeping.resting = false;
    core->edf.current_task = next && next->core == core ? next : NULL;
    ACCESS_ONCE(core->edf.taken) = job && job->overrun != DNA_TOO_LONG;
    ACCESS_ONCE(core->edf.idle) = !job && is_idle_unit(unit);

    if ( !core->edf.idle )
        dna_ensure_tick(core, pick->now);

    /* The softirq charges the vCPU its debt before it runs. */
    if ( core->throttle.budget && unit->vcpu_list->dna.unpaid.debt )
        raise_softirq(DNA_SOFTIRQ);

    /* The idle vCPU fills next to nothing, so it may as well keep the class. */
    if ( !is_idle_unit(unit) )
        set_class(core, (job && next == job) ||
                        (core->guard.flags & DNA_GUARD_use_core_class)
                        ? core->index + 1 : LLC_DEFAULT_CLASS);

    spin_unlock(&core->lock);

    return unit;
}

static bool is_taken(const struct dna_core *core)
{
    return core && (ACCESS_ONCE(core->edf.taken) ||
                    ACCESS_ONCE(core->throttle.throttled));
}

static bool is_bound(const struct sched_unit *unit)
{
    const struct dna_task *task = dna_task_of(unit->vcpu_list);

    return task && ACCESS_ONCE(task->core);
}

bool dna_unit_runs_jobs(const struct sched_unit *unit)
{
    return is_bound(unit) && ACCESS_ONCE(dna.policy);
}

/*
 * A core that a guard holds idle can still run foreground work, so is_taken()
 * is false.  It must not scrub memory, though, since that makes traffic.
 */
bool dna_cpu_is_taken(unsigned int cpu)
{
    const struct dna_core *core = per_cpu(dna_core, cpu);

    return is_taken(core) || (core && ACCESS_ONCE(core->guard.held));
}

void dna_skip_taken_cpus(cpumask_t *cpus)
{
    unsigned int cpu;

    for_each_cpu ( cpu, &dna.cpus )
        if ( is_taken(per_cpu(dna_core, cpu)) )
            __cpumask_clear_cpu(cpu, cpus);
}

/* Guards choose among all vCPUs, so any that can run again needs a pick. */
static void kick_guarded(const struct vcpu *v, const struct dna_core *core)
{
    cpu_raise_softirq(core->cpu, SCHEDULE_SOFTIRQ);
    dna_call_guards(core->guard.on, wake, v, core);
}

/*
 * Make the core pick, since RTDS would decide that by its own deadlines, which
 * say nothing about jobs.  This is not done for a unit that was only preempted:
 * the pick has already seen it, and two of equal priority would take the core
 * from each other without end.
 */
void dna_unit_wake(const struct sched_unit *unit)
{
    const struct dna_core *core = per_cpu(dna_core, sched_unit_master(unit));

    if ( !core || !core->active )
        return;

    if ( unlikely(core->guard.on) )
        kick_guarded(unit->vcpu_list, core);
    else if ( dna_task_of(unit->vcpu_list) )
        cpu_raise_softirq(core->cpu, SCHEDULE_SOFTIRQ);
}

/*
 * RTDS does not reschedule for a unit that was running on extratime, but with a
 * budget again that unit may outrank what DNA chose.
 */
void dna_unit_replenished(const struct sched_unit *unit)
{
    const struct dna_core *core = per_cpu(dna_core, sched_unit_master(unit));

    if ( !core || !core->active )
        return;

    if ( core->guard.flags & DNA_GUARD_wants_servers )
        kick_guarded(unit->vcpu_list, core);
    else if ( ACCESS_ONCE(core->edf.current_task) && !is_taken(core) &&
              !is_bound(unit) )
        cpu_raise_softirq(core->cpu, SCHEDULE_SOFTIRQ);
}
