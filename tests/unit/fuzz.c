/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * fuzz SEED ROUNDS: feed the reader tables that are valid, extreme or damaged,
 * and every policy those that it accepts.  Build it with the sanitizers.
 */

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bound.h"
#include "reader.h"

#define HEADER_BYTES    216
#define CELL_BYTES      24
#define PHASE_BYTES     16
#define MEMORY_BYTES    12
#define MAX_PHASES      6
#define TIED_WAYS       2
#define MAX_TASKS       12
#define TURNS           3

static uint64_t seed;

static uint64_t any(void)
{
    uint64_t z = seed += 0x9e3779b97f4a7c15;

    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;

    return z ^ z >> 31;
}

/* The ends, and every order of magnitude, are all likely. */
static uint64_t between(uint64_t low, uint64_t high)
{
    uint64_t way = any() % 8;

    return way == 0 ? low : way == 1 ? high
           : low + (any() >> (way < 5 ? any() % 64 : 0)) % (high - low + 1);
}

static void put(uint8_t *at, uint64_t value, unsigned int bytes)
{
    for ( ; bytes--; value >>= 8 )
        *at++ = value;
}

static void seal(uint8_t *file, size_t size)
{
    uint32_t crc = ~0U, bit;
    size_t i;

    put(file + 16, size, 4);
    for ( i = 16; i < size; i++ )
        for ( crc ^= file[i], bit = 0; bit < 8; bit++ )
            crc = crc >> 1 ^ (crc & 1 ? 0xedb88320 : 0);
    put(file + 12, ~crc, 4);
}

static uint8_t *put_cell(uint8_t *cell, uint8_t *phase)
{
    uint64_t nr = between(1, MAX_PHASES), mean = between(1, DNA_MAX_RUN_NS);
    uint64_t last = 0, seconds = DNA_MAX_RUN_NS / DNA_NS_PER_S / nr;

    put(cell, mean, 8);
    put(cell + 8, between(mean, DNA_MAX_RUN_NS), 8);
    put(cell + 16, nr, 8);

    for ( ; nr--; phase += PHASE_BYTES )
    {
        uint64_t rate = between(1, DNA_MAX_RATE);
        uint64_t limit = DNA_MAX_INSTRUCTIONS / MAX_PHASES;

        last += between(1, rate * seconds < limit ? rate * seconds : limit);
        put(phase, last, 8);
        put(phase + 8, rate, 8);
    }

    return phase;
}

static uint8_t *put_memory(uint8_t *at, size_t nr)
{
    for ( ; nr--; at += MEMORY_BYTES )
    {
        uint32_t misses = between(0, ~0U);

        put(at, misses, 4);
        put(at + 4, between(misses, ~0U), 4);
        put(at + 8, between(0, DNA_MILLION), 4);
    }

    return at;
}

static uint8_t *put_lengths(uint8_t *at)
{
    unsigned int nr = DNA_LENGTHS, length = 1, most = between(1, DNA_ONE);

    for ( ; nr--; at += 2 )
        put(at, length = nr ? between(length, most) : DNA_ONE, 2);

    return at;
}

static void put_curve(uint8_t *at)
{
    unsigned int nr = between(0, DNA_CURVE_POINTS);
    uint32_t mbps = 0, wait_ns = 0;

    put(at, between(nr ? 2 : 0, 0xffff), 2);
    put(at + 2, between(!!nr, DNA_MAX_MISS_NS), 2);

    for ( at += 4; nr--; at += 8 )
    {
        mbps = between(mbps + 1, DNA_MAX_MBPS - nr);
        wait_ns = between(wait_ns, DNA_MAX_MISS_NS);
        put(at, mbps, 4);
        put(at + 4, wait_ns, 4);
    }
}

