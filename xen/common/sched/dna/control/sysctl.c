/* SPDX-License-Identifier: GPL-2.0-only */
/* DNA's and the guards' commands of XEN_SYSCTL_dna_op. */

#include "control.h"

/* The argument or answer of the command in progress, under the sysctl lock. */
static union {
    struct xen_dna_binding binding;
    struct xen_dna_policy policy;
    struct xen_dna_release release;
    uint32_t sample_us;
    struct xen_dna_info info;
    struct xen_dna_stats stats;
    struct xen_guard guard;
    struct xen_guard_vcpu vcpu;
    struct xen_dna_core cores[DNA_MAX_CORES];
} arg;

static void get_info(struct xen_dna_info *info)
{
    const struct dna_policy *const *policy;
    struct dna_core *core;
    const struct dna_task *task;

    *info = (struct xen_dna_info){
        .policies = "off none",
        .ways = llc.platform.ways,
        .way_kib = llc.platform.way_kib,
        .classes = llc.platform.classes,
        .shared_ways = llc.platform.shared_ways,
        .model = llc.platform.model,
        .least_ways = llc.platform.min_ways,
        .flags = dna.platform.flags |
                 (llc.platform.inclusive ? XEN_DNA_INFO_inclusive : 0),
        .faults = arch_llc_faults(),
        .tasks = dna.nr_tasks,
        .dropped = dna_nr_dropped,
        .counted = dna.platform.counted |
                   (dna.params.flags & XEN_DNA_POLICY_count_xen
                    ? XEN_DNA_COUNTED_xen : 0),
        .run = dna.run,
        .sample_us = dna.sample_us,
        .samples = dna_log_next(DNA_LOG_SAMPLES),
        .now = NOW(),
        .policy = dna.params,
    };
    info->policy.pool = dna_first_pool();
    safe_strcpy(info->unavailable, dna.platform.unavailable ?: "");
    safe_strcpy(info->cpu, llc.platform.cpu);

    for_each_dna_core ( core )
    {
        /* A task's last trigger must not make it seem finished for a moment. */
        spin_lock_irq(&core->lock);
        for_each_dna_task ( task, core )
        {
            if ( dna_has_shut_down(task) )
                info->dropped += dna_is_unfinished(task);
            else
                info->unfinished += dna_is_unfinished(task);
            info->failing += !!task->failed;
        }
        spin_unlock_irq(&core->lock);
    }

    for ( policy = dna_policies; *policy; policy++ )
    {
        safe_strcat(info->policies, " ");
        safe_strcat(info->policies, (*policy)->name);
    }
}

static int list_tasks(const struct xen_sysctl_dna_op *op, uint32_t *used)
{
    struct dna_core *core;
    const struct dna_task *task;
    int rc = 0;

    for_each_dna_core ( core )
        for_each_dna_task ( task, core )
        {
            struct xen_dna_task out;
            s_time_t now;

            spin_lock_irq(&core->lock);
            now = NOW();
            out = (struct xen_dna_task){
                .binding = task->binding,
                .cpu = core->cpu,
                .state = dna_table_state(task->table),
                .finished = !dna_is_unfinished(task),
                .released = dna_released_by(task, now) + task->dropped,
                .completed = task->jobs.completed - task->failed,
                .failed = task->failed,
                .missed = task->missed + dna_overdue(task, now),
                .overruns = task->overruns,
                .instructions = task->head.counts.instructions,
            };
            spin_unlock_irq(&core->lock);

            rc = rc ?: llc_copy_out(op, used, &out, sizeof(out));
        }

    return rc;
}

static int list_cores(const struct xen_sysctl_dna_op *op, uint32_t *used)
{
    struct dna_core *core;
    unsigned int nr = 0;

    dna_lock_caches();
    for_each_dna_core ( core )
        dna_get_core(core, &arg.cores[nr++]);
    dna_unlock_caches();

    return llc_copy_out(op, used, arg.cores, nr * sizeof(*arg.cores));
}

static int list_guards(const struct xen_sysctl_dna_op *op, uint32_t *used)
{
    const struct dna_guard *guard;
    int rc = 0;

    for_each_dna_guard ( guard, DNA_ALL_GUARDS )
    {
        dna_guard_describe(guard, &arg.guard);
        rc = rc ?: llc_copy_out(op, used, &arg.guard, sizeof(arg.guard));
    }

    return rc;
}

static int list_guard_cores(const struct xen_sysctl_dna_op *op, uint32_t *used)
{
    const struct dna_core *core;
    int rc = 0;

    for_each_dna_core ( core )
    {
        struct xen_guard_core out = { .cpu = core->cpu };

        /* This takes no locks, so the fields may be of different moments. */
        dna_call_guards(DNA_ALL_GUARDS, get_core, core, &out);
        rc = rc ?: llc_copy_out(op, used, &out, sizeof(out));
    }

    return rc;
}

static int set_guard(const struct xen_sysctl_dna_op *op)
{
    int rc = llc_copy_in(op, &arg.guard, sizeof(arg.guard));

    if ( rc || !llc_is_terminated(arg.guard.name) ||
         !llc_is_terminated(arg.guard.parameters) )
        return rc ?: -EINVAL;

    return dna_guard_set(&arg.guard);
}

