/* SPDX-License-Identifier: GPL-2.0-only */
/* docs/experiments.md gives the reasons for each of these costs. */

#include "bound.h"

/*
 * Allowances for Xen's time in a tick, housekeeping's part of a job's time, and
 * the time for a job to wake and to wait for its siblings' locks.  They exceed
 * the means on the emulator, but a single job can take more of any one of them.
 */
#define TICK_COST_NS        20000
#define HOUSEKEEPING_PART   200
#define JOB_COST_NS         1000000

/* Of the gap between a table's mean and worst, for pages that no run had. */
#define SPREAD_PERCENT      100

/* Ways are of no use to a job if they save under this part of its misses. */
#define USEFUL_DIVISOR      20

/* Keeps a core's sums within 63 bits.  No task with such a cost can pass. */
#define MAX_COST_NS         (1LL << 51)
#define MAX_LOAD            (16 * DNA_MILLION)

static int64_t smaller(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static uint64_t misses_at(const struct dna_table *table, unsigned int ways,
                          unsigned int bandwidth)
{
    return dna_misses_left(dna_table_phase(table, ways, bandwidth, 0), 0);
}

/* The longest mean wait of a miss, while all the cores use their budgets. */
static uint32_t worst_wait(const struct dna_state *state,
                           const struct dna_table *table, unsigned int core)
{
    const struct dna_curve *curve = &table->curve;
    uint64_t total = (uint64_t)state->limits.bandwidth * table->unit_mbps;
    uint64_t own = (uint64_t)state->fixed[core].bandwidth * table->unit_mbps;
    uint32_t busy = dna_wait_ns(curve, total, total - own);
    uint32_t quiet = dna_wait_ns(curve, total - own, total - own);

    return busy > quiet ? busy : quiet;
}

/* The longest that a job can take to fetch again what it had in its ways. */
static int64_t refill_ns(const struct dna_state *state,
                         const struct dna_table *table, unsigned int core)
{
    struct dna_share share = state->fixed[core];
    uint64_t least = misses_at(table, share.ways, table->bandwidth);
    unsigned int ways = share.ways;
    /* Each line may evict a dirty one, and the budget pays for both. */
    uint64_t line_ns = 2 * DNA_LINE_BYTES * 1000 /
                       ((uint64_t)share.bandwidth * table->unit_mbps ?: 1);
    uint64_t miss_ns = table->curve.miss_ns + worst_wait(state, table, core);
    uint64_t lines;

    while ( ways > 1 && misses_at(table, ways - 1, table->bandwidth) <=
                        least + least / USEFUL_DIVISOR )
        ways--;
    lines = (uint64_t)ways * table->way_kib * 1024 / DNA_LINE_BYTES;

    /* A warm job's lines are mostly hits, except when it has one way. */
    if ( table->is_warm )
        least = misses_at(table, 1, table->bandwidth);

    return smaller(smaller(lines, least) *
                   (line_ns > miss_ns ? line_ns : miss_ns), MAX_COST_NS);
}

static struct dna_cost cost_of(const struct dna_state *state, unsigned int core,
                               const struct dna_table *table,
                               struct dna_share share, int64_t refill)
{
    const struct dna_cell *cell =
        dna_table_cell(table, share.ways, share.bandwidth);
    struct dna_cost cost = {
        .table = cell->worst_ns +
                 (cell->worst_ns - cell->mean_ns) * SPREAD_PERCENT / 100,
        .bus = cell->bus_ns / DNA_ONE * state->reserves[core].bus,
        .refill = refill,
        .blocked = table->blocked_worst_ns,
    };

    cost.bus = smaller(cost.bus, MAX_COST_NS);
    /* A job can find its first tick's budget spent, or its share not given. */
    cost.xen = state->tick + JOB_COST_NS +
               (cost.table + cost.bus) / (state->tick ?: 1) * TICK_COST_NS +
               (cost.table + cost.bus) / HOUSEKEEPING_PART;

    return cost;
}

static int64_t total_of(struct dna_cost cost)
{
    return cost.table + cost.bus + cost.refill + cost.blocked + cost.xen;
}

/* Add @ns in each @period to @load, rounding up. */
static void add_load(uint32_t *load, uint64_t ns, uint64_t period)
{
    *load = smaller(*load + dna_part(ns, period, DNA_MILLION), MAX_LOAD);
}

static int64_t deadline_of(const struct dna_load *task)
{
    return task->deadline ?: task->period;
}

/* How the core's worst wait compares with that in the table's bus_ns. */
static uint32_t bus_factor(const struct dna_state *state,
                           const struct dna_table *table, unsigned int core)
{
    return dna_part(worst_wait(state, table, core),
                    dna_longest_wait_ns(&table->curve) ?: 1, DNA_ONE);
}

/*
 * Under EDF a job preempts at most one other, as it is released, and only one
 * with a longer relative deadline.  So it is charged for that job's refill.
 */
struct dna_verdict dna_test_core(struct dna_state *state, unsigned int core,
                                 const struct dna_load *tasks,
                                 unsigned int nr_tasks)
{
    struct dna_reserve *reserve = &state->reserves[core];
    struct dna_verdict verdict = { .passes = false };
    const struct dna_load *own[DNA_MAX_CORE_TASKS];
    struct dna_due due[DNA_MAX_CORE_TASKS];
    int64_t refills[DNA_MAX_CORE_TASKS];
    unsigned int i, j, nr = 0;

    *reserve = (struct dna_reserve){ 0, 0 };
    for ( i = 0; i < nr_tasks; i++ )
    {
        const struct dna_table *table = tasks[i].table;
        uint32_t bus;

        if ( tasks[i].core != core )
            continue;
        if ( nr == DNA_MAX_CORE_TASKS || !table || !dna_can_bound(table) )
            return verdict;

        bus = bus_factor(state, table, core);
        refills[nr] = refill_ns(state, table, core);
        if ( bus > reserve->bus )
            reserve->bus = bus;
        if ( refills[nr] > reserve->refill_ns )
            reserve->refill_ns = refills[nr];
        own[nr++] = &tasks[i];
    }

    for ( i = 0; i < nr; i++ )
    {
        uint64_t period = own[i]->period;
        struct dna_cost cost;
        int64_t refill = 0;

        for ( j = 0; j < nr; j++ )
            if ( refills[j] > refill &&
                 deadline_of(own[j]) > deadline_of(own[i]) )
                refill = refills[j];
        /* Between its jobs, a warm task may lose every line that it had. */
        if ( own[i]->table->is_warm )
            refill += refills[i];
        /*
         * Each time that a job blocks, it and the one that runs meanwhile can
         * evict each other's lines.  No table says how often that is.
         */
        if ( nr > 1 && (int64_t)own[i]->table->blocked_worst_ns > state->tick )
            verdict.unbounded = true;
        cost = cost_of(state, core, own[i]->table, state->fixed[core], refill);

        add_load(&verdict.table, cost.table, period);
        add_load(&verdict.bus, cost.bus, period);
        add_load(&verdict.refill, cost.refill, period);
        add_load(&verdict.blocked, cost.blocked, period);
        add_load(&verdict.xen, cost.xen, period);
        due[i] = (struct dna_due){
            deadline_of(own[i]), total_of(cost),
            dna_part(total_of(cost), period, DNA_ONE),
        };
    }

    verdict.demand = dna_demand(due, nr, 0);
    verdict.passes = !verdict.unbounded &&
                     verdict.table + verdict.bus + verdict.refill +
                     verdict.blocked + verdict.xen <= DNA_MILLION &&
                     dna_spare_time(due, nr, 0) >= 0;

    return verdict;
}

/*
 * Every job is charged the core's longest refill.  One that has begun needs it
 * for itself, since it may have lent its ways.  A warm job is charged twice, as
 * it is in the test.
 */
struct dna_due dna_reserved_due(const struct dna_state *state,
                                unsigned int core, const struct dna_jobs *jobs,
                                const struct dna_table *table, uint64_t done)
{
    /* In Xen a new policy may be replacing the share while we read it. */
    struct dna_share share = state->fixed[core];
    int64_t whole, past;

    share.ways = share.ways ?: 1;
    share.bandwidth = share.bandwidth ?: 1;
    whole = total_of(cost_of(state, core, table, share,
                             state->reserves[core].refill_ns <<
                             table->is_warm));
    past = dna_table_cell(table, share.ways, share.bandwidth)->mean_ns -
           dna_phase_time_left(
               dna_table_phase(table, share.ways, share.bandwidth, done), done);

    return (struct dna_due){
        dna_head_deadline(jobs), whole - (past > 0 ? past : 0),
        dna_part(whole, jobs->period, DNA_ONE),
    };
}
