/* SPDX-License-Identifier: GPL-2.0-only */
/* The tables that are loaded, and whether they fit this machine. */

#include <xen/guest_access.h>
#include <xen/vmap.h>
#include <public/sysctl.h>

#include "private.h"

/* The slot holding @name, or with NULL a free one. */
static struct dna_loaded **find_slot(const char *name)
{
    unsigned int i;

    for ( i = 0; i < ARRAY_SIZE(dna.tables); i++ )
        if ( name ? dna.tables[i] && !strcmp(dna.tables[i]->table.name, name)
                  : !dna.tables[i] )
            return &dna.tables[i];

    return NULL;
}

struct dna_loaded *dna_find_table(const char *name)
{
    struct dna_loaded **slot = find_slot(name);

    return slot ? *slot : NULL;
}

int dna_check_table(const struct dna_loaded *loaded,
                    const struct xen_dna_policy *params)
{
    const struct dna_table *table = &loaded->table;
    const struct dna_platform *host = &dna.platform;

    if ( table->ways < host->ways || table->bandwidth < params->bandwidth )
        return dna_refuse(-ERANGE, "table %s has %u ways x %u bandwidth "
                          "partitions, which does not cover this host's "
                          "%u x %u",
                          table->name, table->ways, table->bandwidth,
                          host->ways, params->bandwidth);

    if ( loaded->forced || !table->cpu[0] )
        return 0;

    if ( strcmp(table->cpu, host->cpu) || table->way_kib != host->way_kib )
        return dna_refuse(-EXDEV, "table %s is from another platform (%s, %u "
                          "KiB ways); here: %s, %u KiB. Profile it here, or "
                          "force it", table->name, table->cpu, table->way_kib,
                          host->cpu, host->way_kib);
    if ( table->unit_mbps != params->unit_mbps )
        return dna_refuse(-EXDEV, "table %s was measured with partitions of %u "
                          "MB/s, not %u: set that with dna-policy --unit",
                          table->name, table->unit_mbps, params->unit_mbps);

    return 0;
}

enum { WORK_READER, WORK_FILE, WORK_LOADED };

static int copy_file(const struct xen_sysctl_dna_op *op)
{
    struct dna_reader *reader;
    uint8_t *file;

    if ( op->size > XEN_DNA_MAX_TABLE_SIZE )
        return dna_refuse(-E2BIG, "the file is larger than the limit of 2 MiB");

    dna_work[WORK_READER] = reader = vmalloc(sizeof(*reader));
    dna_work[WORK_FILE] = file = vmalloc(op->size ?: 1);
    if ( !reader || !file )
        return dna_refuse(-ENOMEM, "no memory for the table");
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
                return dna_refuse(-ENOMEM, "no memory for the table");

            loaded->bytes = PAGE_ALIGN(bytes);
            reader->table = &loaded->table;
            dna_work[WORK_LOADED] = loaded;
        }

        if ( dna_should_yield() )
            return -ERESTART;
    }

    return reader->why ? dna_refuse(-EINVAL, "%s", reader->why) : 0;
}

int dna_load(const struct xen_sysctl_dna_op *op)
{
    struct dna_loaded *loaded, **slot = find_slot(NULL);
    int rc;

    if ( op->name[0] && !dna_name_is_valid(op->name) )
        return dna_refuse(-EINVAL,
                          "a name is 1 to 31 letters, digits and .+-_");
    if ( !slot )
        return dna_refuse(-ENOSPC, "%u tables are loaded, which is the limit",
                          XEN_DNA_MAX_TABLES);

    rc = (dna_work[WORK_READER] ? 0 : copy_file(op)) ?:
         read_table(dna_work[WORK_READER]);
    if ( rc )
        return rc;

    loaded = dna_work[WORK_LOADED];
    loaded->forced = op->flags & XEN_DNA_force;
    if ( op->name[0] )
        safe_strcpy(loaded->table.name, op->name);
    if ( find_slot(loaded->table.name) )
        return dna_refuse(-EEXIST, "a table named %s is already loaded",
                          loaded->table.name);

    rc = dna_check_table(loaded, &dna.params);
    if ( rc )
        return rc;

    *slot = loaded;
    dna_work[WORK_LOADED] = NULL;

    return 0;
}

int dna_unload(const char *name)
{
    struct dna_loaded **slot = find_slot(name);

    if ( !slot )
        return dna_refuse(-ENOENT, "no table named %s is loaded", name);
    if ( (*slot)->tasks )
        return dna_refuse(-EBUSY, "table %s is in use by %u tasks", name,
                          (*slot)->tasks);

    vfree(*slot);
    *slot = NULL;

    return 0;
}
