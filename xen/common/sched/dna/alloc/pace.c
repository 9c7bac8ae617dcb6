/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * pace: maximise the sum over cores of relative speed, weighted by urgency.
 *
 * Ways are slow to refill, so they are planned now and then, looking ahead and
 * charging for the lines that a move would lose.  Bandwidth moves for free, and
 * is shared out at every tick.  If the tasks pass the static test at vC2M's
 * shares, it goes back to those whenever a core has no time to spare.
 * A core whose tables are missing or too unsure is pinned to an even share.
 * So is one whose loops would be late if they lost their lines.
 * docs/policies.md has the reasons.
 */

#include "pace.h"

static const struct dna_param params[] = {
    [URGENCY] = { "urgency", 2, 0, 6 },
    /* In per cent of the time to fill a way with one partition. */
    [REPLAN]  = { "replan", 100, 0, 100000 },
    [AHEAD]   = { "ahead", 300, 1, 100000 },
    [HORIZON] = { "horizon", 200, 1, 100000 },
    /* In thousandths of full speed. */
    [MARGIN]  = { "margin", 3, 0, 1000 },
    [CUSHION] = { "cushion", 4, 0, 1000 },
    /* In per cent of the job's own time. */
    [GIVE_UP] = { "give_up", 100, 0, 100000 },
    /* In per cent of a core's urgency, for what tables leave out. */
    [HEADROOM] = { "headroom", 0, 0, 1000 },
    { }
};

#define MIN_REPLAN_NS   4000000

/*
 * A core's urgency is its demand over the speed that it has lately had, so at
 * DNA_ONE it is just keeping up.  A job that can still meet its deadline may
 * outrank a late one.
 */
#define TOP_URGENCY     (DNA_ONE * 140 / 100)
#define LATE_URGENCY    (DNA_ONE * 120 / 100)
#define PRESSED_URGENCY (DNA_ONE * 116 / 100)
#define CATCH_UP_URGENCY (DNA_ONE * 90 / 100)
#define LOST_URGENCY    (DNA_ONE * 20 / 100)

/* A core's speed is observed over about this long. */
#define OBSERVED_NS     200000000

/* The others need this long to show that they gain when a core is given up. */
#define TRIAGE_GAP_NS   200000000

/* Lending ends with this many ticks to spare, and resumes with more. */
#define LEAST_TICKS     3
#define RESUME_TICKS    8

_Static_assert(sizeof(struct memory) <= DNA_MEMORY_BYTES, "too little memory");

/* Note that the job has @retired so much in the @elapsed since the last look. */
static void observe(const struct busy *busy, uint64_t retired, uint64_t elapsed)
{
    struct pace_core *core = busy->core;
    uint64_t filled = elapsed * busy->share->bandwidth * DNA_ONE /
                      busy->fill_ns;

    if ( busy->table->knows_memory && busy->table->way_kib )
        filled = min64(filled, elapsed * core->mbps / 1000 * DNA_ONE /
                               (busy->table->way_kib * 1024ULL));
    core->warm = min64(core->warm + filled, busy->share->ways * DNA_ONE);

    core->taken_ns += elapsed;
    /* A job can be any number of times faster than its table. */
    core->soonest_ns = min64(core->soonest_ns +
                             dna_duration(min64(retired, core->rate), core->rate),
                             MAX_NS);
    if ( core->taken_ns > OBSERVED_NS )
    {
        core->taken_ns /= 2;
        core->soonest_ns /= 2;
    }
}

/* This allows for all that slows a core: its share, the bus, a wrong table. */
static uint32_t urgency_of(const struct dna_state *state,
                           const struct dna_running *running,
                           const struct pace_core *core)
{
    /* The extra time keeps a few ticks from counting for much. */
    uint64_t taken = core->taken_ns + OBSERVED_NS / 4;
    uint64_t soonest = core->soonest_ns + OBSERVED_NS / 4;
    int64_t demand = running->demand * (100ULL + state->params[HEADROOM]) / 100;
    int64_t corrected = demand * min64(taken, 2 * soonest) / soonest;

    /*
     * The correction sets in between a quarter and a half of full load.  Below
     * that it would only let a guest take resources from others by sleeping.
     */
    if ( 4 * demand > DNA_ONE )
        demand += (corrected - demand) *
                  (int64_t)min64(4 * demand - DNA_ONE, DNA_ONE) / DNA_ONE;

    return min64(demand, TOP_URGENCY);
}

static bool is_far_behind(const struct dna_state *state,
                          const struct dna_running *core)
{
    return core->slack < 0 &&
           -core->slack / state->params[GIVE_UP] >
           (int64_t)dna_table_cell(core->job->table, state->limits.ways,
                                   state->limits.bandwidth)->mean_ns / 100;
}

