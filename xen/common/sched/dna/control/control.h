/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The operator's commands, file by file from the bottom up.  All of this needs
 * llc.lock.  A function that returns an int gives 0, or says why not through
 * llc_refuse() and changes nothing.
 */

#ifndef __DNA_CONTROL_H__
#define __DNA_CONTROL_H__

#include "../runtime/runtime.h"

/* What commands keep in llc_work[] across a continuation. */
enum { DNA_WORK_READER, DNA_WORK_FILE, DNA_WORK_LOADED, DNA_WORK_PLAN };

/* The table @to, or none, for one @task or else for all that have @from. */
struct dna_table_change {
    const struct dna_task *task;
    const struct dna_table *from;
    struct dna_table *to;
};

/* The table that @task will have after @change, which may be NULL. */
static inline struct dna_table *dna_table_after(
    const struct dna_task *task, const struct dna_table_change *change)
{
    return change && (change->task ? task == change->task
                                   : task->table == change->from)
           ? change->to : task->table;
}

/* tables.c */

/* Read and check the table that @op loads.  It may return -ERESTART. */
int dna_read_table(const struct xen_sysctl_dna_op *op,
                   struct dna_table **table);
/* List that table, and free any of its name, which no task may still use. */
void dna_keep_table(struct dna_table *table);
/* XEN_DNA_TABLE_*.  @table may be NULL. */
unsigned int dna_table_state(const struct dna_table *table);
int dna_unload(const char *name);
int dna_list_tables(const struct xen_sysctl_dna_op *op, uint32_t *used);
struct dna_table *dna_find_table(const char *name);
/* Count a task as using @table, which cannot be unloaded until it is put. */
void dna_get_table(struct dna_table *table);
void dna_put_table(struct dna_table *table);
/* Would every loaded table still fit this machine, with @params? */
int dna_check_tables(const struct xen_dna_policy *params);

/* pools.c */
int dna_attach(struct cpupool *pool);
void dna_detach_unused(void);
uint32_t dna_first_pool(void);
/* The first of @cpus that shares a core with @cpu, or nr_cpu_ids. */
unsigned int dna_sibling_among(const cpumask_t *cpus, unsigned int cpu);

/* prepare.c.  Fill in @values from "NAME=VALUE ..." and the defaults. */
int dna_take_params(const char *what, const struct dna_param *params,
                    const char *text, uint32_t *values);

/*
 * Work out the state that each cache would start from.  @releasing means that
 * every task is about to have jobs.  With a @change, the policy is the present
 * one, and keeps its memory.  It may return -ERESTART.
 */
int dna_prepare(const struct dna_policy *policy,
                const struct xen_dna_policy *params, unsigned int first_way,
                bool releasing, const struct dna_table_change *change,
                struct dna_state *states);

/* guards.c.  @on has a bit for each guard, by its id. */
int dna_check_guards(unsigned int on, const struct dna_policy *policy);
void dna_switch_guards(unsigned int on);
int dna_guard_set(const struct xen_guard *guard);
void dna_guard_describe(const struct dna_guard *guard, struct xen_guard *out);
int dna_guard_set_vcpu(const struct xen_guard_vcpu *in);
int dna_guard_get_vcpu(uint32_t domid, uint32_t vcpu,
                       struct xen_guard_vcpu *out);

/* tasks.c */

/* The tasks that have lost jobs, by being stopped or unbound, since release. */
extern unsigned int dna_nr_dropped;

/* The one CPU of its pool that @v may run on, or nr_cpu_ids. */
unsigned int dna_pinned_cpu(const struct vcpu *v);
/* Could @v run with the table that @b names, or if it names none without? */
int dna_check_table_of(const struct vcpu *v, const struct xen_dna_binding *b);
int dna_check_binding(const struct vcpu *v, const struct xen_dna_binding *b);
int dna_bind(struct vcpu *v, const struct xen_dna_binding *binding);
int dna_unbind(struct vcpu *v);
/* Forget all that @task's jobs have done. */
void dna_reset_task(struct dna_task *task);
bool dna_has_shut_down(const struct dna_task *task);
/* Release no more jobs, and if @drop then abandon those that were released. */
void dna_stop(bool drop);

/* How many jobs have not ended, though their deadlines have passed. */
static inline uint64_t dna_overdue(const struct dna_task *task, s_time_t now)
{
    return dna_released_by(task, now - task->jobs.deadline - 1) -
           task->jobs.completed;
}

/* retable.c.  Both may return -ERESTART. */
int dna_load(const struct xen_sysctl_dna_op *op);
int dna_set_table(struct vcpu *v, const char *name);

/* rogue.c */
extern const struct dna_policy dna_rogue_policy;

/* policy.c */
int dna_set_policy(const struct xen_dna_policy *params, struct cpupool *pool);
int cf_check dna_set_first_way(unsigned int first_way);
/* Plan again before a release, since tasks may have been bound meanwhile. */
int dna_prepare_run(void);
void dna_turn_off(void);

/* release.c */
int dna_release(const struct xen_dna_release *release);
int dna_sample_every(uint32_t interval_us);

/* sysctl.c and init.c are entered from the rest of Xen. */

#endif /* __DNA_CONTROL_H__ */
