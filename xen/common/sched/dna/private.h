/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * DNA: jobs for RTDS, with cache ways and memory bandwidth reallocated among
 * the cores every tick.  It manages one cpupool, whose CPUs share one cache.
 *
 * Locks, outermost first:
 *
 * dna.lock          Serialises the operator's changes.  Nests inside
 *                   cpupool_lock, and is held while memory is allocated.
 * dna.decider_lock  The policy, its state, the masks and all cursors.  A task
 *                   cannot be unbound, nor its table freed, while it is held.
 * RTDS's pool lock  Housekeeping budgets.  Never held with decider_lock.
 * core->lock        One core and the tasks bound to it.  One at a time.
 * log->lock         One log.
 *
 * The first two are taken with interrupts on, and the others with them off.
 */

#ifndef __DNA_PRIVATE_H__
#define __DNA_PRIVATE_H__

#include <xen/dna.h>
#include <xen/list.h>
#include <xen/softirq.h>
#include <xen/spinlock.h>
#include <xen/timer.h>

#include <asm/dna.h>

#include "../private.h"
#include "alloc/jobs.h"
#include "alloc/masks.h"
#include "alloc/policy.h"

#define DNA_MAX_CORE_TASKS  64
#define DNA_MAX_TIME        SECONDS(1000000)

/* Class 0 is dom0's, and that of everything else that is not a job. */
#define DNA_BACKGROUND      0

struct dna_loaded {
    unsigned int tasks;
    unsigned int bytes;
    bool forced;
    struct dna_table table;         /* last: its arrays follow it */
};

/* Housekeeping time, until the end of the present period. */
struct dna_allowance {
    s_time_t left, until;
};

/* Every vCPU of a domain that has ever had a task has one of these. */
struct dna_task {
    struct vcpu *vcpu;
    struct dna_core *core;          /* NULL unless bound */
    struct list_head on_core;
    struct xen_dna_binding binding;
    struct dna_loaded *loaded;      /* may be NULL */
    struct dna_cursor *cursor;      /* if there is a table */

    struct dna_jobs jobs;
    uint64_t missed;
    bool failing;
    s_time_t budget_left, budget_until;
    struct dna_allowance housekeeping;
    s_time_t last_chore;            /* when it last got to use it */

    /* The head job.  All zero until the guest begins it. */
    bool begun;
    s_time_t start, execution;
    struct dna_counts counts;
};

/* Lives until the domain is freed, so no reader needs to hold a reference. */
struct dna_domain {
    unsigned int nr_bound;
    struct dna_task tasks[];
};

/* What a core last told the decider. */
struct dna_snapshot {
    struct dna_task *task;          /* NULL if it has no job */
    uint64_t job, instructions;
    s_time_t time;
    s_time_t deadline;              /* virtual, if the policy needs slack */
};

struct dna_core {
    spinlock_t lock;
    unsigned int index, cpu;
    bool active;                    /* changed only by its own CPU */
    struct list_head tasks;
    unsigned int nr_tasks;

    struct dna_task *job;           /* the runnable job that EDF chose */
    struct dna_task *current_task;  /* on the CPU, or held off by throttling */
    struct dna_task *chore;         /* running on its housekeeping budget */
    struct dna_allowance housekeeping;
    s_time_t accounted;
    unsigned int class;

    struct dna_snapshot published;
    bool wants_decision;

    /* Misses in this tick.  A budget of zero is no limit. */
    uint32_t budget, next_budget;
    uint64_t used, allowed;
    bool throttled;

    struct timer tick, sampler;
    struct dna_core_stats {
        uint64_t misses, interrupts, throttles, throttled_time;
    } stats;
} __cacheline_aligned;

struct dna {
    spinlock_t lock;
    struct dna_platform platform;
    struct xen_dna_policy params;
    struct dna_loaded *tables[XEN_DNA_MAX_TABLES];
    unsigned int nr_tasks;
    unsigned int nr_dropped;        /* tasks that lost jobs since the release */

