/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Housekeeping is for guests with several vCPUs.  A job there may wait for a
 * lock or an IPI reply that a sibling owes it, so that sibling must run even if
 * it is outranked.  Each vCPU gets a small allowance of time in each period,
 * with which it runs ahead of all jobs.
 *
 * That time is lost to the jobs, so a vCPU saves it until a sibling may be
 * waiting.  The likelier that is, the more of its savings it may spend.
 *
 * A sporadic task that wakes for an event has no job yet, and must run to
 * trigger one.  It does that as housekeeping too, even if it has no sibling.
 */

#include "runtime.h"

/* However many vCPUs there are, housekeeping gets at most a tenth of a core. */
#define CORE_DIVISOR 10

/* The most that a vCPU must repay for running past its allowance. */
#define MAX_OWED MICROSECS(50)

/* A vCPU can save up this many allowances. */
#define MAX_SAVED 10

/*
 * Xen cannot see every dependence, such as a spin in user mode.  So a vCPU that
 * has waited for this many periods does housekeeping whatever its state.
 */
#define MAX_PERIODS_WAITED 50

static s_time_t period(void)
{
    return MICROSECS(dna.params.housekeeping_period_us);
}

/*
 * Add @each for every period that has begun, up to @most.  Time used beyond the
 * allowance, as when a timer is late, comes off the next.
 */
static void refill(struct dna_allowance *allowance, s_time_t each,
                   s_time_t most, s_time_t now)
{
    s_time_t length = period();

    /* The operator may have shortened the period since it began. */
    if ( allowance->until - now > length )
        allowance->until = now;
    if ( now < allowance->until )
        return;

    allowance->left = min(most, allowance->left +
                                ((now - allowance->until) / length + 1) * each);
    allowance->until = dna_next_multiple(now, length);
}

static void charge(struct dna_core *core, s_time_t now)
{
    struct dna_housekeeping *own = &core->edf.housekeeper->housekeeping;
    uint32_t budget = core->throttle.budget;
    /* If Xen itself was held up, the vCPU need not repay all that time. */
    s_time_t spent = min(now - own->last, own->slice + MAX_OWED);

    own->allowance.left -= spent;

    /*
     * Its traffic came out of the job's budget, so charge the core for that
     * part of a tick if it is more than the time that passed.
     */
    if ( core->edf.job && budget )
        spent = max_t(s_time_t, spent,
                      min_t(uint64_t, core->edf.housekeeping_lines, budget) *
                      MICROSECS(dna.params.tick_us) / budget);
    core->edf.housekeeping.left -= spent;
    core->edf.housekeeping_lines = 0;
}

static bool has_housekeeping(const struct domain *d)
{
    return d->max_vcpus > 1 && d->dna->nr_bound && dna.params.housekeeping_us;
}

static bool may_hold_lock(const struct dna_task *task)
{
    return !task->housekeeping.resting && arch_dna_in_kernel(task->vcpu);
}

static bool is_blocked_in_job(const struct dna_task *task)
{
    return task && task->head.begun &&
           test_bit(_VPF_blocked, &task->vcpu->pause_flags);
}

/*
 * A vCPU must run before it can be called again, so a guest cannot use this to
 * make a core pick without end.
 */
void dna_call_vcpu(const struct vcpu *v)
{
    struct dna_task *task = dna_task_of(v);

    if ( task && has_housekeeping(v->domain) &&
         !test_and_set_bool(task->housekeeping.called) && !v->is_running )
        cpu_raise_softirq(v->processor, SCHEDULE_SOFTIRQ);
}

void dna_housekeeping_begin(const struct dna_pick *pick)
{
    struct dna_task *task = dna_task_of(current);
    const struct domain *d = current->domain;
    const struct vcpu *v;

    if ( pick->core->edf.housekeeper )
        charge(pick->core, pick->now);

    if ( !task || !has_housekeeping(d) )
        return;

    /* It has not answered a call until it has taken the event. */
    if ( test_and_clear_bool(task->housekeeping.called) &&
         vcpu_info(current, evtchn_upcall_pending) )
        task->housekeeping.called = true;

    if ( test_bit(_VPF_blocked, &current->pause_flags) )
        task->housekeeping.resting = true;
    if ( !is_blocked_in_job(task) )
        return;

    /* Xen cannot tell which sibling the job waits for, if any. */
    ACCESS_ONCE(d->dna->last_blocked) = task;
    for_each_vcpu ( d, v )
        if ( v->runstate.state == RUNSTATE_runnable &&
             may_hold_lock(dna_task_of(v)) )
            dna_call_vcpu(v);
}

/* How many of its allowances @task must not spend at present. */
static unsigned int allowances_kept(const struct dna_task *task, s_time_t now)
{
    const struct vcpu *v = task->vcpu;
    bool blocked = is_blocked_in_job(ACCESS_ONCE(v->domain->dna->last_blocked));
    bool locking = may_hold_lock(task);

    /*
     * With its events masked it is in a critical section, such as updating the
     * guest's clock.  Siblings can spin on that without ever blocking.
     */
    if ( locking && (blocked || vcpu_info(v, evtchn_upcall_mask)) )
        return 0;
    if ( ACCESS_ONCE(task->housekeeping.called) )
        return MAX_SAVED / 4;
    if ( locking )
        return MAX_SAVED / 2;

    /* vCPU 0 has the guest's timekeeping and interrupts, which all rely on. */
    if ( blocked || !v->vcpu_id ||
         (v != current &&
          now - v->runstate.state_entry_time > MAX_PERIODS_WAITED * period()) )
        return MAX_SAVED - 1;

    return MAX_SAVED;
}

/* Would a trigger release a job at once?  Before that, it is in no hurry. */
static bool is_listening(struct dna_pick *pick, const struct dna_task *task)
{
    if ( task->core != pick->core || !dna.params.housekeeping_us ||
         !dna_awaits_trigger(task, pick->now) )
        return false;

    if ( pick->now < task->sporadic.earliest )
        dna_wake_at(pick, task->sporadic.earliest);

    return pick->now >= task->sporadic.earliest;
}

/*
 * A vCPU that is already doing housekeeping carries on.  Otherwise the one that
 * has waited longest goes next.
 */
void dna_housekeeping_offer(struct dna_pick *pick, struct dna_task *task)
{
    struct dna_core_edf *edf = &pick->core->edf;
    struct dna_housekeeping *own = &task->housekeeping;
    const struct dna_task *best = pick->housekeeper;
    s_time_t each = MICROSECS(dna.params.housekeeping_us);
    s_time_t for_core = period() / CORE_DIVISOR;
    bool listening = is_listening(pick, task);
    unsigned int kept;

    if ( !listening && !has_housekeeping(task->vcpu->domain) )
        return;

    refill(&edf->housekeeping, for_core, for_core, pick->now);
    refill(&own->allowance, each, MAX_SAVED * each, pick->now);
    kept = listening ? 0 : allowances_kept(task, pick->now);
    own->slice = min(each, min(own->allowance.left, MAX_SAVED * each) -
                           kept * each);

    if ( min(own->slice, edf->housekeeping.left) < DNA_MIN_SLICE )
        dna_wake_at(pick, edf->housekeeping.until);
    else if ( !best || task == edf->housekeeper ||
              (best != edf->housekeeper && own->last < best->housekeeping.last) )
        pick->housekeeper = task;
}