static size_t make_file(uint8_t *file)
{
    unsigned int limit = any() % 16 ? 8 : 32, i;
    unsigned int ways = between(1, limit), bandwidth = between(1, limit);
    uint8_t *phases = file + HEADER_BYTES + ways * bandwidth * CELL_BYTES;
    uint8_t *end = phases;

    memset(file, 0, HEADER_BYTES);
    memcpy(file, "DNATABLE\2", 9);
    for ( i = 0; i < ways * bandwidth; i++ )
        end = put_cell(file + HEADER_BYTES + i * CELL_BYTES, end);
    put(file + 20, ways, 2);
    put(file + 22, bandwidth, 2);
    put(file + 24, (end - phases) / PHASE_BYTES, 4);
    put(file + 32, between(0, ~0U), 4);
    put(file + 36, between(0, ~0U), 4);
    file[40] = 'f';
    put(file + 136, between(0, DNA_MAX_RUN_NS), 8);
    file[144] = (any() % 4 != 0) | (any() & 6) | (any() % 8 ? 0 : 8);
    put_curve(file + 148);
    if ( file[144] & 1 )
        end = put_memory(end, (end - phases) / PHASE_BYTES);
    if ( file[144] & 2 )
        end = put_lengths(end);
    seal(file, end - file);

    return end - file;
}

static size_t damage(uint8_t *file, size_t size)
{
    unsigned int nr = between(1, 4);

    while ( nr-- )
    {
        unsigned int bytes = 1 << any() % 4;
        size_t at = any() % (any() % 2 ? HEADER_BYTES : size - 8);

        put(file + at - at % bytes, any() % 4 ? between(0, ~0ULL - 1) : ~0ULL,
            bytes);
    }
    if ( any() % 8 == 0 )
        size = between(0, size);
    if ( size >= 20 && any() % 8 )
        seal(file, size);

    return size;
}

/* Both blocks are of the exact size, so that any overrun is seen. */
static struct dna_table *read_file(const uint8_t *from, size_t size)
{
    uint8_t *file = memcpy(malloc(size), from, size);
    struct dna_reader reader;

    dna_reader_init(&reader, file, size);
    while ( dna_reader_step(&reader) )
        if ( reader.bytes && !reader.table )
            reader.table = malloc(reader.bytes);
    free(file);

    if ( !reader.why )
        return reader.table;
    free(reader.table);

    return NULL;
}

static void check(const struct dna_policy *policy, struct dna_state *state,
                  const struct dna_share *shares)
{
    const struct dna_limits *limits = &state->limits;
    const struct dna_layout before = state->layout;
    struct dna_write writes[2 * DNA_MAX_CORES];
    unsigned int i, bandwidth = 0;

    for ( i = 0; i < state->nr_cores; i++ )
    {
        bandwidth += shares[i].bandwidth;
        if ( shares[i].ways || (policy->needs_jobs && state->cores[i].job) )
            assert(shares[i].ways >= limits->min_ways &&
                   shares[i].bandwidth >= limits->min_bandwidth);
    }
    assert(bandwidth <= limits->bandwidth);
    assert(dna_lay_out(&state->layout, shares, state->nr_cores, any(),
                       limits->ways, TIED_WAYS));
    dna_order_writes(before.masks, state->layout.masks, state->nr_cores, writes);
}

static void move_on(struct dna_state *state, struct dna_cursor *cursors,
                    const struct dna_policy *policy)
{
    bool switches = any() % 2;
    unsigned int i;

    state->now += between(0, 1e12);
    for ( i = 0; i < state->nr_cores; i++ )
    {
        struct dna_running *core = &state->cores[i];

        core->fresh = switches && any() % 2;
        if ( core->fresh || !policy->needs_jobs )
            core->job = policy->needs_jobs && any() % 4 ? &cursors[i] : NULL;
        if ( state->guaranteed && !state->fixed[i].ways )
            core->job = NULL;
        core->busy = core->job || (policy->needs_jobs && !policy->needs_tables &&
                                   !state->guaranteed && any() % 16 == 0);
        core->retired = between(0, 1e16);
        core->wait = any() % 4 ? 0 : between(0, 1e9);
        if ( core->job )
            dna_place(policy, core, between(0, 1e16));
        core->spare = (int64_t)between(0, 1e9) * (any() % 8 ? 1 : -1);
        core->slack = (int64_t)between(0, 1e18) * (any() % 4 ? 1 : -1);
        core->demand = between(0, 2 * DNA_MAX_DEMAND);
    }
}

