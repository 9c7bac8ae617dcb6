/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * MARACAS, after Ye, West, Zhang and Cheng.  It has two parts.
 *
 * Throttling.  A socket has a level, which rises at each tick in which memory's
 * latency is past a threshold and falls at the others.  Each core is closed to
 * background work for a part of every tick, in proportion to the level and to
 * its traffic.  The open parts follow one another, since cores that all ran at
 * once would contend as much as before.
 *
 * Balancing.  Every vCPU has a home core, and runs only there.  In each period
 * a core may push one vCPU to a core that has more slack for each vCPU.  In the
 * first pick that finds any worth pushing, it pushes the one with most load.
 * Tasks add to the load, and never move.  This all happens as RTDS offers
 * vCPUs, so there are no lists to keep, and a vCPU that has not been runnable
 * for a whole period stops counting.
 */

#ifdef __XEN__
#include "background.h"
#endif

/* A core's traffic is measured while it is open, so it never closes wholly. */
#define MAX_CLOSED_PERCENT  95U

/* The load of a vCPU that reserves a whole core. */
#define FULL_LOAD           1000

static uint32_t next_level(uint32_t level, uint32_t step, bool congested)
{
    return congested ? min(level + step, MAX_CLOSED_PERCENT)
                     : level - min(level, step);
}

/* A core with the @busiest traffic is closed for @level per cent of a tick. */
static uint64_t closed_time(uint64_t tick, uint64_t level, uint32_t mbps,
                            uint32_t busiest)
{
    return tick * (level * mbps / busiest) / 100;
}

/*
 * Is a core open at @now, if it @opens so far into each tick and is @closed for
 * so long?  *@until is when that changes.
 */
static bool is_open_at(s_time_t now, s_time_t tick, s_time_t opens,
                       s_time_t closed, s_time_t *until)
{
    s_time_t since = (now + tick - opens % tick) % tick;
    bool open = since < tick - closed;

    *until = now - since + (open ? tick - closed : tick);

    return open;
}

/*
 * The paper's slack per vCPU.  An overload is not divided, or a core with many
 * vCPUs would seem the less overloaded.
 */
static int slack_per_vcpu(int vcpus, int load)
{
    int slack = FULL_LOAD - load;

    return slack < 0 ? slack : slack / max(vcpus, 1);
}

#ifdef __XEN__ /* The tests compile what is above on the host. */

/* With less than these, a tick's sample is too small to go by. */
#define MIN_SAMPLE          MICROSECS(10)
#define MIN_REQUESTS        16

/* The newest sample is a quarter of a core's moving average. */
#define NEWEST_DIVISOR      4

enum { TURN_US, LATENCY, RATE_MBPS, STEP_PERCENT, BALANCE_MS };

static struct dna_guard maracas;

struct traffic {
    uint64_t lines, background_lines, background_time;
};

/* The vCPUs of one core that were runnable in one balancing period. */
struct tally {
    int vcpus, load;
};

static struct maracas_core {
    /* Under the core's lock. */
    struct traffic traffic;
    uint64_t held_time;

    /* The decider's, under the cache's lock. */
    struct traffic seen;            /* @traffic at the last sample */
    uint32_t background_mbps;
    uint32_t opens, closed;         /* ns into each tick; ns of each tick */

    /* Under the pool's lock. */
    struct tally counted;           /* in the last period or in this one */
    struct tally counting;          /* in this one, to @counting_until */
    s_time_t counting_until;
    s_time_t pushed_until;          /* the end of the period of its last push */
    struct vcpu *push;              /* what the present pick will push, */
    const struct dna_core *push_to; /* and where */
} __cacheline_aligned cores[DNA_MAX_CORES];

/* Under the cache's lock. */
static struct maracas_cache {
    s_time_t sampled;
    struct dna_uncore uncore;
    uint32_t latency, mbps, level;
} __cacheline_aligned caches[LLC_MAX_CACHES];

/* Under the pool's lock. */
struct maracas_vcpu {
    const struct dna_core *home;
    s_time_t counted;               /* the end of the last period it was in */
    int load;
};

static struct maracas_vcpu *state_of(const struct vcpu *v)
{
    return dna_guard_vcpu_state(&maracas, v, struct maracas_vcpu);
}

static s_time_t turn(void)
{
    return MICROSECS(dna_guard_param(&maracas, TURN_US));
}

static s_time_t balance_period(void)
{
    return MILLISECS(dna_guard_param(&maracas, BALANCE_MS));
}

/* Throttling. */