/* Of the @cores, the one that has the fewest deadlines for its load. */
static unsigned int costliest(const struct memory *memory, uint32_t cores)
{
    unsigned int i, found = __builtin_ctz(cores);

    for ( i = found; i < DNA_MAX_CORES; i++ )
        if ( (cores >> i & 1) &&
             memory->cores[i].job_us > memory->cores[found].job_us )
            found = i;

    return found;
}

/*
 * Under EDF a core that falls behind misses nearly every deadline.  If most
 * cores are falling behind, it is better that one does so by more.  A core is
 * given up until it has nothing left to run.
 */
static void triage(const struct dna_state *state, struct memory *memory)
{
    uint32_t kept = 0, behind = 0;
    unsigned int i, nr_pressed = 0;

    for ( i = 0; state->params[GIVE_UP] && i < state->nr_cores; i++ )
    {
        const struct dna_running *core = &state->cores[i];

        if ( !core->job || core->wait || (memory->pinned >> i & 1) )
            memory->lost &= ~(1U << i);
        else if ( !(memory->lost >> i & 1) )
        {
            kept |= 1U << i;
            behind |= (uint32_t)is_far_behind(state, core) << i;
            nr_pressed += urgency_of(state, core, &memory->cores[i]) >
                          PRESSED_URGENCY;
        }
    }

    if ( !(kept & (kept - 1)) || state->now < memory->next_triage )
        return;

    if ( nr_pressed > 1 && nr_pressed * 4 >= memory->nr_used * 3 )
        behind = kept;
    behind &= ~memory->spared;
    if ( behind )
    {
        memory->lost |= 1U << costliest(memory, behind);
        memory->next_triage = state->now + TRIAGE_GAP_NS;
    }
}

/* While all the others keep up, the lost cores may work off their backlogs. */
static void let_catch_up(const struct memory *memory, struct busy *busy,
                         unsigned int nr)
{
    unsigned int i;

    for ( i = 0; i < nr; i++ )
        if ( busy[i].weight > DNA_ONE )
            return;

    for ( i = 0; i < nr; i++ )
        if ( memory->lost >> (busy[i].core - memory->cores) & 1 )
            busy[i].weight = CATCH_UP_URGENCY;
}

/* A weight is the urgency relative to the greatest, squared `urgency` times. */
static void weigh(const struct dna_state *state, struct busy *busy,
                  unsigned int nr)
{
    uint32_t highest = 1, times;
    unsigned int i;

    for ( i = 0; i < nr; i++ )
        highest = busy[i].weight > highest ? busy[i].weight : highest;

    for ( i = 0; i < nr; i++ )
    {
        uint32_t weight = busy[i].weight * DNA_ONE / highest;

        for ( times = state->params[URGENCY]; times--; )
            weight = weight * weight / DNA_ONE;
        busy[i].weight = weight ?: 1;
    }
}

/*
 * Every core's spare time allows for running at its fixed share and for filling
 * that again.  So until it runs out, nothing that is decided can cause a miss.
 */
static bool must_fall_back(const struct dna_state *state, bool fell_back)
{
    int64_t least = state->tick * (fell_back ? RESUME_TICKS : LEAST_TICKS);
    unsigned int i;

    for ( i = 0; state->guaranteed && i < state->nr_cores; i++ )
        if ( state->cores[i].job && state->cores[i].spare < least )
            return true;

    return false;
}

/*
 * Give the pinned cores their shares, and return what is left.  Every other
 * busy core can still have the minimums.
 */
static struct dna_share pin(const struct dna_state *state, uint32_t pinned,
                            struct dna_share *shares)
{
    const struct dna_limits *limits = &state->limits;
    struct dna_share left = { limits->ways, limits->bandwidth }, spare = left;
    unsigned int i;

    for ( i = 0; pinned && i < state->nr_cores; i++ )
        if ( state->cores[i].job || (pinned >> i & 1) )
        {
            spare.ways -= limits->min_ways;
            spare.bandwidth -= limits->min_bandwidth;
        }

    for ( ; pinned; pinned &= pinned - 1 )
    {
        struct dna_share *share = &shares[i = __builtin_ctz(pinned)];

        *share = (struct dna_share){ limits->min_ways, limits->min_bandwidth };
        for ( ; spare.ways && share->ways < state->fixed[i].ways; spare.ways-- )
            share->ways++;
        for ( ; spare.bandwidth && share->bandwidth < state->fixed[i].bandwidth;
              spare.bandwidth-- )
            share->bandwidth++;
        left.ways -= share->ways;
        left.bandwidth -= share->bandwidth;
    }

