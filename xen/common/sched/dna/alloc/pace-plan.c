/* SPDX-License-Identifier: GPL-2.0-only */
/* pace: what follows from the task set, before it runs or as tables change. */

#include "bound.h"
#include "pace.h"

/* A core is tight between these loads with an even share, in millionths. */
#define TIGHT_FROM      880000
#define TIGHT_TO        1020000

/* For a table of unknown origin: the paper's 2 MiB at 70 MB/s. */
#define DEFAULT_FILL_NS 30000000

uint64_t pace_fill_ns(const struct dna_table *table)
{
    return table->way_kib && table->unit_mbps
           ? min64(table->way_kib * 1024000ULL / table->unit_mbps + 1, MAX_NS)
           : DEFAULT_FILL_NS;
}

/* In millionths of a job in each second. */
static uint64_t job_rate(const struct dna_load *task)
{
    return DNA_MILLION * DNA_NS_PER_S / task->period + 1;
}

/*
 * Find each core's mean time for a job with an even share, for triage().  Pin
 * the cores where that is unknown.
 */
static void rank(struct dna_state *state, const struct dna_load *tasks,
                 unsigned int nr_tasks)
{
    struct memory *memory = (void *)state->memory;
    uint64_t load[DNA_MAX_CORES] = { 0 }, jobs[DNA_MAX_CORES] = { 0 };
    unsigned int i, nr = state->nr_cores;

    /* Tables can change while jobs run, and with them the pinned cores. */
    memory->is_planned_anew = true;

    for ( memory->pinned = i = 0; i < nr_tasks; i++ )
    {
        const struct dna_load *task = &tasks[i];
        const struct dna_cell *cell;

        if ( !task->table )
        {
            memory->pinned |= 1U << task->core;
            continue;
        }

        cell = dna_table_cell(task->table, state->limits.ways / nr,
                              state->limits.bandwidth / nr);
        load[task->core] += dna_part(cell->mean_ns, task->period, DNA_MILLION);
        jobs[task->core] += job_rate(task);
    }

    for ( memory->nr_used = i = 0; i < nr; i++ )
    {
        memory->cores[i].job_us = min64(load[i] * DNA_MILLION / (jobs[i] ?: 1),
                                        ~0U);
        memory->nr_used += !!jobs[i];
    }
}

/*
 * The bit of a core that has over two thirds of all deadlines, unless it could
 * not keep up even with everything.  Giving that up would lose more deadlines
 * than it saved.  A learnt table's time with everything may be only a guess.
 */
static uint32_t worth_sparing(const struct dna_limits *limits,
                              const struct dna_load *tasks, unsigned int nr)
{
    uint64_t load[DNA_MAX_CORES] = { 0 }, jobs[DNA_MAX_CORES] = { 0 }, all = 0;
    const struct dna_load *task;
    unsigned int i;

    for ( task = tasks; task < tasks + nr; task++ )
    {
        jobs[task->core] += job_rate(task);
        all += job_rate(task);
        if ( task->table && !task->table->is_learnt )
            load[task->core] += dna_part(
                dna_table_cell(task->table, limits->ways,
                               limits->bandwidth)->mean_ns,
                task->period, DNA_MILLION);
    }

    for ( i = 0; i < DNA_MAX_CORES; i++ )
        if ( 3 * jobs[i] > 2 * all && load[i] < DNA_MILLION )
            return 1U << i;

    return 0;
}

/* What the cores' tasks would need of them with even shares. */
struct even_loads {
    /* In millionths of the time until their deadlines. */
    uint64_t usual[DNA_MAX_CORES], refilling[DNA_MAX_CORES];
    /* A bit for each core that has such a task.  A cold one is not a loop. */
    uint32_t learnt, cold, unknown;
};

static void add_load(struct even_loads *loads, const struct dna_load *task,
                     struct dna_share even)
{
    const struct dna_table *table = task->table;
    uint64_t deadline = task->deadline ?: task->period, usual, refilling;
    const struct dna_cell *cell;

    if ( !table )
    {
        loads->unknown |= 1U << task->core;
        if ( task->period > (uint64_t)dna_brief_idle_ns(NULL) )
            loads->cold |= 1U << task->core;
        return;
    }