static void cf_check account(struct dna_core *core, struct dna_counts *counts,
                             s_time_t elapsed)
{
    struct maracas_core *own = &cores[core->id];

    own->traffic.lines += counts->traffic;
    if ( dna_is_on_background_time(core) )
    {
        own->traffic.background_time += elapsed;
        own->traffic.background_lines += counts->traffic;
        dna_background_charge(elapsed, 0);
    }
    else if ( core->guard.held && is_idle_vcpu(current) )
        own->held_time += elapsed;
}

static uint32_t mbps_of(uint64_t lines, s_time_t ns)
{
    return min_t(uint64_t, lines * DNA_LINE_BYTES * 1000 / ns, INT_MAX);
}

/* Update its background_mbps, and return all its lines since the last call. */
static uint64_t sample_core(struct dna_core *core)
{
    struct maracas_core *own = &cores[core->id];
    struct traffic before = own->seen;
    s_time_t ns;
    bool held;

    spin_lock_irq(&core->lock);
    own->seen = own->traffic;
    held = core->guard.held;
    spin_unlock_irq(&core->lock);

    /* A core that made no traffic only because we held it keeps its average. */
    ns = own->seen.background_time - before.background_time;
    if ( ns >= MIN_SAMPLE || !held )
        own->background_mbps -= DIV_ROUND_UP(own->background_mbps,
                                             NEWEST_DIVISOR);
    if ( ns >= MIN_SAMPLE )
        own->background_mbps += mbps_of(own->seen.background_lines -
                                        before.background_lines, ns) /
                                NEWEST_DIVISOR;

    return own->seen.lines - before.lines;
}

static void close_cores(const struct dna_cache *cache, uint32_t busiest)
{
    uint64_t tick = dna_tick_ns(), opens = 0;
    unsigned int i;

    for ( i = 0; i < cache->nr_cores; i++ )
    {
        struct maracas_core *each = &cores[cache->cores[i]->id];
        uint64_t closed = closed_time(tick, caches[cache->id].level,
                                      each->background_mbps, busiest);

        ACCESS_ONCE(each->closed) = closed;
        ACCESS_ONCE(each->opens) = opens;
        if ( closed )
            opens = (opens + tick - closed) % tick;
    }
}

static void cf_check decide(struct dna_cache *cache, s_time_t now)
{
    struct maracas_cache *own = &caches[cache->id];
    uint32_t rate = dna_guard_param(&maracas, RATE_MBPS), busiest = 1;
    struct dna_uncore queue;
    uint64_t lines = 0;
    unsigned int i;

    /* Sample once a tick, though a change of job brings a decision too. */
    if ( now < dna_next_multiple(own->sampled, dna_tick_ns()) )
        return;

    for ( i = 0; i < cache->nr_cores; i++ )
    {
        lines += sample_core(cache->cores[i]);
        busiest = max(busiest, cores[cache->cores[i]->id].background_mbps);
    }
    own->mbps = mbps_of(lines, now - own->sampled);
    own->sampled = now;

    queue = arch_dna_take_uncore(&own->uncore);
    own->latency = queue.requests < MIN_REQUESTS
                   ? 0 : queue.occupancy / queue.requests;
    own->level = next_level(
        own->level, dna_guard_param(&maracas, STEP_PERCENT),
        rate ? own->mbps > rate
             : own->latency > dna_guard_param(&maracas, LATENCY));

    /*
     * Compare with the mean of all traffic too, so that quiet background work
     * is not closed out when the foreground is the cause.
     */
    close_cores(cache, max(busiest, own->mbps / cache->nr_cores));
}

static bool is_open(struct dna_pick *pick)
{
    const struct maracas_core *own = &cores[pick->core->id];
    s_time_t closed = ACCESS_ONCE(own->closed), until;
    bool open;

    if ( !closed )
        return true;

    open = is_open_at(pick->now, dna_tick_ns(), ACCESS_ONCE(own->opens), closed,
                      &until);
    dna_wake_at(pick, until);

    return open;
}

static struct sched_unit *cf_check choose(struct dna_pick *pick,
                                          struct sched_unit *unit)
{
    if ( !dna_background_is_next(pick) || is_open(pick) )
        return dna_background_choose(pick, turn());

    pick->core->guard.held = true;

    return sched_idle_unit(pick->core->cpu);
}

/* Foreground time is never throttled. */
static uint32_t cf_check budget(const struct dna_core *core, uint32_t lines)
{
    return 0;
}

/* Balancing. */

#define for_each_core_in_pool(other, core)                                  \
    for ( (other) = dna.cores; (other) < dna.cores + DNA_MAX_CORES;         \
          (other)++ )                                                       \
        if ( (other)->pool == (core)->pool )

