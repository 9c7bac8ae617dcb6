/* SPDX-License-Identifier: GPL-2.0-only */
/* Where the rest of Xen calls DNA.  See common/sched/dna/runtime/state.h. */

#ifndef __XEN_DNA_H__
#define __XEN_DNA_H__

#include <xen/errno.h>
#include <xen/hypercall.h>
#include <xen/sched.h>
#include <public/dna.h>
#include <public/guards.h>

struct xen_sysctl_dna_op;

/*
 * One scheduling decision, made with the pool lock held.  RTDS offers every
 * unit that could run here, and then asks whether DNA overrules its choice.
 */
struct dna_pick {
    struct dna_core *core;
    s_time_t now;
    s_time_t until;             /* when to schedule again, or STIME_MAX */
    struct dna_task *job;       /* the earliest deadline so far */
    struct dna_task *housekeeper;   /* a waiting vCPU with that budget left */

    /* Set by dna_pick_begin() if dna_pick_offer_server() is to be called. */
    bool wants_servers;
};

/* A vCPU with its RTDS reservation. */
struct dna_server {
    struct vcpu *vcpu;
    s_time_t deadline;          /* STIME_MAX once it is on extratime */
    s_time_t budget, period;
};

#ifdef CONFIG_SCHED_DNA

/* False if DNA is not running on @cpu.  If true, dna_pick_end() must follow. */
bool dna_pick_begin(struct dna_pick *pick, unsigned int cpu, s_time_t now);
void dna_pick_offer(struct dna_pick *pick, const struct sched_unit *unit);
void dna_pick_offer_server(struct dna_pick *pick,
                           const struct dna_server *server);
/* @stock is RTDS's choice, and @reserved if it is within its budget. */
struct sched_unit *dna_pick_end(struct dna_pick *pick, struct sched_unit *stock,
                                bool reserved, bool tasklet);

/* Is @unit a task while DNA is on?  Its jobs then need no RTDS budget. */
bool dna_unit_runs_jobs(const struct sched_unit *unit);

/* May the operator give @v these settings?  Always, unless it is a task. */
bool dna_allows_reservation(const struct vcpu *v,
                            const struct xen_domctl_sched_rtds *params,
                            bool extratime);
bool dna_allows_affinity(const struct vcpu *v, const cpumask_t *cpus);

/* @unit is waking up, or has a new budget.  The pool lock is held. */
void dna_unit_wake(const struct sched_unit *unit);
void dna_unit_replenished(const struct sched_unit *unit);

/* Another vCPU has sent @v an event, and may be waiting for its answer. */
void dna_call_vcpu(const struct vcpu *v);

/* Does @cpu have a job, or is it throttled?  If so it only looks idle. */
bool dna_cpu_is_taken(unsigned int cpu);
void dna_skip_taken_cpus(cpumask_t *cpus);

/*
 * This CPU begins or ends work that is Xen's own and not its vCPU's: softirqs,
 * which include timers and scheduling, and the counter's interrupt.  The first
 * returns false if such work had already begun, or DNA is not running here.
 */
bool dna_xen_work_begin(void);
void dna_xen_work_end(void);

/* @unit is leaving its pool.  No scheduler lock is held. */
void dna_unit_remove(const struct sched_unit *unit);

void dna_domain_destroy(struct domain *d);
bool dna_owns_cpu(unsigned int cpu);

int dna_job_op(XEN_GUEST_HANDLE_PARAM(void) arg);
int dna_sysctl(struct xen_sysctl_dna_op *op);

#else

static inline bool dna_pick_begin(struct dna_pick *pick, unsigned int cpu,
                                  s_time_t now)
{
    return false;
}
static inline void dna_pick_offer(struct dna_pick *pick,
                                  const struct sched_unit *unit) {}
static inline void dna_pick_offer_server(struct dna_pick *pick,
                                         const struct dna_server *server) {}
static inline struct sched_unit *dna_pick_end(struct dna_pick *pick,
                                              struct sched_unit *stock,
                                              bool reserved, bool tasklet)
{
    return stock;
}
static inline bool dna_allows_reservation(
    const struct vcpu *v, const struct xen_domctl_sched_rtds *params,
    bool extratime)
{
    return true;
}
static inline bool dna_allows_affinity(const struct vcpu *v,
                                       const cpumask_t *cpus)
{
    return true;
}
static inline bool dna_unit_runs_jobs(const struct sched_unit *unit)
{
    return false;
}
static inline void dna_unit_wake(const struct sched_unit *unit) {}
static inline void dna_unit_replenished(const struct sched_unit *unit) {}
static inline void dna_call_vcpu(const struct vcpu *v) {}
static inline void dna_skip_taken_cpus(cpumask_t *cpus) {}
static inline bool dna_cpu_is_taken(unsigned int cpu) { return false; }
static inline bool dna_xen_work_begin(void) { return false; }
static inline void dna_xen_work_end(void) {}
static inline void dna_unit_remove(const struct sched_unit *unit) {}
static inline void dna_domain_destroy(struct domain *d) {}
static inline bool dna_owns_cpu(unsigned int cpu) { return false; }
static inline int dna_job_op(XEN_GUEST_HANDLE_PARAM(void) arg)
{
    return -ENOSYS;
}
static inline int dna_sysctl(struct xen_sysctl_dna_op *op) { return -ENOSYS; }

#endif /* CONFIG_SCHED_DNA */

#ifdef CONFIG_DNA_GUARD_BWLOCK
int dna_bwlock_op(XEN_GUEST_HANDLE_PARAM(void) arg);
#else
static inline int dna_bwlock_op(XEN_GUEST_HANDLE_PARAM(void) arg)
{
    return -ENOSYS;
}
#endif

#endif /* __XEN_DNA_H__ */
