/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * DNA: jobs for RTDS, with cache ways and memory bandwidth reallocated among
 * the cores every tick.  It manages whole cpupools, but allocates by cache:
 * pools in one socket share an allocator, and a pool across two has two.
 *
 * Its layers, each of which uses only those below it:
 *
 * control/   The operator's commands.
 * guards/    Mechanisms beside the policy, a file each.  See runtime/guard.h.
 * runtime/   What runs at each tick and task switch.  This file has its data.
 * alloc/     Tables and policies, in freestanding C.
 * xen/llc.h  The cache's ways and classes, which DNA shares with vCAT.
 *
 * Locks, outermost first:
 *
 * llc.lock          Serialises the operator's changes.  Nests inside
 *                   cpupool_lock, and is held while memory is allocated.
 * cache->lock       Its allocator's state, masks and cursors.  A task cannot
 *                   be unbound, nor its table changed, while it is held.
 *                   Changing the policy takes all of them, in order.
 * RTDS's pool lock  Housekeeping budgets, and what guards keep for choosing
 *                   among vCPUs.  Never held with cache->lock.
 * core->lock        One core and the tasks bound to it.  One at a time.
 * log->lock         One log.
 *
 * The first two are taken with interrupts on, and the others with them off.
 */

#ifndef __DNA_STATE_H__
#define __DNA_STATE_H__

#include <xen/dna.h>
#include <xen/list.h>
#include <xen/llc.h>
#include <xen/softirq.h>
#include <xen/timer.h>

#include <asm/dna.h>

#include "../../private.h"
#include "../alloc/jobs.h"
#include "../alloc/policy.h"

#define DNA_MAX_TIME        SECONDS(1000000)

/* Less time than this would all be spent on the context switch. */
#define DNA_MIN_SLICE       MICROSECS(10)

/* With fewer lines a tick, the overshoot of a late interrupt would dominate. */
#define DNA_MIN_BUDGET      32U

/* Costs are counted in 16 buckets to each power of two, so within 6.25%. */
#define DNA_COST_BITS       4
#define DNA_COST_BUCKETS    ((32 - DNA_COST_BITS + 1) << DNA_COST_BITS)

/* The housekeeping time that is @left, @until the end of the present period. */
struct dna_allowance {
    s_time_t left, until;
};

/* housekeeping.c, for one vCPU.  See xen/dna-vcpu.h for who changes it. */
struct dna_housekeeping {
    struct dna_allowance allowance;
    s_time_t slice;                 /* how much of that it may use at once */
    s_time_t last;                  /* when it last began housekeeping */
    bool called;                    /* a sibling or a device may wait for it */

    /* It has not run since it blocked or ended a job, so it holds no lock. */
    bool resting;
};

/* How far a task has overrun.  A lower value gets its core first. */
enum dna_overrun {
    DNA_IN_BOUNDS,
    DNA_OVER_SHARE,     /* no table, late, and past an equal part of the core */
    DNA_TOO_LONG,       /* past its table, or with none its whole deadline */
};

/* A task's oldest unfinished job.  It is zeroed when that job ends. */
struct dna_head_job {
    /* What it has had of its core, even before the guest began it. */
    struct dna_usage {
        s_time_t time;
        uint64_t instructions;
        struct dna_share min_share;     /* zeros until it has had a share */
    } usage;

    /* response.c: where the first @age nanoseconds since its release went. */
    s_time_t age;
    struct xen_dna_response response;

    /* Set by the guest's XEN_DNA_JOB_begin.  The rest count from then on. */
    bool begun;
    s_time_t start, execution, throttled;
    struct dna_counts counts;
};

/*
 * sporadic.c.  A sporadic task's jobs.total counts the jobs that have been
 * triggered, and its jobs.start moves to give the head job its own release.
 */
struct dna_sporadic {
    uint64_t limit;                 /* on jobs.total; zero if it is periodic */
    s_time_t earliest, end;         /* of the next job's release */
    s_time_t releases[XEN_DNA_MAX_BACKLOG];     /* a ring, by job number */
};

/* Every vCPU of a domain that has ever had a task has one of these. */
struct dna_task {
    struct vcpu *vcpu;
    struct dna_core *core;          /* NULL unless bound */
    struct list_head on_core;
    struct xen_dna_binding binding;
    /* It may be NULL.  Changing it takes the cache's lock and the core's. */
    struct dna_table *table;
    struct dna_cursor *cursor;      /* valid if there is a table */

