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
    memory->next_plan = 0;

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

/*
 * The cores with a learnt table for which an even share only just suffices.  A
 * small error in such a table would turn any loan into a missed deadline.
 */
static uint32_t find_tight(const struct dna_limits *limits,
                           const struct dna_load *tasks, unsigned int nr)
{
    uint64_t load[DNA_MAX_CORES] = { 0 };
    const struct dna_load *task;
    uint32_t used = 0, learnt = 0, tight = 0;
    unsigned int i, nr_used = 0;

    for ( task = tasks; task < tasks + nr; task++ )
    {
        nr_used += !(used >> task->core & 1);
        used |= 1U << task->core;
    }

    for ( task = tasks; task < tasks + nr; task++ )
        if ( task->table )
        {
            learnt |= (uint32_t)task->table->is_learnt << task->core;
            load[task->core] += dna_part(
                dna_table_cell(task->table, limits->ways / nr_used,
                               limits->bandwidth / nr_used)->mean_ns,
                task->deadline ?: task->period, DNA_MILLION);
        }

    for ( i = 0; i < DNA_MAX_CORES; i++ )
        tight |= (uint32_t)(load[i] > TIGHT_FROM && load[i] <= TIGHT_TO) << i;

    return tight & learnt;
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
        memory->pinned |= find_tight(&state->limits, tasks, nr_tasks);
        memory->spared = worth_sparing(&state->limits, tasks, nr_tasks);
    }
    if ( memory->pinned )
        return dna_policy_even.plan(state, tasks, nr_tasks, space);

    if ( space->stage == SHARES )
    {
        space->stage += dna_policy_vc2m.plan(state, tasks, nr_tasks, space);
        return false;
    }

    core = space->stage++ - FIRST_CORE;
    if ( core < state->nr_cores )
        return !dna_test_core(state, core, tasks, nr_tasks).passes;

    state->guaranteed = nr_tasks;

    return true;
}