    /* Set while there are tasks or a policy.  Its CPUs cannot leave. */
    struct cpupool *pool;
    cpumask_t cpus;
    unsigned int nr_cores;
    struct dna_core cores[DNA_MAX_CORES];

    spinlock_t decider_lock;
    const struct dna_policy *policy;    /* NULL when off */
    struct dna_state state;
    struct dna_share shares[DNA_MAX_CORES];
    bool log_decisions;

    unsigned int sample_us;
    unsigned long ticked;           /* cores that have published this tick */
};

extern struct dna dna;
DECLARE_PER_CPU(struct dna_core *, dna_core);

#define for_each_dna_core(core) \
    for ( (core) = dna.cores; (core) < dna.cores + dna.nr_cores; (core)++ )
#define for_each_dna_task(task, core) \
    list_for_each_entry ( task, &(core)->tasks, on_core )

static inline struct dna_task *dna_task_of(const struct vcpu *v)
{
    struct dna_domain *dd = ACCESS_ONCE(v->domain->dna);

    return dd ? &dd->tasks[v->vcpu_id] : NULL;
}

static inline bool dna_has_jobs_left(const struct dna_task *task)
{
    return task->jobs.completed < task->jobs.total;
}

/* Forget the head job's progress. */
static inline void dna_task_reset(struct dna_task *task)
{
    task->begun = false;
    task->start = task->execution = 0;
    task->counts = (struct dna_counts){ };
}

/* The first multiple of @step after @time. */
static inline s_time_t dna_next_multiple(s_time_t time, s_time_t step)
{
    return time - time % step + step;
}

/* core.c.  These three are for the core's own CPU, with its lock held. */
void dna_account(struct dna_core *core, s_time_t now);
void dna_publish(struct dna_core *core, s_time_t now);
void dna_sample(const struct dna_task *task, int32_t status, s_time_t now);
void dna_cores_start(void);
void dna_cores_stop(void);
void dna_set_sampling(unsigned int interval_us);
void dna_restart_ticks(void);
void dna_request_decision(void);
void cf_check dna_alarm(void);
void cf_check dna_softirq(void);

/* decide.c */
void dna_decide(void);
void dna_reset_masks(void);
void dna_reset_stats(void);
void dna_get_stats(struct xen_dna_stats *stats);
void dna_get_core(struct dna_core *core, struct xen_dna_core *out);

/* log.c */
enum dna_log_id { DNA_LOG_JOBS, DNA_LOG_SAMPLES, DNA_LOG_DECISIONS };
int dna_log_reserve(enum dna_log_id id);
void dna_log_clear(void);
void dna_log_append(enum dna_log_id id, const void *record);
int dna_log_read(enum dna_log_id id, struct xen_sysctl_dna_op *op);

/* The rest need dna.lock. */

/* sysctl.c: record why the present command fails, and return @rc. */
int dna_refuse(int rc, const char *fmt, ...)
    __attribute__((format(printf, 2, 3)));

/* pool.c */
int dna_attach(struct cpupool *pool);
void dna_detach_if_unused(void);
int dna_set_policy(const struct xen_dna_policy *params, struct cpupool *pool);
int dna_prepare_run(void);

/* tables.c */
int dna_load(const uint8_t *file, size_t size, const char *name, bool force);
int dna_unload(const char *name);
struct dna_loaded *dna_find_table(const char *name);
int dna_check_table(const struct dna_loaded *loaded,
                    const struct xen_dna_policy *params);

/* tasks.c */
int dna_check_binding(const struct vcpu *v, const struct xen_dna_binding *b);
int dna_bind(struct vcpu *v, const struct xen_dna_binding *binding);
int dna_unbind(struct vcpu *v);
int dna_release(const struct xen_dna_release *release);
void dna_stop(bool drop);

#endif /* __DNA_PRIVATE_H__ */
