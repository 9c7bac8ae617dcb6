/* SPDX-License-Identifier: GPL-2.0-only */
/* Making vCPUs into tasks, and stopping their jobs. */

#include <xen/sched.h>
#include <public/sched.h>

#include "control.h"

#define MIN_PERIOD MICROSECS(100)

unsigned int dna_nr_dropped;

unsigned int dna_pinned_cpu(const struct vcpu *v)
{
    cpumask_t cpus;

    cpumask_and(&cpus, v->sched_unit->cpu_hard_affinity,
                v->domain->cpupool->cpu_valid);

    return cpumask_weight(&cpus) == 1 ? cpumask_first(&cpus) : nr_cpu_ids;
}

static void unbind(struct dna_task *task)
{
    struct dna_core *core = task->core;

    /* A preempted plan may include this task, and point into its table. */
    llc_work_drop();

    spin_lock(&core->cache->lock);
    spin_lock_irq(&core->lock);
    list_del(&task->on_core);
    core->nr_tasks--;
    dna_nr_dropped += dna_is_unfinished(task);
    task->core = NULL;
    if ( core->edf.job == task )
        core->edf.job = NULL;
    if ( core->edf.current_task == task )
        core->edf.current_task = NULL;
    if ( core->published.task == task )
        core->published.task = NULL;
    spin_unlock_irq(&core->lock);
    spin_unlock(&core->cache->lock);

    cpu_raise_softirq(core->cpu, SCHEDULE_SOFTIRQ);

    if ( task->table )
        dna_put_table(task->table);
    task->table = NULL;
    XFREE(task->cursor);
    task->vcpu->domain->dna->nr_bound--;
    dna.nr_tasks--;
}

int dna_check_table_of(const struct vcpu *v, const struct xen_dna_binding *b)
{
    const struct dna_guard *guard;
    int rc;

    if ( b->table[0] && !dna_find_table(b->table) )
        return llc_refuse(-ENOENT, "no table named %s is loaded", b->table);
    if ( !b->table[0] && dna.policy && dna.policy->needs_tables )
        return llc_refuse(-EINVAL, "policy %s needs a table for every task",
                          dna.policy->name);

    for_each_dna_guard ( guard, DNA_ALL_GUARDS )
        if ( guard->check_binding && (rc = guard->check_binding(v, b)) )
            return rc;

    return 0;
}

int dna_check_binding(const struct vcpu *v, const struct xen_dna_binding *b)
{
    const struct dna_task *old = dna_task_of(v);
    int rc = llc_check_domain(v->domain);

    if ( rc )
        return rc;
    if ( b->period < MIN_PERIOD || b->period > DNA_MAX_TIME )
        return llc_refuse(-EINVAL, "the period must be 100 us to 10^6 s");
    if ( !b->deadline || b->deadline > b->period )
        return llc_refuse(-EINVAL, "the deadline must be above zero and at "
                          "most the period");
    if ( b->budget && (b->budget < MIN_PERIOD || b->budget > b->period) )
        return llc_refuse(-EINVAL,
                          "the budget must be from 100 us to the period");
    if ( b->offset > DNA_MAX_TIME )
        return llc_refuse(-EINVAL, "the offset must be at most 10^6 s");
    if ( b->until && (b->until <= b->offset || b->until > DNA_MAX_TIME) )
        return llc_refuse(-EINVAL, "releases must end after the offset, and "
                          "within 10^6 s");
    if ( b->program[0] && !dna_name_is_valid(b->program) )
        return llc_refuse(-EINVAL, "a program's name is 1 to 31 letters, "
                          "digits and .+-_");
    if ( v->domain->has_partitions && dna_reads_tables(dna.policy) )
        return llc_refuse(-EINVAL, "policy %s cannot give %pv ways: its domain "
                          "has partitions of its own", dna.policy->name, v);

    rc = dna_check_table_of(v, b);
    if ( rc )
        return rc;

    if ( old && old->core && dna_is_unfinished(old) )
        return llc_refuse(-EBUSY, "%pv has jobs still to run", v);

    return 0;
}

static int ensure_domain(struct domain *d)
{
    struct dna_domain *dd;
    unsigned int i;

    if ( d->dna )
        return 0;

    dd = xzalloc_flex_struct(struct dna_domain, tasks, d->max_vcpus);
    if ( !dd )
        return -ENOMEM;

    for ( i = 0; i < d->max_vcpus; i++ )
        dd->tasks[i].vcpu = d->vcpu[i];
    smp_wmb();
    d->dna = dd;

    return 0;
}

void dna_reset_task(struct dna_task *task)
{
    task->missed = task->failed = task->dropped = task->overruns = 0;
    task->head = (struct dna_head_job){ };
    dna_clear_overrun(task);
}