static void give_up(const struct dna_policy *policy,
                    const struct dna_state *state)
{
    const struct dna_limits *limits = &state->limits;
    unsigned int i;

    fprintf(stderr, "%s made an illegal decision. Of %u x %u, at least %u x %u:",
            policy->name, limits->ways, limits->bandwidth, limits->min_ways,
            limits->min_bandwidth);
    for ( i = 0; i < state->nr_cores; i++ )
        fprintf(stderr, " %ux%u", state->refused[i].ways,
                state->refused[i].bandwidth);
    for ( i = 0; policy->params && policy->params[i].name; i++ )
        fprintf(stderr, " %s=%u", policy->params[i].name, state->params[i]);
    fputc('\n', stderr);
    exit(1);
}

static unsigned int decide(const struct dna_table *table)
{
    static struct dna_cursor cursors[DNA_MAX_CORES];
    static struct dna_plan_space space;
    struct dna_state state = {
        .limits = { between(1, table->ways), between(1, table->bandwidth),
                    between(2, 3), between(1, 2) },
        .nr_cores = between(1, table->ways / 2 + 1),
        .tick = between(1e5, 1e8),
    };
    const struct dna_policy *const *policy;
    struct dna_share shares[DNA_MAX_CORES] = { };
    struct dna_waiting waiting[MAX_TASKS];
    struct dna_load loads[MAX_TASKS];
    struct dna_due due[MAX_TASKS];
    struct dna_jobs jobs;
    unsigned int i, nr = between(0, MAX_TASKS), made = 0;

    if ( dna_limits_check(&state.limits, state.nr_cores) )
        return 0;

    for ( i = 0; i < nr; i++ )
    {
        loads[i] = (struct dna_load){ table, between(1000, 1e15),
                                      any() % state.nr_cores };
        jobs = (struct dna_jobs){ between(0, 1e18), loads[i].period };
        dna_learn_length(&jobs, table, between(0, 3 * table->longest));
        due[i] = dna_due_of(&jobs, table, &state.limits, between(0, 1e16));
        waiting[i] = (struct dna_waiting){
            between(0, 1e18),
            dna_work_left(table, &state.limits, between(0, 1e16)),
        };
    }
    dna_virtual_deadline(between(0, 1e18), waiting, nr);
    dna_demand(due, nr, between(0, 1e18));

    for ( i = 0; i < state.nr_cores; i++ )
        dna_cursor_init(&cursors[i], table);

    for ( policy = dna_policies; *policy; policy++ )
    {
        const struct dna_param *params = (*policy)->params;

        for ( i = 0; params && params[i].name; i++ )
            state.params[i] = any() % 2 ? params[i].default_value
                                        : between(params[i].min, params[i].max);
        if ( nr )
            loads[0].table = (*policy)->needs_tables || any() % 4 ? table : NULL;
        memset(state.memory, 0, sizeof(state.memory));
        state.guaranteed = false;
        dna_plan(*policy, &state, loads, nr, &space);

        for ( i = 0; state.guaranteed && i < nr; i++ )
            due[i] = dna_reserved_due(&state, loads[i].core, &jobs, table,
                                      between(0, 1e16));
        if ( state.guaranteed )
            dna_spare_time(due, nr, between(0, 1e18));

        for ( i = 0; i < TURNS; i++, made++ )
        {
            move_on(&state, cursors, *policy);
            if ( dna_decide(*policy, &state, shares) )
                give_up(*policy, &state);
            check(*policy, &state, shares);
        }
    }

    return made;
}

int main(int argc, char **argv)
{
    static uint8_t file[DNA_MAX_FILE_SIZE];
    unsigned long rounds, refused = 0, survived = 0, decisions = 0;

    assert(argc == 3);
    seed = strtoull(argv[1], NULL, 10);

    for ( rounds = strtoul(argv[2], NULL, 10); rounds--; )
    {
        size_t size = make_file(file);
        bool damaged = any() % 4;
        struct dna_table *table =
            read_file(file, damaged ? damage(file, size) : size);

        assert(table || damaged);
        refused += !table;
        survived += table && damaged;
        decisions += table ? decide(table) + decide(table) : 0;
        free(table);
    }

    printf("%lu refused, %lu accepted though changed, %lu decisions\n", refused,
           survived, decisions);

    return 0;
}
