/* SPDX-License-Identifier: MIT */
/*
 * Dynamic allocation of cache and memory bandwidth (DNA) for RTDS.
 *
 * Every structure has the same layout for 32-bit and 64-bit callers.  Times
 * are nanoseconds of Xen's system time unless their name says otherwise.
 * Names end in NUL.  Padding and unknown flags must be zero.
 */

#ifndef __XEN_PUBLIC_DNA_H__
#define __XEN_PUBLIC_DNA_H__

#define XEN_DNA_NAME_SIZE       32
#define XEN_DNA_CPU_SIZE        48
#define XEN_DNA_REASON_SIZE     256
#define XEN_DNA_MAX_CORES       16
#define XEN_DNA_MAX_TABLES      64
#define XEN_DNA_MAX_TASKS       256
#define XEN_DNA_MAX_TABLE_SIZE  (2 << 20)

/*
 * The guest's side: HYPERVISOR_sched_op(SCHEDOP_dna_job, struct xen_dna_job *),
 * about the calling vCPU unless it is a trigger.  It never blocks.
 */
#define SCHEDOP_dna_job         0x444e41

/* Begin the oldest released job.  Asking again gives the same job. */
#define XEN_DNA_JOB_begin       1
/* Complete it.  -ENOENT if none has begun, or the operator dropped it. */
#define XEN_DNA_JOB_end         2
/*
 * Ask for a job of the sporadic task on @vcpu of the caller's domain.  It is
 * released now, or if that is later one period after the last.  Until then,
 * further triggers merge into it.  They also merge into the newest job if
 * XEN_DNA_MAX_BACKLOG have not ended.  So after a return of 0, a job will
 * begin.  -ENOENT if @vcpu is not a sporadic task that can be given one.
 */
#define XEN_DNA_JOB_trigger     3

#define XEN_DNA_MAX_BACKLOG     16

#define XEN_DNA_STATE_idle      0   /* no release is due: ask again soon */
#define XEN_DNA_STATE_wait      1   /* the next release is @wait from now */
#define XEN_DNA_STATE_run       2   /* job @job has begun, @wait after release */
#define XEN_DNA_STATE_event     3   /* job number @job needs a trigger */

struct xen_dna_job {
    uint32_t op;                        /* IN */
    int32_t status;                     /* IN, end: for the job log */
    uint32_t state;                     /* OUT, begin */
    uint32_t vcpu;                      /* IN, trigger; otherwise zero */
    uint64_t job;                       /* OUT, begin */
    uint64_t wait;                      /* OUT, begin */
    char program[XEN_DNA_NAME_SIZE];    /* OUT, begin: as given when bound */
};

/*
 * The operator's side: the commands of XEN_SYSCTL_dna_op, with what each has
 * in its data buffer.  A command that fails changes nothing.
 */
#define XEN_DNA_OP_info         1   /* OUT: xen_dna_info */
#define XEN_DNA_OP_load         2   /* IN: a table file; optional name */
#define XEN_DNA_OP_unload       3   /* name */
#define XEN_DNA_OP_tables       4   /* OUT: xen_dna_table[] */
#define XEN_DNA_OP_bind         5   /* IN: xen_dna_binding */
#define XEN_DNA_OP_unbind       6   /* IN: xen_dna_binding (domid, vcpu) */
#define XEN_DNA_OP_tasks        7   /* OUT: xen_dna_task[] */
#define XEN_DNA_OP_set_policy   8   /* IN: xen_dna_policy */
#define XEN_DNA_OP_release      9   /* IN: xen_dna_release */
#define XEN_DNA_OP_stop         10
#define XEN_DNA_OP_cores        11  /* OUT: xen_dna_core[] */
#define XEN_DNA_OP_stats        12  /* OUT: xen_dna_stats */
#define XEN_DNA_OP_read_jobs    13  /* OUT: xen_dna_job_record[] */
#define XEN_DNA_OP_read_samples 14  /* OUT: xen_dna_sample[] */
#define XEN_DNA_OP_read_decisions 15 /* OUT: xen_dna_decision[] */
/* vcat.h and guards.h have 16 to 23. */
#define XEN_DNA_OP_set_table    24  /* IN: xen_dna_binding (domid, vcpu, table) */
#define XEN_DNA_OP_set_sampling 25  /* IN: uint32_t, as a release's sample_us */

/* load: accept another platform's table.  stop: drop released jobs too. */
#define XEN_DNA_force           (1U << 0)
/* bind: check all that does not depend on the vCPU's CPU, and stop there. */
#define XEN_DNA_check           (1U << 1)
/* load: take the place of any table of that name, even while its tasks run. */
#define XEN_DNA_replace         (1U << 2)
/* load: a learnt table's XEN_DNA_TABLE_*.  Zero gives XEN_DNA_TABLE_learnt. */
#define XEN_DNA_state_mask      (7U << 3)

