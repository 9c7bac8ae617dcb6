/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A private cache for each core, in front of one shared, inclusive cache.
 * Both hold tags only.  The shared one is LRU.  A class's mask decides which
 * ways a miss may fill; a hit is served from any way.
 *
 * Each core also has a byte for every line of RAM, saying whether its private
 * cache holds it.  Translated code reads that, and most accesses end there.
 *
 * A line's tag is one more than its number in guest RAM, so zero is empty.
 */

#include "qemu/osdep.h"
#include "xeon.h"
#include "exec/helper-proto.h"
#include "exec/memory.h"
#include "system/lockstep.h"

#define FLUSH_NS_PER_LINE 2

/* Translated code skips its call to us if the low bit is set. */
enum { LINE_ABSENT, LINE_USED, LINE_HELD };

uintptr_t xeon_line_mask;

/* The shared cache, indexed by set * ways + way. */
static uint32_t *tags;
static uint32_t *sharers;   /* cores that may hold a private copy */
static uint64_t *last_use;

static uint64_t use_clock;
static uint32_t nr_sets;
static uintptr_t ram_base, ram_lines;

void xeon_cache_init(MemoryRegion *ram)
{
    nr_sets = xeon_config.way_size >> XEON_LINE_BITS;
    tags = g_new0(uint32_t, nr_sets * xeon_config.ways);
    sharers = g_new0(uint32_t, nr_sets * xeon_config.ways);
    last_use = g_new0(uint64_t, nr_sets * xeon_config.ways);
    ram_base = (uintptr_t)memory_region_get_ram_ptr(ram);
    ram_lines = memory_region_size(ram) >> XEON_LINE_BITS;
    xeon_line_mask = pow2ceil(ram_lines) - 1;
}

void xeon_cache_attach(CPUX86State *env)
{
    env->xeon_lines = xeon_core(env)->states = g_malloc0(xeon_line_mask + 1);
}

/* Indexed by host address, which is what translated code has to hand. */
static uint8_t *state_of(const XeonCore *core, uint32_t tag)
{
    return &core->states[((ram_base >> XEON_LINE_BITS) + tag - 1) &
                         xeon_line_mask];
}

static void evict(size_t slot)
{
    for (uint32_t cores = sharers[slot]; cores; cores &= cores - 1) {
        XeonCore *core = &xeon_cores[ctz32(cores)];
        uint32_t *set = core->lines[tags[slot] % XEON_PRIVATE_SETS];

        if (*state_of(core, tags[slot]) == LINE_ABSENT) {
            continue;
        }
        *state_of(core, tags[slot]) = LINE_ABSENT;
        for (unsigned way = 0; way < XEON_PRIVATE_WAYS; way++) {
            set[way] = set[way] == tags[slot] ? 0 : set[way];
        }
    }
    tags[slot] = sharers[slot] = last_use[slot] = 0;
}

/* Returns how many lines there were. */
static unsigned evict_all(void)
{
    unsigned lines = 0;

    for (size_t slot = 0; slot < nr_sets * xeon_config.ways; slot++) {
        lines += tags[slot] != 0;
        evict(slot);
    }
    return lines;
}

void xeon_cache_reset(void)
{
    evict_all();
}

void helper_xeon_wbinvd(CPUX86State *env)
{
    xeon_stall(env, evict_all() * FLUSH_NS_PER_LINE);
}

static size_t least_recently_used(size_t set, uint32_t mask)
{
    size_t victim = set + ctz32(mask), end = set + 32 - clz32(mask);
    uint64_t oldest = last_use[victim];

    for (size_t slot = victim + 1; slot < end; slot++) {
        if (last_use[slot] < oldest) {
            oldest = last_use[slot];
            victim = slot;
        }
    }
    return victim;
}

static void shared_access(CPUX86State *env, XeonCore *core, uint32_t tag)
{
    size_t set = (size_t)(tag & (nr_sets - 1)) * xeon_config.ways;
    size_t slot = set, end = set + xeon_config.ways;

    while (slot < end && tags[slot] != tag) {
        slot++;
    }

    core->references++;
    if (slot < end) {
        xeon_stall(env, xeon_config.hit_ns);
    } else {
        slot = least_recently_used(set, xeon_cat_mask(core));
        evict(slot);
        tags[slot] = tag;
        xeon_stall(env, xeon_config.miss_ns);
        if (++core->misses == core->pmu.miss_alarm) {
            lockstep_stop_within(env_cpu(env), xeon_config.skid_ns);
        }
    }
    sharers[slot] |= 1u << env_cpu(env)->cpu_index;
    last_use[slot] = ++use_clock;
}

/* Second chance: the hand passes over a line that was used since it last came. */
static void private_fill(XeonCore *core, uint32_t tag)
{
    uint32_t *set = core->lines[tag % XEON_PRIVATE_SETS];
    uint8_t *hand = &core->hands[tag % XEON_PRIVATE_SETS];

    for (;;) {
        uint32_t *slot = &set[(*hand)++ % XEON_PRIVATE_WAYS];

        if (*slot && *state_of(core, *slot) == LINE_USED) {
            *state_of(core, *slot) = LINE_HELD;
            continue;
        }
        if (*slot) {
            *state_of(core, *slot) = LINE_ABSENT;
        }
        *slot = tag;
        return;
    }
}

/* Runs after a load or store of host address @host, whose line is in @state. */
void helper_xeon_access(uint32_t state, CPUX86State *env, uint64_t host)
{
    uintptr_t line = (host - ram_base) >> XEON_LINE_BITS;
    XeonCore *core = xeon_core(env);

    /* Devices and ROM fall outside RAM, and are not cached. */
    if (line >= ram_lines) {
        return;
    }
    if (state == LINE_ABSENT) {
        shared_access(env, core, line + 1);
        private_fill(core, line + 1);
    }
    *state_of(core, line + 1) = LINE_USED;
}
