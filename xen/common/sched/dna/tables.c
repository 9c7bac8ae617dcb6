/* SPDX-License-Identifier: GPL-2.0-only */
/* The tables that are loaded, and whether they fit this machine. */

#include <xen/vmap.h>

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

    if ( loaded->forced || !table->cpu[0] ||
         (!strcmp(table->cpu, host->cpu) && table->way_kib == host->way_kib &&
          table->unit_mbps == params->unit_mbps) )
        return 0;

    return dna_refuse(-EXDEV, "table %s is from another platform (%s, %u KiB "
                      "ways, %u MB/s); here: %s, %u KiB, %u MB/s",
                      table->name, table->cpu, table->way_kib, table->unit_mbps,
                      host->cpu, host->way_kib, params->unit_mbps);
}

int dna_load(const uint8_t *file, size_t size, const char *name, bool force)
{
    struct dna_loaded *loaded, **slot = find_slot(NULL);
    size_t bytes;
    const char *why = dna_table_measure(file, size, &bytes);
    int rc;

    if ( why )
        return dna_refuse(-EINVAL, "%s", why);
    if ( name[0] && !dna_name_is_valid(name) )
        return dna_refuse(-EINVAL,
                          "a name is 1 to 31 letters, digits and .+-_");
    if ( !slot )
        return dna_refuse(-ENOSPC, "%u tables are loaded, which is the limit",
                          XEN_DNA_MAX_TABLES);

    bytes += offsetof(struct dna_loaded, table);
    loaded = vzalloc(bytes);
    if ( !loaded )
        return dna_refuse(-ENOMEM, "no memory for the table");
    loaded->bytes = PAGE_ALIGN(bytes);
    loaded->forced = force;

    why = dna_table_build(file, &loaded->table);
    if ( name[0] )
        strlcpy(loaded->table.name, name, sizeof(loaded->table.name));

    if ( why )
        rc = dna_refuse(-EINVAL, "%s", why);
    else if ( find_slot(loaded->table.name) )
        rc = dna_refuse(-EEXIST, "a table named %s is already loaded",
                        loaded->table.name);
    else
        rc = dna_check_table(loaded, &dna.params);

    if ( rc )
        vfree(loaded);
    else
        *slot = loaded;

    return rc;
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
