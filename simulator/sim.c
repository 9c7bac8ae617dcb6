/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The simulator's cores and clock.  The choice of job, its virtual deadline,
 * its share and its mask all come from the allocator code that Xen itself runs.
 */

#include <math.h>

#include "bound.h"
#include "sim.h"

#define NEVER       INT64_MAX
/* The longest step.  Doubles hold any such time to well within a nanosecond. */
#define MAX_STEP    (1LL << 36)

#define for_each_task(task, sim, core) \
    for ( (task) = (sim)->cores[core].tasks; (task); (task) = (task)->next )

static int64_t sooner(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static int64_t *record_of(const struct sim_task *task)
{
    return task->records + task->jobs.completed * SIM_JOB_COLUMNS;
}

static uint64_t retired(const struct sim_task *task)
{
    return task->job.done * task->job.length;
}

/*
 * Start a job.  A table does not say at which point a job blocks, so the job
 * spends all of its blocked time at the start.
 */
static void start(const struct sim *sim, struct sim_task *task)
{
    const struct dna_table *table = task->program.table;
    double spread = (double)table->blocked_worst_ns - table->blocked_mean_ns;
    double variation = task->variation[task->jobs.completed];
    int64_t blocked = fmax(0, table->blocked_mean_ns + variation * spread);

    record_of(task)[SIM_JOB_START] = sim->now;
    record_of(task)[SIM_JOB_BLOCKED] = blocked;
    task->job.variation = variation;
    task->job.length = task->lengths[task->jobs.completed];
    task->started = true;
    task->to_hold = task->holds_core ? blocked : 0;
    task->wakes = sim->now + blocked - task->to_hold;
}

static void switch_to(struct sim *sim, struct sim_core *core,
                      struct sim_task *task, struct sim_task *holder)
{
    if ( core->running && core->running != task )
    {
        core->running->job.hit_rate = 0;
        record_of(core->running)[SIM_JOB_PREEMPTIONS]++;
    }
    core->running = task;

    if ( holder != core->holder )
        sim->switched = core->fresh = true;
    core->holder = holder;
}

/* Choose the job that a core runs, and note when it must next choose. */
static void pick_job(struct sim *sim, unsigned int index)
{
    struct sim_core *core = &sim->cores[index];
    struct sim_task *task, *best = NULL, *next = NULL;

    core->next_pick = NEVER;
    for_each_task ( task, sim, index )
    {
        const struct dna_jobs *jobs = &task->jobs;

        if ( jobs->completed == jobs->total )
            continue;
        if ( task->wakes > sim->now )
            core->next_pick = sooner(core->next_pick, task->wakes);
        else if ( !dna_head_is_released(jobs, sim->now) )
        {
            core->next_pick = sooner(core->next_pick, dna_head_release(jobs));
            if ( !next || dna_head_release(jobs) < dna_head_release(&next->jobs) )
                next = task;
        }
        else if ( !best ||
                  dna_runs_before(jobs, &best->jobs,
                                  core->running ? &core->running->jobs : NULL,
                                  false) )
            best = task;
    }

    if ( best && !best->started )
    {
        start(sim, best);
        if ( best->wakes > sim->now )
        {
            pick_job(sim, index);
            return;
        }
    }

    /* As in Xen, only a core that has a share can keep it for its next job. */
    if ( next && !(sim->shares[index].ways &&
                   dna_head_is_imminent(&next->jobs, next->table, sim->now)) )
        next = NULL;
    switch_to(sim, core, best, best ?: next);
}

/* A job that waits does not move, so the last answer usually still holds. */
static int64_t work_left(const struct sim *sim, struct sim_task *task)
{
    uint64_t done = retired(task);

    if ( !task->work_left || done != task->work_left_at )
    {
        task->work_left = dna_work_left(task->table, &sim->state.limits, done);
        task->work_left_at = done;
    }

    return task->work_left;
}

static int64_t deadline_of(const struct sim *sim, const struct sim_task *job)
{
    struct dna_waiting waiting[DNA_MAX_CORE_TASKS];
    struct sim_task *task;
    unsigned int nr = 0;

    if ( !sim->policy->needs_slack )
        return dna_head_deadline(&job->jobs);

    for_each_task ( task, sim, job->core )
        if ( dna_waits_behind(&task->jobs, &job->jobs, sim->now) )
            waiting[nr++] = (struct dna_waiting){
                dna_head_deadline(&task->jobs), work_left(sim, task),
            };

    return dna_virtual_deadline(dna_head_deadline(&job->jobs), waiting, nr);
}

static uint32_t demand_of(const struct sim *sim, unsigned int core)
{
    struct dna_due due[DNA_MAX_CORE_TASKS];
    const struct sim_task *task;
    unsigned int nr = 0;

    for_each_task ( task, sim, core )
        if ( dna_has_begun(&task->jobs, sim->now) )
            due[nr++] = dna_due_of(&task->jobs, task->table, &sim->state.limits,
                                   retired(task));

    return dna_demand(due, nr, sim->now);
}

static int64_t spare_time_of(const struct sim *sim, unsigned int core)
{
    struct dna_due due[DNA_MAX_CORE_TASKS];
    const struct sim_task *task;
    unsigned int nr = 0;

    for_each_task ( task, sim, core )
        if ( task->jobs.completed < task->jobs.total )
            due[nr++] = dna_reserved_due(&sim->state, core, &task->jobs,
                                         task->table, retired(task));

    return dna_spare_time(due, nr, sim->now);
}

static void log_decision(struct sim *sim)
{
    unsigned int i, nr = sim->state.nr_cores, ways = sim->state.limits.ways;

    if ( sim->nr_logged + nr > sim->max_logged )
        return;

    for ( i = 0; i < nr; i++ )
    {
        const struct sim_task *task = sim->cores[i].holder;
        int64_t *row = sim->log + sim->nr_logged++ * SIM_LOG_COLUMNS;

        row[SIM_LOG_TIME] = sim->now;
        row[SIM_LOG_CORE] = i;
        row[SIM_LOG_TASK] = task ? task - sim->tasks : -1;
        row[SIM_LOG_JOB] = task ? (int64_t)task->jobs.completed : -1;
        row[SIM_LOG_INSTRUCTIONS] = task ? (int64_t)retired(task) : -1;
        row[SIM_LOG_DEADLINE] = task ? deadline_of(sim, task) : -1;
        row[SIM_LOG_WAYS] = sim->shares[i].ways;
        row[SIM_LOG_BANDWIDTH] = sim->shares[i].bandwidth;
        row[SIM_LOG_MASK] = sim->state.layout.masks[i] ?:
                            dna_mask(ways - SIM_TIED_WAYS, SIM_TIED_WAYS);
    }
}

static void show_to_policy(struct sim *sim, unsigned int index)
{
    const struct dna_policy *policy = sim->policy;
    struct dna_running *seen = &sim->state.cores[index];
    struct sim_task *task = sim->cores[index].holder;

    *seen = (struct dna_running){ .busy = task };
    if ( !task || !policy->needs_jobs )
        return;

    seen->job = &task->cursor;
    seen->retired = retired(task);
    dna_place(policy, seen, policy->scales
                            ? dna_scaled(&task->jobs, task->table, seen->retired)
                            : seen->retired);
    seen->wait = -sooner(sim->now - dna_head_release(&task->jobs), 0);
    seen->slack = deadline_of(sim, task) - sim->now;
    seen->fresh = sim->cores[index].fresh;
    if ( policy->needs_demand )
        seen->demand = demand_of(sim, index);
    if ( sim->state.guaranteed )
        seen->spare = spare_time_of(sim, index);
}

static void decide(struct sim *sim)
{
    struct dna_state *state = &sim->state;
    uint32_t fresh = 0;
    unsigned int i;

    for ( i = 0; i < state->nr_cores; i++ )
    {
        show_to_policy(sim, i);
        fresh |= (uint32_t)sim->cores[i].fresh << i;
        sim->cores[i].fresh = false;
    }

    state->now = sim->now;
    sim->illegal = dna_decide(sim->policy, state, sim->shares);
    sim->switched = false;
    dna_lay_out(&state->layout, sim->shares, state->nr_cores, fresh,
                state->limits.ways, SIM_TIED_WAYS);

    if ( sim->now >= sim->log_from && sim->now <= sim->log_until )
        log_decision(sim);
}

/* What the core's job would do in @span, beside the others' recent traffic. */
static void try_running(struct sim *sim, unsigned int index, double total_mbps,
                        int64_t span, struct sim_stretch *out)
{
    const struct sim_core *core = &sim->cores[index];
    struct sim_task *task = core->running;
    uint32_t wait = dna_wait_ns(&task->program.table->curve, total_mbps,
                                sim_max(total_mbps - core->mbps, 0));

    sim_job_run(&task->program, &task->job, sim->shares[index], wait, span,
                out);
}

static void finish(struct sim *sim, struct sim_core *core, int64_t now)
{
    struct sim_task *task = core->running;
    int64_t *record = record_of(task), release = dna_head_release(&task->jobs);
    int64_t before = task->jobs.completed
                     ? record[SIM_JOB_FINISH - SIM_JOB_COLUMNS] : 0;

    record[SIM_JOB_FINISH] = now;
    record[SIM_JOB_INSTRUCTIONS] = task->job.done * task->job.length + 0.5;
    record[SIM_JOB_MISSES] = task->job.misses;
    record[SIM_JOB_QUEUED] = before > release ? before - release : 0;
    record[SIM_JOB_THROTTLED] = task->job.throttled_ns;
    record[SIM_JOB_PREEMPTED] = now - release - record[SIM_JOB_QUEUED] -
                                record[SIM_JOB_BLOCKED] -
                                record[SIM_JOB_EXECUTION];
    record[SIM_JOB_RUNNING] = record[SIM_JOB_EXECUTION] -
                              record[SIM_JOB_THROTTLED] - record[SIM_JOB_XEN] -
                              record[SIM_JOB_HOUSEKEEPING];
    record[SIM_JOB_EXECUTION] -= record[SIM_JOB_HOUSEKEEPING];

    dna_learn_length(&task->jobs, task->table, record[SIM_JOB_INSTRUCTIONS]);
    task->jobs.completed++;
    if ( !task->program.table->is_warm )
    {
        sim_cache_forget(&sim->cache, &task->job);
        task->job.held = 0;
    }
    task->job = (struct sim_job){ .held = task->job.held };
    task->started = false;
    core->running = core->holder = NULL;
    core->next_pick = 0;
    sim->switched = true;
}

static void advance(struct sim *sim, unsigned int index,
                    const struct sim_stretch *stretch)
{
    struct sim_core *core = &sim->cores[index];
    struct sim_task *task = core->running;
    struct dna_share share = sim->shares[index];
    uint32_t mask = sim->state.layout.masks[index];
    int64_t *record = record_of(task);
    int64_t awake = stretch->ns - stretch->throttled_ns;
    int64_t xen = awake * task->program.xen;
    int64_t housekeeping = awake * task->program.housekeeping;

    if ( stretch->filled )
        sim_cache_fill(&sim->cache, &task->job, mask, stretch->filled,
                       stretch->ns);

    task->job.done += stretch->progress;
    task->job.hit_rate = sim_job_hit_rate(&task->program, &task->job, stretch);
    task->job.misses += stretch->misses;
    task->job.throttled_ns += stretch->throttled_ns;
    record[SIM_JOB_EXECUTION] += stretch->ns;
    record[SIM_JOB_XEN] += xen;
    record[SIM_JOB_HOUSEKEEPING] += housekeeping;
    record[SIM_JOB_WAYS] += (stretch->ns - xen - housekeeping) * share.ways;
    record[SIM_JOB_BANDWIDTH] += (stretch->ns - xen - housekeeping) *
                                 share.bandwidth;
    core->mbps = stretch->lines * DNA_LINE_BYTES * 1e3 / stretch->ns;

    if ( stretch->finished )
        finish(sim, core, sim->now + stretch->ns);
}

static bool is_computing(const struct sim_core *core)
{
    return core->running && !core->running->to_hold;
}

/* The time until the next tick, release or wake-up, or NEVER if all is over. */
static int64_t until_next_event(const struct sim *sim)
{
    int64_t span = NEVER;
    bool ticks = sim->policy->needs_jobs || sim->follows_memory;
    unsigned int i;

    for ( i = 0; i < sim->state.nr_cores; i++ )
    {
        const struct sim_core *core = &sim->cores[i];

        if ( core->next_pick != NEVER )
            span = sooner(span, core->next_pick - sim->now);
        if ( core->running )
            span = sooner(span, core->running->to_hold ?: MAX_STEP);
        if ( core->holder && ticks )
            span = sooner(span, sim->state.tick - sim->since_tick);
    }

    return span;
}

/* Advance to the next event or completion.  Returns false if the run is over. */
static bool step(struct sim *sim)
{
    struct sim_stretch stretches[DNA_MAX_CORES];
    unsigned int i, nr = sim->state.nr_cores;
    double total_mbps = 0;
    int64_t span;

    for ( i = 0; i < nr; i++ )
    {
        struct sim_core *core = &sim->cores[i];

        if ( core->next_pick <= sim->now )
            pick_job(sim, i);
        if ( !is_computing(core) )
            core->mbps = 0;
        total_mbps += core->mbps;
    }

    if ( sim->switched || (sim->policy->needs_jobs && !sim->since_tick) )
        decide(sim);

    span = until_next_event(sim);
    if ( span == NEVER || sim->illegal )
        return false;

    for ( i = 0; i < nr; i++ )
        if ( is_computing(&sim->cores[i]) )
        {
            struct sim_task *task = sim->cores[i].running;

            /* With no misses to go by, a job's first ways count as filled. */
            if ( !task->job.done && !task->program.table->knows_memory )
                sim_cache_fill(&sim->cache, &task->job,
                               sim->state.layout.masks[i], DNA_MAX_WAYS, 0);
            try_running(sim, i, total_mbps, span, &stretches[i]);
            span = stretches[i].ns;
        }

    for ( i = 0; i < nr; i++ )
        if ( is_computing(&sim->cores[i]) )
        {
            if ( stretches[i].ns > span )
                try_running(sim, i, total_mbps, span, &stretches[i]);
            stretches[i].ns = span;
            advance(sim, i, &stretches[i]);
        }
        else if ( sim->cores[i].running )
            sim->cores[i].running->to_hold -= span;

    sim->now += span;
    sim->since_tick += span;
    if ( sim->since_tick >= sim->state.tick )
        sim->since_tick = span > sim->state.tick
                          ? sim->now % sim->state.tick
                          : sim->since_tick - sim->state.tick;

    return true;
}

void sim_start(struct sim *sim, struct dna_plan_space *space)
{
    struct dna_load loads[SIM_MAX_TASKS];
    unsigned int i;

    /* Backwards, so that each core's list is in the order of the tasks. */
    for ( i = sim->nr_tasks; i--; )
    {
        struct sim_task *task = &sim->tasks[i];

        task->next = sim->cores[task->core].tasks;
        sim->cores[task->core].tasks = task;
        sim_program_init(&task->program);
        dna_cursor_init(&task->cursor, task->table);
        loads[i] = (struct dna_load){
            task->table, task->jobs.period, task->core, task->jobs.deadline,
        };
        sim->follows_memory |= task->program.table->knows_memory;
    }
    dna_plan(sim->policy, &sim->state, loads, sim->nr_tasks, space);
}

bool sim_run(struct sim *sim, unsigned int steps)
{
    while ( steps-- )
        if ( !step(sim) )
            return false;

    return true;
}