/* A table's state is only for people to see.  Xen does not act on it. */
#define XEN_DNA_TABLE_none      0
#define XEN_DNA_TABLE_profiled  1
#define XEN_DNA_TABLE_learning  2
#define XEN_DNA_TABLE_learnt    3
#define XEN_DNA_TABLE_drifted   4

#define XEN_DNA_NO_POOL         0xffffffffU
#define XEN_DNA_NO_DOMAIN       0xffffU

struct xen_dna_share {
    uint16_t cpu, ways, bandwidth, pad;
};

#define XEN_DNA_POLICY_no_prefetch  (1U << 0)   /* on the tasks' CPUs */
#define XEN_DNA_POLICY_count_xen    (1U << 1)   /* ring 0's misses too */

struct xen_dna_policy {
    char name[XEN_DNA_NAME_SIZE];       /* "off" gives stock RTDS */
    char parameters[XEN_DNA_REASON_SIZE];   /* its own: "NAME=VALUE ..." */
    uint32_t pool;
    uint32_t min_ways, min_bandwidth;
    uint32_t bandwidth;                 /* partitions in all */
    uint32_t unit_mbps;                 /* the size of one, in 10^6 bytes/s */
    uint32_t tick_us;
    uint32_t housekeeping_us, housekeeping_period_us;
    uint32_t reserved_ways;             /* top ways that no job gets */
    uint32_t reserved_bandwidth;        /* partitions that no job gets */
    uint32_t flags;
    uint32_t nr_shares;                 /* for "static" */
    struct xen_dna_share shares[XEN_DNA_MAX_CORES];
};

#define XEN_DNA_INFO_inclusive      (1U << 0)   /* the cache holds L2's lines */
#define XEN_DNA_INFO_speedstep      (1U << 1)
#define XEN_DNA_INFO_turbo          (1U << 2)
#define XEN_DNA_INFO_knows_prefetch (1U << 3)   /* Xen can turn them off */
#define XEN_DNA_INFO_prefetch       (1U << 4)   /* firmware left some on */
#define XEN_DNA_INFO_stuck_prefetch (1U << 5)   /* some cannot be turned off */
#define XEN_DNA_INFO_holds_uncore   (1U << 6)   /* at one frequency, while on */
#define XEN_DNA_INFO_monitors       (1U << 7)   /* each core's memory traffic */
#define XEN_DNA_INFO_charges_late   (1U << 8)   /* it adds to what is charged */

/* The traffic that a budget covers.  Zero if that is unknown. */
#define XEN_DNA_COUNTED_guest       (1U << 0)   /* the guest's misses */
#define XEN_DNA_COUNTED_xen         (1U << 1)   /* and Xen's */
#define XEN_DNA_COUNTED_write_backs (1U << 2)   /* write-backs and prefetches */
#define XEN_DNA_COUNTED_streaming   (1U << 3)   /* non-temporal stores */

struct xen_dna_info {
    char unavailable[XEN_DNA_REASON_SIZE];  /* empty if DNA can be used */
    char policies[XEN_DNA_REASON_SIZE];     /* separated by spaces */
    char cpu[XEN_DNA_CPU_SIZE];
    uint32_t ways, way_kib, classes, shared_ways;
    uint32_t model;                     /* within Intel's family 6 */
    uint32_t least_ways;                /* the fewest that a mask may have */
    uint32_t flags;
    uint32_t faults;                    /* register writes that CPUs refused */
    uint32_t tasks, unfinished;         /* those with jobs still to run */
    uint32_t dropped;                   /* tasks that lost jobs since release */
    uint32_t failing;                   /* tasks with a job that failed */
    uint32_t counted;                   /* XEN_DNA_COUNTED_* */
    uint32_t run;                       /* how many releases there have been */
    uint32_t sample_us, pad;
    uint64_t samples;                   /* the number of the next */
    uint64_t now;
    struct xen_dna_policy policy;
};

struct xen_dna_table {
    char name[XEN_DNA_NAME_SIZE];
    char cpu[XEN_DNA_CPU_SIZE];         /* empty if the origin is unknown */
    uint32_t ways, bandwidth, phases;
    uint32_t bytes;                     /* of Xen's memory */
    uint32_t tasks;
    uint32_t counted;                   /* while it was measured */
    uint32_t state;                     /* XEN_DNA_TABLE_* */
    uint32_t drifts;                    /* times that it has entered drifted */
    uint64_t replaced;                  /* times since its name was loaded */
    uint64_t worst;                     /* run time with the whole machine */
};