static int bind(struct vcpu *v, const struct xen_dna_binding *binding)
{
    struct dna_table *table = dna_find_table(binding->table);
    struct dna_cursor *cursor = NULL;
    struct dna_task *task = dna_task_of(v);
    const struct dna_core *was = task ? task->core : NULL;
    struct dna_core *core = dna_core_at(dna_pinned_cpu(v));

    if ( !core )
        return llc_refuse(-EINVAL, "%pv must be pinned to one of CPUs %*pbl: "
                          "give its cpu", v, CPUMASK_PR(&dna.cpus));
    if ( (!was && dna.nr_tasks == XEN_DNA_MAX_TASKS) ||
         (was != core && core->nr_tasks == DNA_MAX_CORE_TASKS) )
        return llc_refuse(-ENOSPC, "the limit is %u tasks, and %u on one core",
                          XEN_DNA_MAX_TASKS, DNA_MAX_CORE_TASKS);
    if ( ensure_domain(v->domain) ||
         (table && !(cursor = xmalloc(struct dna_cursor))) )
        return llc_refuse(-ENOMEM, "no memory for the task");

    task = dna_task_of(v);
    if ( was )
        unbind(task);

    if ( table )
    {
        dna_cursor_init(cursor, table);
        dna_get_table(table);
    }
    task->binding = *binding;
    task->table = table;
    task->cursor = cursor;
    task->jobs = (struct dna_jobs){
        .period = binding->period, .deadline = binding->deadline,
    };
    task->sporadic.limit = 0;
    dna_reset_task(task);
    v->dna.unpaid = (struct dna_unpaid){ };

    spin_lock_irq(&core->lock);
    list_add_tail(&task->on_core, &core->tasks);
    core->nr_tasks++;
    task->core = core;
    spin_unlock_irq(&core->lock);

    v->domain->dna->nr_bound++;
    dna.nr_tasks++;

    return 0;
}

int dna_bind(struct vcpu *v, const struct xen_dna_binding *binding)
{
    int rc = dna_check_binding(v, binding) ?:
             dna_attach(v->domain->cpupool) ?: bind(v, binding);

    dna_detach_unused();

    return rc;
}

int dna_unbind(struct vcpu *v)
{
    struct dna_task *task = dna_task_of(v);

    if ( !task || !task->core )
        return llc_refuse(-ENOENT, "%pv is not bound", v);

    unbind(task);
    dna_detach_unused();

    return 0;
}

/*
 * Take the lock even if the vCPU is not bound, so that a command that is
 * binding it either finishes first or finds its domain dying.  Any other move
 * between pools holds the sysctl lock, and so cannot overlap a bind.
 */
void dna_unit_remove(const struct sched_unit *unit)
{
    struct dna_task *task;

    /*
     * Interrupts are off only if a pool's last CPU is going offline.  DNA's
     * CPUs cannot, so this unit is not a task.
     */
    if ( !local_irq_is_enabled() )
        return;

    spin_lock(&llc.lock);
    task = dna_task_of(unit->vcpu_list);
    if ( task && task->core )
        dna_unbind(task->vcpu);
    spin_unlock(&llc.lock);
}

static uint32_t in_us(uint64_t ns)
{
    return min_t(uint64_t, ns / MICROSECS(1), UINT32_MAX);
}

/* A task's jobs follow its binding, so refuse RTDS settings that differ. */
bool dna_allows_reservation(const struct vcpu *v,
                            const struct xen_domctl_sched_rtds *params,
                            bool extratime)
{
    const struct dna_task *task = dna_task_of(v);

    if ( !task || !ACCESS_ONCE(task->core) )
        return true;

    return extratime && params->period == in_us(task->binding.period) &&
           params->budget == in_us(task->binding.budget ?:
                                   task->binding.period);
}

/* On any other CPU its jobs would be neither counted nor scheduled. */
bool dna_allows_affinity(const struct vcpu *v, const cpumask_t *cpus)
{
    const struct dna_task *task = dna_task_of(v);
    const struct dna_core *core = task ? ACCESS_ONCE(task->core) : NULL;

    return !core || !dna_is_unfinished(task) ||
           cpumask_equal(cpus, cpumask_of(core->cpu));
}

/* All its units have been removed, and none has run for a grace period. */
void dna_domain_destroy(struct domain *d)
{
    ASSERT(!d->dna || !d->dna->nr_bound);
    XFREE(d->dna);
}

/* A domain that has shut down only to be saved may yet resume. */
bool dna_has_shut_down(const struct dna_task *task)
{
    const struct domain *d = task->vcpu->domain;

    return d->is_shut_down && d->shutdown_code != SHUTDOWN_suspend;
}

static void drop_jobs(struct dna_task *task, s_time_t now)
{
    struct dna_jobs *jobs = &task->jobs;

    dna_nr_dropped += dna_is_unfinished(task);
    task->missed += dna_overdue(task, now);
    task->dropped += dna_released_by(task, now) - jobs->completed;
    jobs->total = jobs->completed;
    task->head = (struct dna_head_job){ };
    dna_clear_overrun(task);
}

void dna_stop(bool drop)
{
    struct dna_core *core;
    struct dna_task *task;

    for_each_dna_core ( core )
    {
        spin_lock_irq(&core->lock);
        for_each_dna_task ( task, core )
        {
            if ( drop )
                drop_jobs(task, NOW());
            else
                task->jobs.total = dna_released_by(task, NOW());
            task->sporadic.limit = 0;
        }
        spin_unlock_irq(&core->lock);
        cpu_raise_softirq(core->cpu, SCHEDULE_SOFTIRQ);
    }
}