    struct dna_jobs jobs;
    struct dna_sporadic sporadic;
    uint64_t missed, failed;        /* of the jobs that have ended */
    uint64_t dropped;               /* jobs dropped after their release */

    /* edf.c */
    s_time_t budget_left, budget_until;     /* of binding.budget */
    s_time_t queued, turn_left;     /* its turn among contained tasks */
    /* Whether RTDS offered it at its core's last pick, and the one before. */
    bool runnable, was_runnable;

    /* overrun.c raises @overrun.  It is cleared when the backlog is empty. */
    enum dna_overrun overrun;
    uint64_t overruns;
    s_time_t away;                  /* late and not runnable, in this backlog */

    struct dna_housekeeping housekeeping;
    struct dna_head_job head;
};

/* Lives until the domain is freed, so no reader needs to hold a reference. */
struct dna_domain {
    unsigned int nr_bound;
    const struct dna_task *last_blocked;    /* in a job; it may have woken */
    struct dna_task tasks[];
};

/* edf.c: what the core is running.  Each pick sets all of it. */
struct dna_core_edf {
    struct dna_task *job;           /* the runnable job that EDF chose */
    struct dna_task *current_task;  /* on the CPU, or held off by throttling */
    struct dna_task *housekeeper;   /* running on its housekeeping budget */
    struct dna_allowance housekeeping;
    uint64_t housekeeping_lines;    /* its traffic since the last pick */
    s_time_t picked;                /* the time of that pick */
    unsigned int class;

    /* Set while @job outranks other vCPUs, so RTDS sends them elsewhere. */
    bool taken;
    bool idle;                      /* it has no job, and runs nothing else */
};

/* What a core last told the decider. */
struct dna_snapshot {
    struct dna_task *task;          /* NULL if it has no job */
    uint64_t job, instructions;
    uint64_t position;              /* in its table, as the policy sees it */
    s_time_t time, release;
    s_time_t deadline;              /* virtual, if the policy needs slack */
    uint32_t demand;                /* if the policy needs that */
    s_time_t spare;                 /* likewise, if the tasks are guaranteed */

    /* Set by the core when its job changes, and cleared by the decider. */
    bool fresh;
};

/* decide.c: the core's side of deciding. */
struct dna_core_decider {
    const struct dna_task *decided_for;     /* by the last decision */
    s_time_t kept_until;            /* when a job that left loses its share */

    /* Set by whoever needs a decision, and cleared by the core's softirq. */
    bool wanted;

    /* Changes of job, and time spent deciding, since the last tick. */
    unsigned int switches;
    s_time_t time;
};

/* throttle.c: the cache lines that the core may move to and from memory. */
struct dna_core_throttle {
    /* For each tick, or zero for no limit.  The decider sets @next_budget. */
    uint32_t budget, next_budget;
    uint64_t used, allowed;         /* in this tick */

    /* Set once @allowed is used up, and cleared when the core gets more. */
    bool throttled;
    const struct dna_task *spender; /* the job that used it up, if any */
};

/* traffic.c, in cache lines. */
struct dna_core_traffic {
    uint64_t misses, lines;         /* recent misses, and what they cost */
    uint64_t ahead;                 /* charged, but not yet monitored */
};

/* guard.c: what the runtime needs to know of the guards on this core. */
struct dna_core_guard {
    uint8_t on;                     /* the core's own copy of dna.guards_on */
    uint8_t flags;                  /* DNA_GUARD_*, of all of those together */

    /*
     * Every pick clears both of these, and a guard's choose() may then set one:
     * the vCPU that it chose is on background time, or it left the core idle
     * although background work is waiting.
     */
    bool in_background, held;
};

struct dna_core {
    spinlock_t lock;
    struct cpupool *pool;           /* NULL if this slot is free */
    struct dna_cache *cache;
    unsigned int id;                /* in dna.cores[] */
    unsigned int index;             /* in its cache's cores[] */
    unsigned int cpu;

    /* Set and cleared by its own CPU, as DNA is turned on and off. */
    bool active;

    struct dna_core_guard guard;
    struct list_head tasks;
    unsigned int nr_tasks;
    s_time_t accounted;             /* when dna_account() last ran */

    /* response.c.  Changing @share takes the cache's lock too. */
    s_time_t xen_since;             /* zero unless Xen is at its own work */
    struct dna_share share;         /* as the last decision left it */