/* Its jobs are triggered by the guest, at least a period apart. */
#define XEN_DNA_BIND_sporadic   (1U << 0)

struct xen_dna_binding {
    uint16_t domid, vcpu;
    uint32_t flags;
    char table[XEN_DNA_NAME_SIZE];      /* may be empty */
    char program[XEN_DNA_NAME_SIZE];    /* passed on to the guest */
    uint64_t period, deadline;
    uint64_t budget;                    /* in each period; zero for no limit */
    uint64_t offset;                    /* of the first release */
    uint64_t until;                     /* when releases end; zero for never */
};

struct xen_dna_task {
    struct xen_dna_binding binding;
    uint32_t cpu;
    uint16_t state;                     /* its table's XEN_DNA_TABLE_* */
    uint16_t finished;                  /* it has no job, and can get none */
    uint64_t released;
    uint64_t completed, failed;         /* ended with status zero, or another */
    uint64_t missed;                    /* deadlines, even of unfinished jobs */
    uint64_t overruns;                  /* times that it began to overrun */
    uint64_t instructions;              /* of the job under way */
};

#define XEN_DNA_RELEASE_cold        (1U << 0)   /* empty the caches first */
#define XEN_DNA_RELEASE_decisions   (1U << 1)   /* log every decision */

struct xen_dna_release {
    uint64_t delay;
    uint64_t duration;                  /* of releases; zero for no limit */
    uint64_t jobs;                      /* for each task; zero for no limit */
    uint32_t sample_us;                 /* zero for no samples */
    uint32_t flags;
};

struct xen_dna_core {
    uint16_t cpu, domid, vcpu, throttled;
    uint16_t ways, bandwidth;
    uint32_t mask;
    uint64_t budget;                    /* lines a tick; zero for no limit */
    uint64_t instructions;              /* of the running job */
    /* Since the last release: */
    uint64_t misses, interrupts, throttles, throttled_time;
    uint64_t traffic, monitored;        /* lines: as charged, and as MBM saw */
    uint64_t xen_time;                  /* in softirqs and counter interrupts */
};

/* Since the last release. */
struct xen_dna_stats {
    uint64_t decisions;
    uint64_t cost_mean, cost_p99, cost_max;
    uint64_t mask_writes, throttles, interrupts;
    uint64_t ticks;                     /* on all cores */
    uint64_t illegal;                   /* decisions that Xen had to replace */
};

/* The first seven add up to the time from a job's release to its finish. */
struct xen_dna_response {
    uint64_t queued;                    /* behind its task's earlier job */
    uint64_t preempted;                 /* ready, but not chosen */
    uint64_t blocked;                   /* its vCPU was not runnable */
    uint64_t throttled;                 /* it held a throttled core */
    uint64_t xen;                       /* Xen took the core from it */
    uint64_t housekeeping;              /* another vCPU's housekeeping did */
    uint64_t running;
    /* Its core's share, integrated over @running and @throttled. */
    uint64_t ways, bandwidth;
    uint64_t preemptions;               /* after the guest began it */
};

struct xen_dna_job_record {
    uint16_t domid, vcpu, cpu, pad;
    uint64_t job;
    uint64_t release, deadline, start, finish;
    uint64_t execution;                 /* running or throttled */
    uint64_t instructions, references, misses;
    uint64_t traffic;                   /* lines charged to the budget */
    int32_t status;
    uint32_t pad2;
    struct xen_dna_response response;
};

/* Totals since the job began.  Its last sample is taken as it ends. */
struct xen_dna_sample {
    uint16_t domid, vcpu, cpu;
    uint16_t last;                      /* 1 in a job's last sample */
    uint64_t job;
    uint64_t time, execution;
    uint64_t throttled;                 /* a part of @execution */
    uint64_t instructions, references, misses, traffic;
    uint64_t preemptions;
    int32_t status;                     /* zero except in a job's last sample */
    uint32_t mask;                      /* its core's ways, at @time */
    uint32_t run, pad;                  /* as in xen_dna_info */
};

/* One core's input to a decision, and what it got. */
struct xen_dna_decision {
    uint16_t domid, vcpu, cpu, pad;
    uint64_t decision, time;
    uint64_t seen;                      /* when the core reported the rest */
    uint64_t job, instructions;
    uint64_t deadline;                  /* virtual, if the policy uses slack */
    uint16_t ways, bandwidth;
    uint32_t mask;
};

#endif /* __XEN_PUBLIC_DNA_H__ */
