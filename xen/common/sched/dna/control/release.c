/* SPDX-License-Identifier: GPL-2.0-only */
/* Starting a run: releasing the jobs of all tasks from a common start. */

#include "control.h"

#define MIN_SAMPLE_US 100

static int check_sampling(uint32_t interval_us)
{
    return interval_us && interval_us < MIN_SAMPLE_US
           ? llc_refuse(-EINVAL, "samples must be at least 100 us apart") : 0;
}

int dna_sample_every(uint32_t interval_us)
{
    int rc = check_sampling(interval_us);

    if ( !rc && interval_us )
        rc = dna.policy ? dna_log_reserve(DNA_LOG_SAMPLES) :
             llc_refuse(-EINVAL, "DNA is off: pick a policy first");
    if ( !rc )
        dna_set_sampling(interval_us);

    return rc;
}

static int check_release(const struct xen_dna_release *release)
{
    const struct dna_core *core;
    const struct dna_task *task;

    if ( release->flags & ~(XEN_DNA_RELEASE_cold | XEN_DNA_RELEASE_decisions) )
        return llc_refuse(-EINVAL, "unknown flags");
    if ( release->delay > DNA_MAX_TIME || release->duration > DNA_MAX_TIME )
        return llc_refuse(-EINVAL, "the delay and duration are at most 10^6 s");
    if ( !dna.policy )
        return llc_refuse(-EINVAL, "DNA is off: pick a policy first");
    if ( arch_llc_faults() )
        return llc_refuse(-EIO, "a CPU refused a register write: see xl dmesg");
    if ( !dna.nr_tasks )
        return llc_refuse(-EINVAL, "no vCPU is bound");

    for_each_dna_core ( core )
        for_each_dna_task ( task, core )
        {
            if ( dna_has_shut_down(task) )
                return llc_refuse(-ESRCH, "%pd has shut down: unbind or "
                                  "destroy it", task->vcpu->domain);
            if ( dna_is_unfinished(task) )
                return llc_refuse(-EBUSY, "%pv has jobs still to run",
                                  task->vcpu);
            if ( dna_pinned_cpu(task->vcpu) != core->cpu )
                return llc_refuse(-EINVAL, "%pv is no longer pinned to CPU %u: "
                                  "bind it again", task->vcpu, core->cpu);
        }

    return 0;
}

/* Give @task its jobs in a run from @start, or let it trigger them. */
static void give_jobs(struct dna_task *task,
                      const struct xen_dna_release *release, s_time_t start)
{
    const struct xen_dna_binding *binding = &task->binding;
    struct dna_jobs *jobs = &task->jobs;
    uint64_t total = release->jobs ?: ~0ULL;
    uint64_t end = min_t(uint64_t, release->duration ?: ~0ULL,
                         binding->until ?: ~0ULL);

    jobs->start = start + binding->offset;
    jobs->total = jobs->completed = 0;
    jobs->scale = jobs->last_scale = 0;

    if ( dna_is_sporadic(task) )
        task->sporadic = (struct dna_sporadic){
            .limit = total,
            .earliest = jobs->start,
            .end = end == ~0ULL ? STIME_MAX : start + end,
        };
    else if ( end == ~0ULL )
        jobs->total = total;
    else
        jobs->total = min(total, dna_jobs_between(binding->offset, end,
                                                  binding->period));
}

int dna_release(const struct xen_dna_release *release)
{
    bool decisions = release->flags & XEN_DNA_RELEASE_decisions;
    struct dna_core *core;
    struct dna_task *task;
    s_time_t start;
    int rc = check_sampling(release->sample_us) ?: check_release(release) ?:
             dna_log_reserve(DNA_LOG_JOBS) ?:
             (release->sample_us ? dna_log_reserve(DNA_LOG_SAMPLES) : 0) ?:
             (decisions ? dna_log_reserve(DNA_LOG_DECISIONS) : 0) ?:
             dna_prepare_run();

    if ( rc )
        return rc;

    if ( release->flags & XEN_DNA_RELEASE_cold )
        arch_llc_flush_caches();

    dna_lock_caches();
    dna_log_clear();
    dna_reset_stats();
    dna.log_decisions = decisions;
    dna.run++;
    dna_unlock_caches();
    dna_set_sampling(release->sample_us);
    dna_nr_dropped = 0;

    start = dna_next_multiple(NOW() + release->delay,
                              MICROSECS(dna.params.tick_us));

    for_each_dna_core ( core )
    {
        spin_lock_irq(&core->lock);
        for_each_dna_task ( task, core )
        {
            give_jobs(task, release, start);
            task->budget_until = 0;
            dna_reset_task(task);
        }
        spin_unlock_irq(&core->lock);
        cpu_raise_softirq(core->cpu, SCHEDULE_SOFTIRQ);
    }

    return 0;
}
