/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The runtime's functions, file by file from the bottom up.  Counters can be
 * read and armed only on their own CPU, so each core counts and throttles for
 * itself, and publishes a snapshot for whichever core of its cache decides.
 */

#ifndef __DNA_RUNTIME_H__
#define __DNA_RUNTIME_H__

#include <xen/trace.h>

#include "guard.h"

/* Clear of RTDS's own events.  xenalyze decodes them. */
#define TRC_DNA_SHARE       TRC_SCHED_CLASS_EVT(RTDS, 0x41)
#define TRC_DNA_THROTTLE    TRC_SCHED_CLASS_EVT(RTDS, 0x42)
#define TRC_DNA_JOB_BEGIN   TRC_SCHED_CLASS_EVT(RTDS, 0x43)
#define TRC_DNA_JOB_END     TRC_SCHED_CLASS_EVT(RTDS, 0x44)

/* state.c */
void dna_lock_caches(void);
void dna_unlock_caches(void);

/* log.c */
enum dna_log_id { DNA_LOG_JOBS, DNA_LOG_SAMPLES, DNA_LOG_DECISIONS };
int dna_log_reserve(enum dna_log_id id);
void dna_log_clear(void);
void dna_log_append(enum dna_log_id id, const void *record);
int dna_log_read(enum dna_log_id id, struct xen_sysctl_dna_op *op);
/* The number that the next record will have. */
uint64_t dna_log_next(enum dna_log_id id);
/* Log the head job's counts so far.  Needs its core's lock. */
void dna_log_sample(const struct dna_task *task, bool last, int32_t status,
                    s_time_t now);

/* sporadic.c.  All but the first need the task's core's lock. */

/* XEN_DNA_JOB_trigger.  @task may be NULL. */
int dna_trigger(struct dna_task *task);
/* Call this when another of @task's jobs has become its head job. */
void dna_place_head(struct dna_task *task);
/* How many jobs it had released by @time, or has ended if that is more. */
uint64_t dna_released_by(const struct dna_task *task, s_time_t time);
/* Its jobs, as they would be if any trigger that it awaits came at @now. */
struct dna_jobs dna_expected_jobs(const struct dna_task *task, s_time_t now);

/* stats.c.  All need the lock of every cache that they touch. */
void dna_record_cost(struct dna_costs *costs, uint64_t ns);
void dna_reset_stats(void);
void dna_get_stats(struct xen_dna_stats *stats);
void dna_get_core(struct dna_core *core, struct xen_dna_core *out);

/* overrun.c.  The first two need the task's core's lock. */

/* Judge the head job.  Returns whether its task's overrun has got worse. */
bool dna_find_overrun(struct dna_task *task, s_time_t now);
/* @task has not been runnable from @since until @now. */
void dna_note_absence(struct dna_task *task, s_time_t since, s_time_t now);
/* The head job has been given @share.  Needs its cache's lock. */
void dna_note_share(struct dna_task *task, struct dna_share share);

/* For a task that no longer has a backlog. */
static inline void dna_clear_overrun(struct dna_task *task)
{
    task->overrun = DNA_IN_BOUNDS;
    task->away = 0;
}

/*
 * How far @task must give way to the other tasks.  If they all belong to its
 * own domain it can hurt nobody else, so they keep plain EDF, as in the paper.
 */
static inline enum dna_overrun dna_containment(const struct dna_task *task)
{
    return task->overrun && ACCESS_ONCE(task->vcpu->domain->dna->nr_bound) <
                            ACCESS_ONCE(dna.nr_tasks)
           ? task->overrun : DNA_IN_BOUNDS;
}

/* response.c.  All but the last need the core's lock. */

/* The head job has been in its present state until @now. */
void dna_update_response(struct dna_task *task, s_time_t now);
/* The job before the head job has ended at @now. */
void dna_begin_response(struct dna_task *task, s_time_t now);

/* Update the response of the job that holds @core, if there is one. */
static inline void dna_update_holder(const struct dna_core *core, s_time_t now)
{
    if ( core->edf.current_task )
        dna_update_response(core->edf.current_task, now);
}

/* Take note of cache->shares after a decision.  Needs the cache's lock. */
void dna_record_shares(const struct dna_cache *cache);

/* traffic.c.  All need the core's lock and its CPU, and are about `current`. */
void dna_traffic_start(struct dna_core *core);
void dna_traffic_tick(struct dna_core *core);
/* Fill in @counts->traffic, and return the part that is not left as debt. */
uint64_t dna_traffic_count(struct dna_core *core, struct dna_counts *counts);
/* Take up to @limit lines off the debt, and return how many that was. */
uint64_t dna_traffic_collect(uint64_t limit);
/* How many misses are likely to be charged as @lines. */
uint32_t dna_traffic_misses(const struct dna_core *core, uint32_t lines);

/*
 * account.c.  Charge all that has happened on the core since the last call.
 * It needs the core's lock and its CPU.
 */
void dna_account(struct dna_core *core, s_time_t now);

/* Count @lines against the core's budget for this tick. */
static inline void dna_spend(struct dna_core *core, uint64_t lines)
{
    core->throttle.used += lines;
    if ( core->edf.housekeeper )
        core->edf.housekeeping_lines += lines;
}

/* throttle.c.  The first two need the core's lock, and dna_account() first. */
void dna_throttle_tick(struct dna_core *core);
/* Take up a new budget, and charge the present vCPU's debt. */
void dna_throttle_update(struct dna_core *core);
void cf_check dna_throttle_alarm(void);

/* housekeeping.c.  Steps of a pick.  @task will otherwise have to wait. */
void dna_housekeeping_begin(const struct dna_pick *pick);
void dna_housekeeping_offer(struct dna_pick *pick, struct dna_task *task);

/* publish.c.  Both need the core's lock. */

/* The job that the policy should take to be running, or NULL. */
struct dna_task *dna_share_holder(const struct dna_core *core, s_time_t now);
void dna_publish(struct dna_core *core, s_time_t now);

/* masks.c.  All must run on one of the cache's CPUs. */

/* Give every class that DNA uses all of the host's ways. */
void dna_reset_masks(struct dna_cache *cache);
/* Take them out of ways that guests now have.  Needs every cache's lock. */
void dna_trim_masks(struct dna_cache *cache);
/* Enforce cache->shares, as dna_lay_out() says.  Needs the cache's lock. */
void dna_write_masks(struct dna_cache *cache, uint32_t fresh, bool partitioned);

/* decide.c.  The first decides for this CPU's cache, and the second for all. */
void dna_run_decider(const struct dna_core *core);
void dna_request_decision(void);

/* tick.c.  The first needs the core's lock, and the last five llc.lock. */
void dna_ensure_tick(struct dna_core *core, s_time_t now);
void cf_check dna_softirq(void);
void dna_cores_start(void);
void dna_cores_stop(void);
void dna_cores_configure(void);
void dna_set_sampling(unsigned int interval_us);
void dna_restart_ticks(void);

/* edf.c and job.c are entered from the rest of Xen, through xen/dna.h. */

#endif /* __DNA_RUNTIME_H__ */
