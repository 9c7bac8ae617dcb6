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

enum { DECIDED, HELD_UNTIL };  /* in state->memory */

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

/* Give every running task the minimums.  Has a rate within reach changed? */
static bool begin(struct round *round, const struct dna_state *state)
{
    const struct dna_limits *limits = &state->limits;
    struct dna_share low = { limits->min_ways, limits->min_bandwidth }, high;
    unsigned int core, i, nr = 0;
    bool changed = false;

    for ( core = 0; core < state->nr_cores; core++ )
        if ( state->cores[core].job )
            round->tasks[nr++] = (struct task){
                state->cores[core].job, DNA_AT(low.ways, low.bandwidth), core,
            };

    round->nr = nr;
    round->ways = limits->ways - nr * low.ways;
    round->bandwidth = limits->bandwidth - nr * low.bandwidth;
    round->trace = state->trace;

    /* A task that is alone gets everything, whatever its rates. */
    if ( nr == 1 && !round->trace )
    {
        round->tasks[0].at += DNA_AT(round->ways, round->bandwidth);
        round->ways = round->bandwidth = 0;
        return true;
    }

    high.ways = low.ways + round->ways;
    high.bandwidth = low.bandwidth + round->bandwidth;
    for ( i = 0; i < nr; i++ )
        changed |= dna_cursor_cover(state->cores[round->tasks[i].core].job,
                                    low, high);

    return changed;
}

/*
 * The paper's GiveResourceTo: a way, or bandwidth?  Bandwidth wins a tie.  Both
 * thetas subtract the present rate, so it is enough to compare the mean of the
 * next @db rates in its row with that of the next @dc in its column.
 */
static inline bool wants_way(const int64_t *rate, int64_t dc, int64_t db)
{
    const int64_t *sum = rate + DNA_CELLS;

    if ( !dc || !db )
        return !db;

    return (sum[DNA_AT(1, db + 1)] - sum[DNA_AT(0, db + 1)] -
            sum[DNA_AT(1, 1)] + sum[DNA_AT(0, 1)]) * dc <
           (sum[DNA_AT(dc + 1, 1)] - sum[DNA_AT(dc + 1, 0)] -
            sum[DNA_AT(1, 1)] + sum[DNA_AT(1, 0)]) * db;
}

static inline void note(struct dna_trace *trace, const struct task *task,
                        bool way, bool urgent)
{
    if ( trace )
        trace->grants[trace->nr++] =
            (struct dna_grant){ task->core, way, urgent };
}

/* Which task has the highest theta?  All have the same divisor. */
static inline __attribute__((__always_inline__))
size_t neediest(const int64_t *const *rates, size_t nr, size_t dc, size_t db)
{
    int64_t best_gain = dna_gain(rates[0], dc, db);
    size_t i, best = 0;

#pragma GCC unroll 4
    for ( i = 1; i < nr; i++ )
    {
        int64_t gain = dna_gain(rates[i], dc, db);

        if ( gain > best_gain )
        {
            best_gain = gain;
            best = i;
        }
    }

    return best;
}

/* Hand out all that is left, by theta.  A tie goes to the lowest core. */
static inline __attribute__((__always_inline__))
void refine_among(struct round *round, size_t nr, struct dna_trace *trace)
{
    const int64_t *rates[DNA_MAX_CORES];
    size_t i, dc = round->ways, db = round->bandwidth;

#pragma GCC unroll 4
    for ( i = 0; i < nr; i++ )
        rates[i] = &round->tasks[i].job->rate[round->tasks[i].at];

    while ( dc && db )
    {
        bool way;

        i = neediest(rates, nr, dc, db);
        way = wants_way(rates[i], dc, db);
        note(trace, &round->tasks[i], way, false);
        if ( way )
        {
            rates[i] += DNA_AT(1, 0);
            dc--;
        }
        else
        {
            rates[i] += DNA_AT(0, 1);
            db--;
        }
    }

    /* Once one resource has run out, the steps are cheaper. */
    for ( ; dc; dc-- )
    {
        i = neediest(rates, nr, dc, 0);
        rates[i] += DNA_AT(1, 0);
        note(trace, &round->tasks[i], true, false);
    }
    for ( ; db; db-- )
    {
        i = neediest(rates, nr, 0, db);
        rates[i] += DNA_AT(0, 1);
        note(trace, &round->tasks[i], false, false);
    }

#pragma GCC unroll 4
    for ( i = 0; i < nr; i++ )
        round->tasks[i].at = rates[i] - round->tasks[i].job->rate;
}

/*
 * This is a third of a tick's cost, so the usual numbers of cores get copies
 * that the compiler can unroll.
 */
static void refine(struct round *round)
{
    if ( round->nr == 4 && !round->trace )
        refine_among(round, 4, NULL);
    else if ( round->nr == 3 && !round->trace )
        refine_among(round, 3, NULL);
    else if ( round->nr == 2 && !round->trace )
        refine_among(round, 2, NULL);
    else if ( round->nr )
        refine_among(round, round->nr, round->trace);
}

/* Lines 18 to 27 of Algorithm 2. */
static void rescue(struct round *round, const struct dna_state *state)
{
    /* How late each would finish.  Those above zero are the paper's prio. */
    int64_t need[DNA_MAX_CORES];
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
        bool way;

        for ( i = 1; i < round->nr; i++ )
            if ( need[i] > need[worst] )
                worst = i;
        if ( need[worst] <= 0 )
            break;

        task = &round->tasks[worst];
        way = wants_way(&task->job->rate[task->at], round->ways,
                        round->bandwidth);
        note(round->trace, task, way, true);
        task->at += way ? DNA_AT(1, 0) : DNA_AT(0, 1);
        round->ways -= way;
        round->bandwidth -= !way;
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

/* Are the jobs those for which @shares was decided? */
static bool same_jobs(const struct dna_state *state,
                      const struct dna_share *shares)
{
    unsigned int i;

    for ( i = 0; i < state->nr_cores; i++ )
        if ( state->cores[i].job ? state->cores[i].fresh : shares[i].ways )
            return false;

    return state->memory[DECIDED];
}

static bool is_held(struct dna_state *state, bool same)
{
    if ( same && state->now < (int64_t)state->memory[HELD_UNTIL] )
        return true;

    /* End the hold 100 us early, since a tick can come a little early. */
    if ( state->params[HOLD_MS] )
        state->memory[HELD_UNTIL] =
            state->now + state->params[HOLD_MS] * 1000000ULL - 100000;
    state->memory[DECIDED] = true;

    return false;
}

static void cf_check greedy_decide(struct dna_state *state,
                                   struct dna_share *shares)
{
    bool same = same_jobs(state, shares);
    struct round round;

    if ( is_held(state, same) || (!begin(&round, state) && same) )
        return;

    refine(&round);
    finish(&round, state, shares);
}

static void cf_check dadna_decide(struct dna_state *state,
                                  struct dna_share *shares)
{
    struct round round;

    if ( is_held(state, same_jobs(state, shares)) )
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
