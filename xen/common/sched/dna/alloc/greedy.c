/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * DNA and DADNA: Algorithms 1 and 2 of Gifford, Gandhi, Phan and Haeberlen,
 * RTAS 2021.  docs/paper.md says how we read them.  Thetas are compared as
 * exact fractions, so no rounding can change a decision.
 */

#include "policy.h"

/* Not in the paper: between switches, keep a decision for so long. */
enum { HOLD_MS };

static const struct dna_param params[] = {
    [HOLD_MS] = { "hold_ms", 0, 0, 1000000 },
    { }
};

struct task {
    const struct dna_cursor *job;
    size_t at;                  /* its allocation so far, as DNA_AT() */
    unsigned int core;
};

struct round {
    struct task tasks[DNA_MAX_CORES];
    unsigned int nr;
    size_t ways, bandwidth;     /* still to hand out */
    struct dna_trace *trace;
};

/* Give every running task the minimums. */
static void begin(struct round *round, const struct dna_state *state)
{
    const struct dna_limits *limits = &state->limits;
    struct dna_share low = { limits->min_ways, limits->min_bandwidth }, high;
    unsigned int core, i;

    round->nr = 0;
    for ( core = 0; core < state->nr_cores; core++ )
        if ( state->cores[core].job )
            round->tasks[round->nr++] = (struct task){
                state->cores[core].job, DNA_AT(low.ways, low.bandwidth), core,
            };

    round->ways = limits->ways - round->nr * low.ways;
    round->bandwidth = limits->bandwidth - round->nr * low.bandwidth;
    round->trace = state->trace;

    high.ways = low.ways + round->ways;
    high.bandwidth = low.bandwidth + round->bandwidth;
    for ( i = 0; i < round->nr; i++ )
        dna_cursor_cover(state->cores[round->tasks[i].core].job, low, high);
}

/* GiveResourceTo.  A tie goes to bandwidth. */
static inline void give(struct round *round, struct task *task, bool urgent)
{
    int64_t dc = round->ways, db = round->bandwidth;
    bool way = !db ||
               (dc && dna_cursor_gain(task->job, task->at, 0, db) * dc <
                      dna_cursor_gain(task->job, task->at, dc, 0) * db);

    if ( way )
    {
        task->at += DNA_AT(1, 0);
        round->ways--;
    }
    else
    {
        task->at += DNA_AT(0, 1);
        round->bandwidth--;
    }

    if ( round->trace )
        round->trace->grants[round->trace->nr++] =
            (struct dna_grant){ task->core, way, urgent };
}

/* Hand out all that is left, by theta.  A tie goes to the lowest core. */
static void refine(struct round *round)
{
    struct task *task, *end = round->tasks + round->nr;

    while ( round->nr && (round->ways || round->bandwidth) )
    {
        struct task *best = round->tasks;
        int64_t most = dna_cursor_gain(best->job, best->at, round->ways,
                                       round->bandwidth);

        /* All tasks' thetas have the same divisor. */
        for ( task = best + 1; task < end; task++ )
        {
            int64_t gain = dna_cursor_gain(task->job, task->at, round->ways,
                                           round->bandwidth);

            if ( gain > most )
            {
                most = gain;
                best = task;
            }
        }

        give(round, best, false);
    }
}

/* Lines 18 to 27 of Algorithm 2. */
static void rescue(struct round *round, const struct dna_state *state)
{
    int64_t need[DNA_MAX_CORES];    /* positive while a task is in prio */
    size_t everything = DNA_AT(round->ways, round->bandwidth);
    unsigned int i;

    for ( i = 0; i < round->nr; i++ )
    {
        const struct task *task = &round->tasks[i];
        int64_t slack = state->cores[task->core].slack;
        int64_t left = dna_cursor_time_left(task->job, task->at);

        need[i] = left > slack &&
                  dna_cursor_time_left(task->job,
                                       task->at + everything) <= slack
                  ? left - slack : 0;
    }

    while ( round->nr && (round->ways || round->bandwidth) )
    {
        unsigned int worst = 0;
        struct task *task;

        for ( i = 1; i < round->nr; i++ )
            if ( need[i] > need[worst] )
                worst = i;
        if ( need[worst] <= 0 )
            break;

        task = &round->tasks[worst];
        give(round, task, true);
        need[worst] = dna_cursor_time_left(task->job, task->at) -
                      state->cores[task->core].slack;
    }
}

static void finish(const struct round *round, const struct dna_state *state,
                   struct dna_share *shares)
{
    unsigned int i;

    for ( i = 0; i < state->nr_cores; i++ )
        shares[i] = (struct dna_share){ 0, 0 };

    for ( i = 0; i < round->nr; i++ )
        shares[round->tasks[i].core] = (struct dna_share){
            round->tasks[i].at / DNA_COLUMNS, round->tasks[i].at % DNA_COLUMNS,
        };
}

static bool is_held(struct dna_state *state, const struct dna_share *shares)
{
    uint64_t *until = state->memory;
    bool held = state->now < (int64_t)*until;
    unsigned int i;

    for ( i = 0; held && i < state->nr_cores; i++ )
        held = state->cores[i].job ? !state->cores[i].fresh : !shares[i].ways;

    /* Ticks come a little early or late. */
    if ( !held && state->params[HOLD_MS] )
        *until = state->now + state->params[HOLD_MS] * 1000000ULL - 100000;

    return held;
}

static void cf_check greedy_decide(struct dna_state *state,
                                   struct dna_share *shares)
{
    struct round round;

    if ( is_held(state, shares) )
        return;

    begin(&round, state);
    refine(&round);
    finish(&round, state, shares);
}

static void cf_check dadna_decide(struct dna_state *state,
                                  struct dna_share *shares)
{
    struct round round;

    if ( is_held(state, shares) )
        return;

    begin(&round, state);
    rescue(&round, state);
    refine(&round);
    finish(&round, state, shares);
}

const struct dna_policy dna_policy_dna = {
    .name         = "dna",
    .params       = params,
    .needs_tables = true,
    .needs_jobs   = true,
    .decide       = greedy_decide,
};

const struct dna_policy dna_policy_dadna = {
    .name         = "dadna",
    .params       = params,
    .needs_tables = true,
    .needs_jobs   = true,
    .needs_slack  = true,
    .decide       = dadna_decide,
};
