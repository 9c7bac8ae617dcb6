/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Giving tasks other tables while their jobs run.  All that can fail or be
 * preempted comes first, and leaves the tasks alone.  The tables and the new
 * plan then take effect together, between two decisions.
 */

#include "control.h"

/* What dna_prepare() gives commit().  It is too large for the stack. */
static struct dna_state states[LLC_MAX_CACHES];

/*
 * Needs the cache's lock and the core's.  The cursor stays at its address,
 * by which a policy may know the task.
 */
static void swap_table(struct dna_task *task, struct dna_table *table)
{
    if ( task->table )
        dna_put_table(task->table);
    if ( table )
        dna_get_table(table);

    task->table = table;
    safe_strcpy(task->binding.table, table ? table->name : "");
    /* These compare its jobs with the old table's. */
    task->jobs.scale = task->jobs.last_scale = 0;
}

static void commit(const struct dna_table_change *change, bool planned)
{
    struct dna_core *core;
    struct dna_task *task;
    unsigned int i;

    dna_lock_caches();

    /* The masks stay where they are, so that no job loses its lines. */
    for ( i = 0; planned && i < dna.nr_caches; i++ )
    {
        states[i].layout = dna.caches[i].state.layout;
        dna.caches[i].state = states[i];
    }

    for_each_dna_core ( core )
    {
        for_each_dna_task ( task, core )
        {
            struct dna_table *table = dna_table_after(task, change);

            if ( table == task->table )
                continue;

            /* Only the decider reads a cursor, so interrupts can stay on. */
            if ( table )
                dna_cursor_init(task->cursor, table);
            spin_lock_irq(&core->lock);
            swap_table(task, table);
            spin_unlock_irq(&core->lock);
        }

        /* Its snapshot holds a position in the old table. */
        spin_lock_irq(&core->lock);
        dna_publish(core, NOW());
        spin_unlock_irq(&core->lock);
    }

    dna_unlock_caches();

    if ( dna.policy )
        dna_request_decision();
}

static bool changes_a_task(const struct dna_table_change *change)
{
    const struct dna_core *core;
    const struct dna_task *task;

    for_each_dna_core ( core )
        for_each_dna_task ( task, core )
            if ( dna_table_after(task, change) != task->table )
                return true;

    return false;
}

static int change_tables(const struct dna_table_change *change)
{
    bool plans = dna.policy && dna.policy->plan;
    int rc;

    if ( !changes_a_task(change) )
        return 0;

    rc = plans ? dna_prepare(dna.policy, &dna.params, llc.first_way, false,
                             change, states) : 0;
    if ( !rc )
        commit(change, plans);

    return rc;
}

int dna_load(const struct xen_sysctl_dna_op *op)
{
    struct dna_table_change change = { };
    int rc = dna_read_table(op, &change.to);

    if ( rc )
        return rc;

    change.from = dna_find_table(change.to->name);
    rc = change.from ? change_tables(&change) : 0;
    if ( !rc )
        dna_keep_table(change.to);

    return rc;
}

int dna_set_table(struct vcpu *v, const char *name)
{
    struct dna_task *task = dna_task_of(v);
    const struct dna_table_change change = {
        .task = task, .to = dna_find_table(name),
    };
    struct xen_dna_binding binding;
    int rc;

    if ( !task || !task->core )
        return llc_refuse(-ENOENT, "%pv is not bound", v);

    binding = task->binding;
    safe_strcpy(binding.table, name);
    rc = dna_check_table_of(v, &binding);
    if ( rc )
        return rc;

    if ( change.to && !task->cursor &&
         !(task->cursor = xmalloc(struct dna_cursor)) )
        return llc_refuse(-ENOMEM, "no memory for the task");

    return change_tables(&change);
}
