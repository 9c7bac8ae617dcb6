/* SPDX-License-Identifier: GPL-2.0-only */
/* The tables that are loaded, and whether they fit this machine. */

#include <xen/guest_access.h>
#include <xen/vmap.h>

#include "../alloc/reader.h"
#include "control.h"

struct dna_loaded {
    unsigned int tasks;             /* that are bound to it */
    unsigned int bytes;
    unsigned int state;             /* XEN_DNA_TABLE_* */
    unsigned int drifts;            /* this and @replaced are of its name */
    uint64_t replaced;
    bool forced;                    /* it may be from another platform */
    struct dna_table table;         /* last, because its arrays follow it */
};

static struct dna_loaded *tables[XEN_DNA_MAX_TABLES];

/* The slot holding @name, or with NULL a free one. */
static struct dna_loaded **find_slot(const char *name)
{
    unsigned int i;

    for ( i = 0; i < ARRAY_SIZE(tables); i++ )
        if ( name ? tables[i] && !strcmp(tables[i]->table.name, name)
                  : !tables[i] )
            return &tables[i];

    return NULL;
}

struct dna_table *dna_find_table(const char *name)
{
    struct dna_loaded **slot = find_slot(name);

    return slot ? &(*slot)->table : NULL;
}

void dna_get_table(struct dna_table *table)
{
    container_of(table, struct dna_loaded, table)->tasks++;
}

void dna_put_table(struct dna_table *table)
{
    container_of(table, struct dna_loaded, table)->tasks--;
}

unsigned int dna_table_state(const struct dna_table *table)
{
    return table ? container_of(table, const struct dna_loaded, table)->state
                 : XEN_DNA_TABLE_none;
}

static int check_table(const struct dna_loaded *loaded,
                       const struct xen_dna_policy *params)
{
    const struct dna_table *table = &loaded->table;
    const struct llc_platform *host = &llc.platform;

    if ( table->ways < host->ways || table->bandwidth < params->bandwidth )
        return llc_refuse(-ERANGE, "table %s has %u ways x %u bandwidth "
                          "partitions, which does not cover this host's "
                          "%u x %u",
                          table->name, table->ways, table->bandwidth,
                          host->ways, params->bandwidth);

    if ( loaded->forced || !table->cpu[0] )
        return 0;

    if ( strcmp(table->cpu, host->cpu) || table->way_kib != host->way_kib )
        return llc_refuse(-EXDEV, "table %s is from another platform (%s, %u "
                          "KiB ways); here: %s, %u KiB. Profile it here, or "
                          "use --force", table->name, table->cpu,
                          table->way_kib, host->cpu, host->way_kib);
    if ( table->unit_mbps != params->unit_mbps )
        return llc_refuse(-EXDEV, "table %s was measured with partitions of %u "
                          "MB/s, not %u: set that with dna-policy --unit",
                          table->name, table->unit_mbps, params->unit_mbps);

    return 0;
}

int dna_check_tables(const struct xen_dna_policy *params)
{
    unsigned int i;
    int rc = 0;

    for ( i = 0; !rc && i < ARRAY_SIZE(tables); i++ )
        if ( tables[i] )
            rc = check_table(tables[i], params);

    return rc;
}

static int copy_file(const struct xen_sysctl_dna_op *op)
{
    struct dna_reader *reader;
    uint8_t *file;

    if ( op->size > XEN_DNA_MAX_TABLE_SIZE )
        return llc_refuse(-E2BIG, "the file is larger than the limit of 2 MiB");

    llc_work[DNA_WORK_READER] = reader = vmalloc(sizeof(*reader));
    llc_work[DNA_WORK_FILE] = file = vmalloc(op->size ?: 1);
    if ( !reader || !file )
        return llc_refuse(-ENOMEM, "no memory for the table");
    if ( copy_from_guest(file, op->data, op->size) )
        return -EFAULT;

    dna_reader_init(reader, file, op->size);

    return 0;
}

static int read_table(struct dna_reader *reader)
{
    while ( dna_reader_step(reader) )
    {
        if ( reader->bytes && !reader->table )
        {
            size_t bytes = offsetof(struct dna_loaded, table) + reader->bytes;
            struct dna_loaded *loaded = vzalloc(bytes);

            if ( !loaded )
                return llc_refuse(-ENOMEM, "no memory for the table");

            loaded->bytes = PAGE_ALIGN(bytes);
            reader->table = &loaded->table;
            llc_work[DNA_WORK_LOADED] = loaded;
        }

        if ( llc_should_yield() )
            return -ERESTART;
    }

    if ( reader->why )
        return llc_refuse(-EINVAL, "%s", reader->why);

    /* The command may yet be preempted, and must not read any further then. */
    vfree(llc_work[DNA_WORK_FILE]);
    llc_work[DNA_WORK_FILE] = NULL;

    return 0;
}

