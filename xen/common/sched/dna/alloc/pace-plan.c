/* SPDX-License-Identifier: GPL-2.0-only */
/* pace: what follows from the task set, before it runs or as tables change. */

#include "bound.h"
#include "pace.h"

/* A core is tight between these loads with an even share, in millionths. */
#define TIGHT_FROM      880000
#define TIGHT_TO        1020000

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
    /* A bit for each core that has such a task. */
    uint32_t learnt, cold, unknown;
};

static void add_even_load(struct even_loads *loads, const struct dna_load *task,
                          struct dna_share even)
{
    const struct dna_table *table = task->table;
    uint64_t deadline = task->deadline ?: task->period, usual, refilling;
    const struct dna_cell *cell;

    if ( !table )
    {
        loads->unknown |= 1U << task->core;
        loads->cold |= (uint32_t)(task->period > dna_brief_idle_ns(NULL)) <<
                       task->core;
        return;
    }

    cell = dna_table_cell(table, even.ways, even.bandwidth);
    usual = cell->mean_ns + cell->bus_ns;
    /* Fetching its lines again is no worse than having only one way. */
    refilling = min64(usual + pace_fill_ns(table) * even.ways / even.bandwidth,
                      dna_table_cell(table, 1, even.bandwidth)->mean_ns);

    loads->usual[task->core] += dna_part(usual, deadline, DNA_MILLION);
    loads->refilling[task->core] += dna_part(refilling, deadline, DNA_MILLION);
    loads->learnt |= (uint32_t)table->is_learnt << task->core;
    loads->cold |= (uint32_t)!table->is_warm << task->core;
}

/*
 * With no guarantee to fall back on, two more kinds of core are pinned.
 *
 * A core is tight if it has a learnt table and an even share only just suffices.
 * A small error in that table would turn any loan into a missed deadline.
 *
 * A core is fragile if it runs only loops, which would be late if they had to
 * fetch their lines again.  Even a mask that slides would cost it a deadline, so
 * it is anchored too.  Loops with no table yet are taken to be fragile.
 */
static bool plan_without_guarantee(struct dna_state *state,
                                   const struct dna_load *tasks,
                                   unsigned int nr_tasks,
                                   struct dna_plan_space *space)
{
    struct memory *memory = (void *)state->memory;
    struct even_loads loads = { .learnt = 0 };
    uint32_t used = 0;
    unsigned int i, nr_used = 0;

    for ( i = 0; i < nr_tasks; i++ )
    {
        nr_used += !(used >> tasks[i].core & 1);
        used |= 1U << tasks[i].core;
    }
    for ( i = 0; i < nr_tasks; i++ )
        add_even_load(&loads, &tasks[i], (struct dna_share){
            state->limits.ways / nr_used, state->limits.bandwidth / nr_used,
        });

    for ( i = 0; i < state->nr_cores; i++ )
    {
        bool is_easy = loads.usual[i] <= TIGHT_FROM;
        bool is_tight = (loads.learnt >> i & 1) && !is_easy &&
                        loads.usual[i] <= TIGHT_TO;
        bool is_fragile = !(loads.cold >> i & 1) &&
                          ((loads.unknown >> i & 1) ||
                           ((is_easy || is_tight) &&
                            loads.refilling[i] > DNA_MILLION));

        memory->pinned |= (uint32_t)(is_tight || is_fragile) << i;
        memory->anchored |= (uint32_t)is_fragile << i;
    }

    return !memory->pinned ||
           dna_policy_even.plan(state, tasks, nr_tasks, space);
}

enum { SHARES, FIRST_CORE };    /* the stages of a plan */

/* Find vC2M's shares, and then test one core in each step. */
bool cf_check pace_plan(struct dna_state *state, const struct dna_load *tasks,
                        unsigned int nr_tasks, struct dna_plan_space *space)
{
    struct memory *memory = (void *)state->memory;
    unsigned int core;

    if ( !space->step )
    {
        state->guaranteed = false;
        space->stage = SHARES;
        rank(state, tasks, nr_tasks);
        memory->anchored = 0;
        memory->spared = worth_sparing(&state->limits, tasks, nr_tasks);
    }
    if ( memory->pinned )
        return plan_without_guarantee(state, tasks, nr_tasks, space);

    if ( space->stage == SHARES )
    {
        space->stage += dna_policy_vc2m.plan(state, tasks, nr_tasks, space);
        return false;
    }

    core = space->stage++ - FIRST_CORE;
    if ( core < state->nr_cores )
        return !dna_test_core(state, core, tasks, nr_tasks).passes &&
               plan_without_guarantee(state, tasks, nr_tasks, space);

    state->guaranteed = nr_tasks;

    return true;
}