/* Its slack per vCPU, if it had so many more @vcpus and so much more @load. */
static int slack_of(const struct dna_core *core, int vcpus, int load)
{
    const struct tally *tally = &cores[core->id].counted;

    return slack_per_vcpu(tally->vcpus + vcpus, tally->load + load);
}

static bool may_run_on(const struct vcpu *v, const struct dna_core *core)
{
    return cpumask_test_cpu(core->cpu, v->sched_unit->cpu_hard_affinity);
}

static bool has_ways_for(const struct vcpu *v, const struct dna_core *core)
{
    return ACCESS_ONCE(v->dna.settings.ways) <=
           hweight32(ACCESS_ONCE(core->cache->written[core->index + 1]));
}

/* The core of @core's pool, but not its home, that suits @v best, or NULL. */
static const struct dna_core *best_for(const struct vcpu *v,
                                       const struct dna_core *core)
{
    const struct maracas_vcpu *mv = state_of(v);
    const struct dna_core *other, *best = NULL;

    for_each_core_in_pool ( other, core )
        if ( other != mv->home && may_run_on(v, other) &&
             has_ways_for(v, other) &&
             (!best || slack_of(other, 1, mv->load) >
                       slack_of(best, 1, mv->load)) )
            best = other;

    return best;
}

static void add(struct tally *tally, int sign, const struct maracas_vcpu *mv)
{
    tally->vcpus += sign;
    tally->load += sign * mv->load;
}

/* Take @v out of the tallies that it is in, and put it in @to's. */
static void move(struct vcpu *v, const struct dna_core *to, s_time_t until)
{
    struct maracas_vcpu *mv = state_of(v);

    if ( mv->home && mv->counted >= until - balance_period() )
    {
        add(&cores[mv->home->id].counted, -1, mv);
        if ( mv->counted == until )
            add(&cores[mv->home->id].counting, -1, mv);
    }
    v->dna.usage.moves += !!mv->home;

    mv->home = to;
    mv->counted = until;
    add(&cores[to->id].counted, 1, mv);
    add(&cores[to->id].counting, 1, mv);
    cpu_raise_softirq(to->cpu, SCHEDULE_SOFTIRQ);
}

static void cf_check pick_begin(struct dna_pick *pick)
{
    struct maracas_core *own = &cores[pick->core->id];
    s_time_t period = balance_period();
    s_time_t until = dna_next_multiple(pick->now, period);
    const struct dna_core *other;

    dna_background_pick_begin(pick);
    own->push = NULL;
    if ( own->counting_until == until )
        return;

    /* The first pick of a period starts it for the whole pool. */
    for_each_core_in_pool ( other, pick->core )
    {
        struct maracas_core *each = &cores[other->id];

        each->counted = each->counting_until == until - period
                        ? each->counting : (struct tally){ };
        each->counting = (struct tally){ };
        each->counting_until = until;
    }
}

/* A task reserves its budget.  With none, it may need the whole core. */
static int load_of(const struct dna_task *task, const struct dna_server *server)
{
    s_time_t period = task ? task->binding.period : server->period;
    s_time_t reserved = task ? task->binding.budget ?: period : server->budget;

    return reserved * FULL_LOAD / period;
}

static void consider_pushing(const struct dna_core *core, struct vcpu *v)
{
    struct maracas_core *own = &cores[core->id];
    int load = state_of(v)->load;
    const struct dna_core *to;

    if ( own->push && state_of(own->push)->load >= load )
        return;

    to = best_for(v, core);
    if ( to && (slack_of(to, 1, load) > slack_of(core, 0, 0) ||
                (!has_ways_for(v, core) && slack_of(to, 1, load) >= 0)) )
    {
        own->push = v;
        own->push_to = to;
    }
}

static void cf_check offer(struct dna_pick *pick,
                           const struct dna_server *server)
{
    const struct dna_core *core = pick->core;
    struct maracas_core *own = &cores[core->id];
    struct vcpu *v = server->vcpu;
    struct maracas_vcpu *mv = state_of(v);
    const struct dna_task *task = dna_task_of(v);
    s_time_t until = own->counting_until;

    if ( task && task->core != core )
        task = NULL;

    /* We do not hold another pool's lock, so leave its tallies to expire. */
    if ( mv->home && mv->home->pool != core->pool )
        mv->home = NULL;

    if ( !mv->home )
        mv->load = load_of(task, server);
    if ( !mv->home || !may_run_on(v, mv->home) )
        move(v, best_for(v, core) ?: core, until);
    if ( mv->home != core )
        return;

    /* Count it once in each period, with its reservation as that is now. */
    if ( mv->counted != until )
    {
        if ( mv->counted == until - balance_period() )
            add(&own->counted, -1, mv);
        mv->load = load_of(task, server);
        mv->counted = until;
        add(&own->counted, 1, mv);
        add(&own->counting, 1, mv);

        if ( !task && own->pushed_until != until )
            consider_pushing(core, v);
    }

    dna_background_offer(pick, server, turn());
}