    cell = dna_table_cell(table, even.ways, even.bandwidth);
    usual = cell->mean_ns + cell->bus_ns;
    /* Fetching its lines again is no worse than having only one way. */
    refilling = usual + pace_fill_ns(table) * even.ways / even.bandwidth;
    refilling = min64(refilling,
                      dna_table_cell(table, 1, even.bandwidth)->mean_ns);

    loads->usual[task->core] += dna_part(usual, deadline, DNA_MILLION);
    loads->refilling[task->core] += dna_part(refilling, deadline, DNA_MILLION);
    loads->learnt |= (uint32_t)table->is_learnt << task->core;
    loads->cold |= (uint32_t)!table->is_warm << task->core;
}

/*
 * If vC2M's shares give no guarantee, two more kinds of core are pinned.
 *
 * A core is tight if it has a learnt table and an even share only just
 * suffices.  A small error in that table would turn any loan into a miss.
 *
 * A core is fragile if it runs only loops that are on time with an even share,
 * but would be late if they had to fetch their lines again.  Even a mask that
 * slides would cost it a deadline, so it is anchored too.  A task with a short
 * period and no table is taken to be such a loop.
 */
static void pin_more(struct dna_state *state, const struct dna_load *tasks,
                     unsigned int nr_tasks)
{
    struct memory *memory = (void *)state->memory;
    struct even_loads loads = { .learnt = 0 };
    uint32_t used = 0, suffices, tight = 0, fragile = 0;
    unsigned int i, nr_used = 0;

    for ( i = 0; i < nr_tasks; i++ )
    {
        nr_used += !(used >> tasks[i].core & 1);
        used |= 1U << tasks[i].core;
    }
    for ( i = 0; i < nr_tasks; i++ )
        add_load(&loads, &tasks[i], (struct dna_share){
            state->limits.ways / nr_used, state->limits.bandwidth / nr_used,
        });

    for ( suffices = i = 0; i < state->nr_cores; i++ )
    {
        uint64_t most = loads.learnt >> i & 1 ? TIGHT_TO : DNA_MILLION;

        suffices |= (uint32_t)(loads.usual[i] <= most) << i;
        tight |= (uint32_t)(loads.usual[i] > TIGHT_FROM) << i;
        fragile |= (uint32_t)(loads.refilling[i] > DNA_MILLION) << i;
    }
    suffices &= ~(tight & memory->was_late);
    tight &= suffices & loads.learnt;
    fragile = ((fragile & suffices) | loads.unknown) & ~loads.cold;

    /* Releasing a core would move those above it, so keep it if it fits. */
    memory->anchored &= fragile ? suffices & ~loads.cold : 0;
    memory->anchored |= fragile;
    memory->tight = tight & ~memory->pinned;
    memory->pinned |= memory->anchored | memory->tight;
}

enum { SHARES, PINNING, FIRST_CORE };   /* the stages of a plan */

/*
 * Find vC2M's shares, and then test one core in each step.  If any core must
 * be pinned, the shares are even instead, and are tested in their turn.
 */
bool cf_check pace_plan(struct dna_state *state, const struct dna_load *tasks,
                        unsigned int nr_tasks, struct dna_plan_space *space)
{
    struct memory *memory = (void *)state->memory;
    unsigned int core;

    if ( !space->step )
    {
        state->guaranteed = false;
        memory->tight = 0;
        rank(state, tasks, nr_tasks);
        memory->spared = worth_sparing(&state->limits, tasks, nr_tasks);
        space->stage = memory->pinned ? PINNING : SHARES;
    }

    switch ( space->stage )
    {
    case SHARES:
        if ( dna_policy_vc2m.plan(state, tasks, nr_tasks, space) )
            space->stage = FIRST_CORE;
        return false;

    case PINNING:
        pin_more(state, tasks, nr_tasks);
        if ( !memory->pinned )
            return true;
        dna_policy_even.plan(state, tasks, nr_tasks, space);
        space->stage = FIRST_CORE;
        return false;
    }

    core = space->stage++ - FIRST_CORE;
    if ( core == state->nr_cores )
    {
        state->guaranteed = nr_tasks;
        memory->anchored &= memory->pinned;
        return true;
    }
    if ( dna_test_core(state, core, tasks, nr_tasks).passes )
        return false;

    space->stage = PINNING;

    return memory->pinned;
}