static int change_task(const struct xen_sysctl_dna_op *op)
{
    const struct xen_dna_binding *binding = &arg.binding;
    struct domain *d;
    struct vcpu *v;
    int rc = llc_copy_in(op, &arg.binding, sizeof(arg.binding));

    if ( rc )
        return rc;
    if ( (binding->flags & ~XEN_DNA_BIND_sporadic) ||
         !llc_is_terminated(binding->table) ||
         !llc_is_terminated(binding->program) )
        return -EINVAL;

    rc = llc_lock_domain(binding->domid, &d);
    if ( rc )
        return rc;

    /* vCPUs are created in order, and all of them must exist. */
    v = domain_vcpu(d, binding->vcpu);
    if ( !v || !d->vcpu[d->max_vcpus - 1] )
        rc = llc_refuse(-ENOENT, "%pd has no vCPU %u", d, binding->vcpu);
    else if ( op->cmd == XEN_DNA_OP_unbind )
        rc = dna_unbind(v);
    else if ( op->cmd == XEN_DNA_OP_set_table )
        rc = dna_set_table(v, binding->table);
    else if ( op->flags & XEN_DNA_check )
        rc = dna_check_binding(v, binding);
    else
        rc = dna_bind(v, binding);

    rcu_unlock_domain(d);

    return rc;
}

static int change(const struct xen_sysctl_dna_op *op, struct cpupool *pool)
{
    switch ( op->cmd )
    {
    case XEN_DNA_OP_load:
        return dna_load(op);

    case XEN_DNA_OP_unload:
        return dna_unload(op->name);

    case XEN_DNA_OP_bind:
    case XEN_DNA_OP_unbind:
    case XEN_DNA_OP_set_table:
        return change_task(op);

    case XEN_DNA_OP_set_policy:
        return dna_set_policy(&arg.policy, pool);

    case XEN_DNA_OP_release:
        return llc_copy_in(op, &arg.release, sizeof(arg.release)) ?:
               dna_release(&arg.release);

    case XEN_DNA_OP_set_sampling:
        return llc_copy_in(op, &arg.sample_us, sizeof(arg.sample_us)) ?:
               dna_sample_every(arg.sample_us);

    case XEN_DNA_OP_stop:
        dna_stop(op->flags & XEN_DNA_force);
        return 0;

    case XEN_GUARD_OP_set:
        return set_guard(op);

    case XEN_GUARD_OP_set_vcpu:
        return llc_copy_in(op, &arg.vcpu, sizeof(arg.vcpu)) ?:
               dna_guard_set_vcpu(&arg.vcpu);

    default:
        return -EOPNOTSUPP;
    }
}

static int dispatch(struct xen_sysctl_dna_op *op, struct cpupool *pool)
{
    uint32_t used = 0;
    int rc;

    switch ( op->cmd )
    {
    case XEN_DNA_OP_read_jobs:
        return dna_log_read(DNA_LOG_JOBS, op);

    case XEN_DNA_OP_read_samples:
        return dna_log_read(DNA_LOG_SAMPLES, op);

    case XEN_DNA_OP_read_decisions:
        return dna_log_read(DNA_LOG_DECISIONS, op);

    case XEN_DNA_OP_info:
        get_info(&arg.info);
        rc = llc_copy_out(op, &used, &arg.info, sizeof(arg.info));
        break;

    case XEN_DNA_OP_stats:
        dna_lock_caches();
        dna_get_stats(&arg.stats);
        dna_unlock_caches();
        rc = llc_copy_out(op, &used, &arg.stats, sizeof(arg.stats));
        break;

    case XEN_DNA_OP_tables:
        rc = dna_list_tables(op, &used);
        break;

    case XEN_DNA_OP_tasks:
        rc = list_tasks(op, &used);
        break;

    case XEN_DNA_OP_cores:
        rc = list_cores(op, &used);
        break;

    case XEN_GUARD_OP_list:
        rc = list_guards(op, &used);
        break;

    case XEN_GUARD_OP_get_vcpu:
        rc = dna_guard_get_vcpu(op->u.vcpu.domid, op->u.vcpu.id, &arg.vcpu) ?:
             llc_copy_out(op, &used, &arg.vcpu, sizeof(arg.vcpu));
        break;

    case XEN_GUARD_OP_cores:
        rc = list_guard_cores(op, &used);
        break;

    default:
        llc_work_begin(op);
        rc = change(op, pool);
        llc_work_end(op, rc);
        return rc;
    }

    op->size = used;

    return rc;
}

static int cf_check run(struct xen_sysctl_dna_op *op)
{
    struct cpupool *pool = NULL;
    int rc;

    if ( dna.platform.unavailable && op->cmd != XEN_DNA_OP_info )
        return llc_refuse(-ENODEV, "DNA is unavailable: %s",
                          dna.platform.unavailable);

    /* Finding the pool takes cpupool_lock, which nests outside ours. */
    if ( op->cmd == XEN_DNA_OP_set_policy )
    {
        rc = llc_copy_in(op, &arg.policy, sizeof(arg.policy));
        if ( rc || !llc_is_terminated(arg.policy.name) ||
             !llc_is_terminated(arg.policy.parameters) )
            return rc ?: -EINVAL;
        pool = cpupool_get_by_id(arg.policy.pool);
    }

    spin_lock(&llc.lock);
    rc = dispatch(op, pool);
    spin_unlock(&llc.lock);

    if ( pool )
        cpupool_put(pool);

    return rc;
}

int dna_sysctl(struct xen_sysctl_dna_op *op)
{
    return llc_run_command(op, run);
}