static int set_state(struct dna_loaded *loaded, unsigned int state)
{
    if ( state == XEN_DNA_TABLE_profiled || state > XEN_DNA_TABLE_drifted )
        return llc_refuse(-EINVAL, "a state is learning, learnt or drifted");
    if ( state && !loaded->table.is_learnt )
        return llc_refuse(-EINVAL, "table %s was profiled, and only a learnt "
                          "table takes a state", loaded->table.name);

    loaded->state = state ?: loaded->table.is_learnt ? XEN_DNA_TABLE_learnt
                                                     : XEN_DNA_TABLE_profiled;

    return 0;
}

int dna_read_table(const struct xen_sysctl_dna_op *op, struct dna_table **table)
{
    struct dna_loaded *loaded;
    int rc;

    if ( op->name[0] && !dna_name_is_valid(op->name) )
        return llc_refuse(-EINVAL,
                          "a name is 1 to 31 letters, digits and .+-_");

    rc = (llc_work[DNA_WORK_READER] ? 0 : copy_file(op)) ?:
         (llc_work[DNA_WORK_FILE] ? read_table(llc_work[DNA_WORK_READER]) : 0);
    if ( rc )
        return rc;

    loaded = llc_work[DNA_WORK_LOADED];
    loaded->forced = op->flags & XEN_DNA_force;
    if ( op->name[0] )
        safe_strcpy(loaded->table.name, op->name);

    if ( !find_slot(loaded->table.name) )
    {
        if ( !find_slot(NULL) )
            return llc_refuse(-ENOSPC,
                              "%u tables are loaded, which is the limit",
                              XEN_DNA_MAX_TABLES);
    }
    else if ( !(op->flags & XEN_DNA_replace) )
        return llc_refuse(-EEXIST, "a table named %s is already loaded",
                          loaded->table.name);

    *table = &loaded->table;

    return set_state(loaded, MASK_EXTR(op->flags, XEN_DNA_state_mask)) ?:
           check_table(loaded, &dna.params);
}

void dna_keep_table(struct dna_table *table)
{
    struct dna_loaded *loaded = container_of(table, struct dna_loaded, table);
    struct dna_loaded **slot = find_slot(table->name) ?: find_slot(NULL);
    struct dna_loaded *old = *slot;

    ASSERT(loaded == llc_work[DNA_WORK_LOADED] && (!old || !old->tasks));

    if ( old )
    {
        loaded->drifts = old->drifts;
        loaded->replaced = old->replaced + 1;
    }
    if ( !old || old->state != XEN_DNA_TABLE_drifted )
        loaded->drifts += loaded->state == XEN_DNA_TABLE_drifted;

    vfree(old);
    *slot = loaded;
    llc_work[DNA_WORK_LOADED] = NULL;
}

int dna_unload(const char *name)
{
    struct dna_loaded **slot = find_slot(name);

    if ( !slot )
        return llc_refuse(-ENOENT, "no table named %s is loaded", name);
    if ( (*slot)->tasks )
        return llc_refuse(-EBUSY, "table %s is in use by %u tasks", name,
                          (*slot)->tasks);

    vfree(*slot);
    *slot = NULL;

    return 0;
}

int dna_list_tables(const struct xen_sysctl_dna_op *op, uint32_t *used)
{
    unsigned int i;
    int rc = 0;

    for ( i = 0; !rc && i < ARRAY_SIZE(tables); i++ )
    {
        const struct dna_loaded *loaded = tables[i];
        struct xen_dna_table out;

        if ( !loaded )
            continue;

        out = (struct xen_dna_table){
            .ways = loaded->table.ways,
            .bandwidth = loaded->table.bandwidth,
            .phases = loaded->table.nr_phases,
            .bytes = loaded->bytes,
            .tasks = loaded->tasks,
            .counted = loaded->table.counted,
            .state = loaded->state,
            .drifts = loaded->drifts,
            .replaced = loaded->replaced,
            .worst = dna_table_cell(&loaded->table, llc.platform.ways,
                                    dna.params.bandwidth)->worst_ns,
        };
        safe_strcpy(out.name, loaded->table.name);
        safe_strcpy(out.cpu, loaded->table.cpu);
        rc = llc_copy_out(op, used, &out, sizeof(out));
    }

    return rc;
}