/* If this pick chose the vCPU that it pushes, that runs here until the tick. */
static void cf_check picked(struct dna_pick *pick, struct vcpu *v)
{
    struct maracas_core *own = &cores[pick->core->id];

    if ( !own->push )
        return;

    own->pushed_until = own->counting_until;
    move(own->push, own->push_to, own->counting_until);
}

static void cf_check wake(const struct vcpu *v, const struct dna_core *core)
{
    const struct dna_core *home = state_of(v)->home;

    if ( home && home->pool == core->pool )
        cpu_raise_softirq(home->cpu, SCHEDULE_SOFTIRQ);
}

/* Turning it on and off, and the operator's commands. */

static void cf_check start(struct dna_core *core)
{
    if ( !core->index )
        arch_dna_count_latency(true);
}

static void cf_check stop(struct dna_core *core)
{
    if ( !core->index )
        arch_dna_count_latency(false);
}

static void cf_check reset(void)
{
    unsigned int i;

    memset(caches, 0, sizeof(caches));
    for ( i = 0; i < DNA_MAX_CORES; i++ )
        cores[i].background_mbps = cores[i].closed = 0;
}

static void cf_check clear_stats(const struct dna_core *core)
{
    cores[core->id].held_time = 0;
}

static const char *cf_check check_cpu(const uint32_t *values)
{
    return values[RATE_MBPS] || arch_dna_knows_latency() ? NULL
           : "this CPU's uncore is unknown to DNA or locked, so latency cannot "
             "be measured: give rate_mbps to throttle by traffic";
}

static int cf_check check_vcpu(const struct vcpu *v,
                               const struct xen_guard_settings *settings)
{
    if ( settings->ways > llc.platform.ways )
        return llc_refuse(-EINVAL, "the cache has only %u ways",
                          llc.platform.ways);

    return 0;
}

static void cf_check get_vcpu(const struct vcpu *v, struct xen_guard_vcpu *out)
{
    const struct dna_core *home = ACCESS_ONCE(state_of(v)->home);

    if ( dna_guard_is_on(&maracas) && home && home->pool == v->domain->cpupool )
        out->cpu = home->cpu;
}

static void cf_check get_core(const struct dna_core *core,
                              struct xen_guard_core *out)
{
    const struct maracas_core *own = &cores[core->id];

    out->held = own->held_time;
    if ( !dna_guard_is_on(&maracas) )
        return;

    out->latency = caches[core->cache->id].latency;
    out->mbps = caches[core->cache->id].mbps;
    out->held_percent = own->closed * 100ULL / dna_tick_ns();
    out->vcpus = max(own->counted.vcpus, 0);
    out->load_permille = max(own->counted.load, 0);
}

static struct dna_guard maracas = {
    .name         = "maracas",
    /* RTDS may tickle another core than a vCPU's home. */
    .flags        = DNA_GUARD_wants_servers | DNA_GUARD_pick_each_tick |
                    DNA_GUARD_use_core_class,
    .settings     = DNA_GUARD_SETTING(ways),
    .params       = {
        [TURN_US]      = DNA_BACKGROUND_TURN_PARAM,
        [LATENCY]      = { "latency", 228, 1, 1000000 },
        [RATE_MBPS]    = { "rate_mbps", 0, 0, 1000000 },
        [STEP_PERCENT] = { "step_percent", 10, 1, 100 },
        [BALANCE_MS]   = { "balance_ms", 100, 10, 100000 },
    },
    .conflicts    = {
        { "bwlock", "a lock would throttle foreground time" },
        { "reclaim", "maracas has no budgets to reclaim" },
        { "mcfs", "each shares out background time in its own way" },
    },
    .start        = start,
    .stop         = stop,
    .account      = account,
    .pick_begin   = pick_begin,
    .offer        = offer,
    .choose       = choose,
    .picked       = picked,
    .wake         = wake,
    .decide       = decide,
    .budget       = budget,
    .clear_stats  = clear_stats,
    .reset        = reset,
    .check_cpu    = check_cpu,
    .check_policy = dna_guard_needs_no_tables,
    .check_vcpu   = check_vcpu,
    .get_vcpu     = get_vcpu,
    .get_core     = get_core,
};
REGISTER_DNA_GUARD(maracas);

#endif /* __XEN__ */