    return left;
}

/* @range, as it would be without the @skipped ways below it. */
static struct dna_range without(struct dna_range range, unsigned int skipped)
{
    skipped = min64(skipped, range.first);

    return (struct dna_range){ range.first - skipped, range.end - skipped };
}

static void cf_check decide(struct dna_state *state, struct dna_share *shares)
{
    struct memory *memory = (void *)state->memory;
    uint64_t elapsed = min64(state->now - memory->last, MAX_NS);
    bool replan = state->now >= memory->next_plan || memory->fell_back ||
                  memory->is_planned_anew;
    struct busy busy[DNA_MAX_CORES];
    uint32_t pinned = memory->pinned;
    unsigned int place, nr = 0, skipped = 0;
    struct dna_share left;

    for ( place = 0; place < state->nr_cores; place++ )
    {
        const struct dna_running *running = &state->cores[place];

        if ( running->busy && !running->job )
            pinned |= 1U << place;
        /* If a tight core is late, its even share was too little. */
        else if ( running->job && running->slack < 0 &&
                  (memory->tight >> place & 1) )
        {
            memory->was_late |= 1U << place;
            pinned &= ~(1U << place);
        }
    }
    left = pin(state, pinned, shares);
    replan |= pinned != memory->pinned;

    if ( memory->is_planned_anew )
        dna_anchor(&state->layout, state->nr_cores, memory->anchored);
    memory->is_planned_anew = false;
    memory->pinned = pinned;
    memory->last = state->now;
    triage(state, memory);
    memory->fell_back = must_fall_back(state, memory->fell_back);

    for ( place = 0; place < state->nr_cores; place++ )
    {
        unsigned int i = dna_core_in_place(&state->layout, place);
        const struct dna_running *running = &state->cores[i];
        struct pace_core *core = &memory->cores[i];
        bool had_share = shares[i].ways && core->rate;
        bool is_warm = running->job && running->job->table->is_warm;
        /* A warm task's next job carries on from its last. */
        bool fresh = !had_share ||
                     (running->fresh && !(is_warm && core->task == running->job));

        if ( pinned >> i & 1 )
        {
            skipped += shares[i].ways;
            *core = (struct pace_core){ .warm = shares[i].ways * DNA_ONE };
            continue;
        }

        replan |= running->job ? fresh : shares[i].ways;
        if ( !running->job )
        {
            shares[i] = (struct dna_share){ 0, 0 };
            continue;
        }

        busy[nr] = (struct busy){
            .table = running->job->table,
            .done = running->done,
            .fill_ns = pace_fill_ns(running->job->table),
            .share = &shares[i],
            .core = core,
            .had = without(state->layout.last[i], skipped),
            .is_new = fresh && !running->done && !is_warm,
            .is_resting = running->wait > 2 * state->tick,
            .is_due = running->slack > 0 &&
                      running->slack - running->wait <= 2 * state->tick,
            .space = dna_cursor_scratch(running->job),
        };

        /*
         * A job that was preempted has probably lost its lines.  A warm task
         * whose core was pinned until now still has them.
         */
        if ( fresh && (core->task || !is_warm) )
            core->warm = 0;
        else if ( !fresh && running->retired && !running->fresh )
            observe(&busy[nr], running->retired -
                               min64(core->retired, running->retired), elapsed);
        core->task = running->job;
        core->retired = running->retired;

        busy[nr++].weight = memory->lost >> i & 1 ? LOST_URGENCY
                            : running->slack < 0 ? LATE_URGENCY
                            : urgency_of(state, running, core);
    }

    if ( memory->fell_back )
    {
        for ( place = 0; place < state->nr_cores; place++ )
        {
            shares[place] = state->fixed[place];
            memory->cores[place].rate = 0;
        }
        return;
    }
    if ( !nr )
        return;

    if ( memory->lost )
        let_catch_up(memory, busy, nr);
    weigh(state, busy, nr);
    if ( replan )
    {
        uint64_t gap = busy->fill_ns * state->params[REPLAN] / 100;

        pace_plan_ways(state, busy, nr, left.ways);
        memory->next_plan = state->now +
                            (gap > MIN_REPLAN_NS ? gap : MIN_REPLAN_NS);
    }
    pace_share_bandwidth(state, busy, nr, left.bandwidth);
}

const struct dna_policy dna_policy_pace = {
    .name         = "pace",
    .params       = params,
    .needs_jobs   = true,
    .needs_demand = true,
    .skips_rates  = true,
    .scales       = true,
    .plan         = pace_plan,
    .decide       = decide,
};
