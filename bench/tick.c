/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * tick POLICY TICKS TABLE TABLE TABLE TABLE: four busy cores, each running its
 * table's job over and over at the rate that its share gives it.  Callgrind
 * counts tick(), which does what Xen's decider does apart from register writes.
 */

#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include "jobs.h"
#include "masks.h"
#include "policy.h"
#include "reader.h"

#define CORES   4
#define WAITING 2
#define TICK_NS 1000000

static struct dna_state state = { .limits = { 20, 20, 3, 1 }, .nr_cores = CORES };
static struct dna_share shares[CORES];
static struct dna_cursor cursors[CORES];
static uint64_t done[CORES];
static int64_t deadline[CORES];
static uint32_t masks[2][CORES];

static struct dna_table *load(const char *path)
{
    static uint8_t file[DNA_MAX_FILE_SIZE];
    FILE *stream = fopen(path, "rb");
    size_t bytes, size = stream ? fread(file, 1, sizeof(file), stream) : 0;
    const char *why = dna_table_measure(file, size, &bytes);
    struct dna_table *table = why ? NULL : malloc(bytes);

    if ( why || (why = dna_table_build(file, table)) )
        errx(1, "%s: %s", path, why);

    return table;
}

void __attribute__((noipa)) tick(const struct dna_policy *policy, int64_t now)
{
    unsigned int core, i, turn = now / TICK_NS % 2;
    uint8_t order[CORES];

    for ( core = 0; core < CORES; core++ )
    {
        struct dna_waiting waiting[WAITING];

        dna_cursor_seek(&cursors[core], done[core]);
        if ( !policy->needs_slack )
            continue;

        /* The next cores' programs stand in for jobs that wait on this one. */
        for ( i = 0; i < WAITING; i++ )
        {
            const struct dna_table *table = cursors[(core + i + 1) % CORES].table;

            waiting[i].work = dna_work_left(table, &state.limits, 0);
            waiting[i].deadline = deadline[core] + (i + 2) * waiting[i].work;
        }
        state.cores[core].slack =
            dna_virtual_deadline(deadline[core], waiting, WAITING) - now;
    }

    policy->decide(&state, shares);
    dna_lay_out(shares, CORES, state.limits.ways, masks[turn]);
    dna_write_order(masks[!turn], masks[turn], CORES, order);
}

int main(int argc, char **argv)
{
    const struct dna_policy *policy = argc == 3 + CORES ? dna_policy_find(argv[1])
                                                        : NULL;
    unsigned int core;
    int64_t now;

    if ( !policy )
        errx(2, "usage: tick POLICY TICKS TABLE TABLE TABLE TABLE");

    for ( core = 0; core < CORES; core++ )
    {
        dna_cursor_init(&cursors[core], load(argv[3 + core]));
        state.cores[core].job = &cursors[core];
    }

    for ( now = 0; now < atol(argv[2]) * TICK_NS; now += TICK_NS )
    {
        for ( core = 0; core < CORES; core++ )
            if ( !done[core] )
                /* From tight to loose, so that DADNA has work to do. */
                deadline[core] = now + (5 + core) * dna_work_left(
                    cursors[core].table, &state.limits, 0) / 4;

        tick(policy, now);

        for ( core = 0; core < CORES; core++ )
        {
            size_t at = DNA_AT(shares[core].ways, shares[core].bandwidth);

            done[core] += cursors[core].rate[at] / (1000000000 / TICK_NS) + 1;
            if ( dna_cursor_time_left(&cursors[core], at) <= TICK_NS )
                done[core] = 0;
        }
    }

    return 0;
}
