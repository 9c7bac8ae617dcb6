/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * SCHEDOP_dna_job, with which a guest triggers, begins and ends its jobs.  Any
 * guest may call it at any rate.  It takes constant time, touches only a task
 * of the caller's domain, and ends at most one job for each release.
 */

#include <xen/guest_access.h>

#include "runtime.h"

static void begin_job(struct dna_task *task, struct xen_dna_job *op,
                      s_time_t now)
{
    if ( !dna_has_jobs_left(task) && !dna_takes_triggers(task, now) )
        return;

    op->job = task->jobs.completed;
    memcpy(op->program, task->binding.program, sizeof(op->program));

    if ( !dna_has_jobs_left(task) )
    {
        op->state = XEN_DNA_STATE_event;
        return;
    }

    if ( !dna_head_is_released(&task->jobs, now) )
    {
        op->state = XEN_DNA_STATE_wait;
        op->wait = dna_head_release(&task->jobs) - now;
        return;
    }

    op->state = XEN_DNA_STATE_run;
    op->wait = now - dna_head_release(&task->jobs);
    if ( task->head.begun )
        return;

    task->head.start = now;
    task->head.begun = true;
    TRACE_TIME(TRC_DNA_JOB_BEGIN, task->binding.domid, task->binding.vcpu,
               op->job);
}

static void end_job(struct dna_task *task, int32_t status, s_time_t now)
{
    struct xen_dna_job_record record = {
        .domid = task->binding.domid,
        .vcpu = task->binding.vcpu,
        .cpu = task->core->cpu,
        .job = task->jobs.completed,
        .release = dna_head_release(&task->jobs),
        .deadline = dna_head_deadline(&task->jobs),
        .start = task->head.start,
        .finish = now,
        .execution = task->head.execution,
        .instructions = task->head.counts.instructions,
        .references = task->head.counts.references,
        .misses = task->head.counts.misses,
        .traffic = task->head.counts.traffic,
        .status = status,
        .response = task->head.response,
    };

    dna_log_append(DNA_LOG_JOBS, &record);
    TRACE_TIME(TRC_DNA_JOB_END, record.domid, record.vcpu, record.job,
               (now - record.release) / MICROSECS(1), now > record.deadline);
    if ( dna.sample_us )
        dna_log_sample(task, true, status, now);

    if ( task->table && !status )
        dna_learn_length(&task->jobs, task->table, record.instructions);

    task->missed += record.finish > record.deadline;
    task->failed += !!status;
    task->jobs.completed++;
    task->head = (struct dna_head_job){ };
    dna_place_head(task);
    dna_begin_response(task, now);
    if ( !dna_head_is_released(&task->jobs, now) )
        dna_clear_overrun(task);
    dna_call_guards(DNA_ALL_GUARDS, job_end, task);

    task->housekeeping.resting = true;

    /* The task's next job has a later deadline, so the core must pick again. */
    if ( task->core->edf.job == task )
        task->core->edf.job = NULL;
    task->core->decider.kept_until = now + 2 * dna_brief_idle_ns(task->table);
    cpu_raise_softirq(task->core->cpu, SCHEDULE_SOFTIRQ);
}

static int job_op(struct dna_task *task, struct xen_dna_job *op)
{
    struct dna_core *core = task ? ACCESS_ONCE(task->core) : NULL;
    int rc = op->op == XEN_DNA_JOB_end ? -ENOENT : 0;

    if ( !core )
        return rc;

    spin_lock_irq(&core->lock);

    if ( task->core == core && core->active )
    {
        s_time_t now = NOW();

        /*
         * Only the core's own CPU can account, and the vCPU may have been
         * pinned to another since it was bound.
         */
        if ( core->cpu == smp_processor_id() )
            dna_account(core, now);

        if ( op->op == XEN_DNA_JOB_begin )
            begin_job(task, op, now);
        else if ( task->head.begun )
        {
            /* Another CPU, with a clock just ahead, may have updated it. */
            dna_update_response(task, now);
            end_job(task, op->status,
                    dna_head_release(&task->jobs) + task->head.age);
            rc = 0;
        }
    }

    spin_unlock_irq(&core->lock);

    return rc;
}

int dna_job_op(XEN_GUEST_HANDLE_PARAM(void) arg)
{
    struct xen_dna_job op;
    int rc;

    if ( copy_from_guest(&op, arg, 1) )
        return -EFAULT;

    if ( op.op == XEN_DNA_JOB_trigger )
    {
        const struct vcpu *v = domain_vcpu(current->domain, op.vcpu);

        return dna_trigger(v ? dna_task_of(v) : NULL);
    }

    if ( op.vcpu || (op.op != XEN_DNA_JOB_begin && op.op != XEN_DNA_JOB_end) )
        return -EINVAL;

    op = (struct xen_dna_job){
        .op = op.op, .status = op.status, .state = XEN_DNA_STATE_idle,
    };
    rc = job_op(dna_task_of(current), &op);

    return op.op == XEN_DNA_JOB_begin && copy_to_guest(arg, &op, 1) ? -EFAULT
                                                                    : rc;
}