    struct dna_core_edf edf;
    struct dna_snapshot published;
    struct dna_core_decider decider;
    struct dna_core_throttle throttle;
    struct dna_core_traffic traffic;

    s_time_t next_tick;             /* STIME_MAX while it has nothing to run */
    struct timer tick, sampler;
    struct dna_core_stats {
        uint64_t misses, interrupts, throttles, throttled_time, ticks;
        uint64_t traffic, monitored, xen_time;
    } stats;
} __cacheline_aligned;

/* One allocator.  Its cores change only while there is no policy. */
struct dna_cache {
    spinlock_t lock;
    unsigned int id;                /* as arch_llc_cache_id() gives it */
    unsigned int nr_cores;
    struct dna_core *cores[DNA_MAX_CORES];
    s_time_t decided;               /* the end of the last tick decided for */

    struct dna_state state;
    struct dna_share shares[DNA_MAX_CORES];
    uint32_t owned[DNA_MAX_CORES];  /* masks; zero for a core with no share */
    uint32_t *written;              /* its row of llc.masks[] */
    bool was_busy;                  /* the last decision had a job */

    struct dna_costs {
        uint64_t decisions, mask_writes, illegal;
        uint64_t total, max;
        uint64_t buckets[DNA_COST_BUCKETS];
    } costs;
} __cacheline_aligned;

/* The control layer changes this, under llc.lock. */
struct dna {
    struct dna_platform platform;
    unsigned int nr_tasks;

    /* Changing any of these three takes every cache's lock too. */
    const struct dna_policy *policy;    /* NULL when DNA is off */
    unsigned int guards_on;             /* a bit for each, by its id */
    struct xen_dna_policy params;

    unsigned int run;               /* how many releases there have been */
    bool log_decisions;
    unsigned long next_decision;
    unsigned int sample_us;

    /* Those of each pool with tasks or the policy.  They cannot leave it. */
    cpumask_t cpus;
    struct dna_core cores[DNA_MAX_CORES];
    unsigned int nr_caches;
    struct dna_cache caches[LLC_MAX_CACHES];
};

extern struct dna dna;
DECLARE_PER_CPU(struct dna_core *, dna_core);

static inline struct dna_core *dna_core_at(unsigned int cpu)
{
    return cpu < nr_cpu_ids ? per_cpu(dna_core, cpu) : NULL;
}

/* The first two need llc.lock. */
#define for_each_dna_core(core)                                     \
    for ( (core) = dna_core_at(cpumask_first(&dna.cpus)); (core);   \
          (core) = dna_core_at(cpumask_next((core)->cpu, &dna.cpus)) )
#define for_each_dna_cache(cache) \
    for ( (cache) = dna.caches; (cache) < dna.caches + dna.nr_caches; \
          (cache)++ )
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

static inline bool dna_is_sporadic(const struct dna_task *task)
{
    return task->binding.flags & XEN_DNA_BIND_sporadic;
}

/* Is it a sporadic task that may still be given another job? */
static inline bool dna_takes_triggers(const struct dna_task *task, s_time_t now)
{
    const struct dna_sporadic *sporadic = &task->sporadic;

    return task->jobs.total < sporadic->limit &&
           max(now, sporadic->earliest) < sporadic->end;
}

static inline bool dna_awaits_trigger(const struct dna_task *task, s_time_t now)
{
    return !dna_has_jobs_left(task) && dna_takes_triggers(task, now);
}

static inline bool dna_is_unfinished(const struct dna_task *task)
{
    return dna_has_jobs_left(task) || dna_takes_triggers(task, NOW());
}

/* The first multiple of @step after @time. */
static inline s_time_t dna_next_multiple(s_time_t time, s_time_t step)
{
    return time - time % step + step;
}

static inline s_time_t dna_tick_ns(void)
{
    return MICROSECS(ACCESS_ONCE(dna.params.tick_us));
}

/* Megabytes a second times microseconds is bytes. */
static inline uint32_t dna_lines_per_tick(uint64_t mbps)
{
    return mbps * dna.params.tick_us / DNA_LINE_BYTES;
}

/* Have the core pick again no later than @when. */
static inline void dna_wake_at(struct dna_pick *pick, s_time_t when)
{
    pick->until = min(pick->until, when);
}

/* Have @core decide for its cache soon. */
static inline void dna_want_decision(struct dna_core *core)
{
    core->decider.wanted = true;
    smp_wmb();
    cpu_raise_softirq(core->cpu, DNA_SOFTIRQ);
}

#endif /* __DNA_STATE_H__ */
