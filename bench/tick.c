/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * tick POLICY PARAMETERS CORES SIZE TASKS TICKS TABLE...: busy cores with SIZE
 * ways and partitions, each running a table's job over and over at the rate
 * that its share gives it, with TASKS - 1 more waiting.  Callgrind counts
 * tick(), which does what Xen does apart from locks and registers.  It prints
 * a digest of the shares and masks.
 */

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "jobs.h"
#include "masks.h"
#include "policy.h"
#include "reader.h"

#define MAX_TASKS   64
#define TIED_WAYS   2
#define TICK_NS     1000000
#define FIRST_TABLE 7

extern const struct dna_policy plain;

static struct dna_state state;
static struct dna_share shares[DNA_MAX_CORES];
static struct dna_cursor cursors[DNA_MAX_CORES];
static struct dna_jobs jobs[DNA_MAX_CORES][MAX_TASKS];
static const struct dna_table *tables[DNA_MAX_CORES][MAX_TASKS];
static uint64_t done[DNA_MAX_CORES];
static uint32_t written[DNA_MAX_CORES];
static unsigned int nr_tasks;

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

/* The first that waits was preempted half way. */
static uint64_t progress(unsigned int core, unsigned int task)
{
    return !task ? done[core] : task == 1 ? tables[core][1]->shortest / 2 : 0;
}

static int64_t slack(unsigned int core)
{
    struct dna_waiting waiting[MAX_TASKS];
    unsigned int i;

    for ( i = 1; i < nr_tasks; i++ )
        waiting[i - 1] = (struct dna_waiting){
            dna_head_deadline(&jobs[core][i]),
            dna_work_left(tables[core][i], &state.limits, progress(core, i)),
        };

    return dna_virtual_deadline(dna_head_deadline(jobs[core]), waiting,
                                nr_tasks - 1) - state.now;
}

static uint32_t demand(unsigned int core)
{
    struct dna_due due[MAX_TASKS];
    unsigned int i;

    for ( i = 0; i < nr_tasks; i++ )
        due[i] = dna_due_of(&jobs[core][i], tables[core][i], &state.limits,
                            progress(core, i));

    return dna_demand(due, nr_tasks, state.now);
}

void __attribute__((noipa)) tick(const struct dna_policy *policy)
{
    struct dna_write writes[2 * DNA_MAX_CORES];
    unsigned int core, nr, fresh = 0;

    for ( core = 0; core < state.nr_cores; core++ )
    {
        fresh |= state.cores[core].fresh << core;
        dna_place(policy, &state.cores[core], done[core]);
        state.cores[core].slack =
            policy->needs_slack ? slack(core)
                                : dna_head_deadline(jobs[core]) - state.now;
        if ( policy->needs_demand )
            state.cores[core].demand = demand(core);
    }

    if ( dna_decide(policy, &state, shares) )
        abort();
    dna_lay_out(&state.layout, shares, state.nr_cores, fresh, state.limits.ways,
                TIED_WAYS);
    nr = dna_order_writes(written, state.layout.masks, state.nr_cores, writes);
    for ( core = 0; core < nr; core++ )
        written[writes[core].core] = writes[core].mask;
}

/* Deadlines go from tight to loose, so that they give a policy work to do. */
static void release(unsigned int core)
{
    int64_t deadline = 0;
    unsigned int i;

    for ( i = 0; i < nr_tasks; i++ )
    {
        int64_t work = dna_work_left(tables[core][i], &state.limits, 0);
        /* Those that wait are in no order, as in Xen. */
        unsigned int other = i ? 1 + random() % i : 0;

        deadline += work * (5 + core % 4) / 4;
        jobs[core][i] = jobs[core][other];
        jobs[core][other] = (struct dna_jobs){
            state.now, 2 * nr_tasks * work, deadline, 1,
        };
    }
}

int main(int argc, char **argv)
{
    const struct dna_policy *policy;
    unsigned int core, i, size;
    uint64_t digest = 0;
    long turn;

    if ( argc <= FIRST_TABLE )
        errx(2, "usage: tick POLICY PARAMETERS CORES SIZE TASKS TICKS TABLE...");

    policy = strcmp(argv[1], plain.name) ? dna_policy_find(argv[1]) : &plain;
    if ( !policy || dna_set_params(policy, argv[2], &state) )
        errx(2, "no such policy or parameter");
    state.nr_cores = atoi(argv[3]);
    size = atoi(argv[4]);
    state.limits = (struct dna_limits){ size, size, state.nr_cores > 4 ? 2 : 3, 1 };
    state.tick = TICK_NS;
    nr_tasks = atoi(argv[5]);

    for ( core = 0; core < state.nr_cores; core++ )
    {
        tables[core][0] = load(argv[FIRST_TABLE + core % (argc - FIRST_TABLE)]);
        dna_cursor_init(&cursors[core], tables[core][0]);
        state.cores[core].job = &cursors[core];
    }
    for ( core = 0; core < state.nr_cores; core++ )
        for ( i = 1; i < nr_tasks; i++ )
            tables[core][i] = tables[(core + i) % state.nr_cores][0];

    for ( turn = 0; turn < atol(argv[6]); turn++, state.now += TICK_NS )
    {
        for ( core = 0; core < state.nr_cores; core++ )
            if ( (state.cores[core].fresh = !done[core]) )
                release(core);

        tick(policy);

        for ( core = 0; core < state.nr_cores; core++ )
        {
            size_t at = DNA_AT(shares[core].ways, shares[core].bandwidth);
            const struct dna_phase *phase = dna_table_phase(
                tables[core][0], shares[core].ways, shares[core].bandwidth,
                done[core]);
            bool ends = dna_phase_time_left(phase, done[core]) <= TICK_NS;

            digest = (digest * 1000003 + at) * 1000003 + written[core];
            done[core] += phase->rate / (1000000000 / TICK_NS) + 1;
            if ( ends )
                done[core] = 0;
        }
    }
    printf("%lx\n", digest);

    return 0;
}
