/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A private cache for each core, in front of an inclusive cache for each
 * socket.  Both hold tags only.  The shared one is LRU.  A class's mask decides
 * which ways a miss may fill; a hit is served from any way.
 *
 * Each core also has a byte for every line of RAM, saying whether its private
 * cache holds it.  Translated code reads that, and most accesses end there.
 *
 * A line's tag is one more than its number in guest RAM, so zero is empty.
 */

#include "qemu/osdep.h"
#include "xeon.h"
#include "exec/exec-all.h"
#include "exec/helper-proto.h"
#include "exec/memory.h"
#include "system/lockstep.h"

#define FLUSH_NS_PER_LINE 2

/* Translated code skips its call to us if the low bit is set. */
enum { LINE_ABSENT, LINE_USED, LINE_HELD };

uintptr_t xeon_line_mask;

typedef struct Slot {
    uint64_t last_use;
    uint32_t tag;
    uint32_t sharers;       /* cores that may hold a private copy */
} Slot;

typedef struct Shared {
    Slot *slots;            /* set by set */
    uint8_t *way_of;        /* by tag: one more than the way, or zero */
} Shared;

static Shared caches[XEON_MAX_SOCKETS];
static uint64_t use_clock;
static uint32_t nr_sets;
static uintptr_t ram_base, ram_lines;

void xeon_cache_init(MemoryRegion *ram, unsigned sockets)
{
    ram_base = (uintptr_t)memory_region_get_ram_ptr(ram);
    ram_lines = memory_region_size(ram) >> XEON_LINE_BITS;
    xeon_line_mask = pow2ceil(ram_lines) - 1;
    nr_sets = xeon_config.way_size >> XEON_LINE_BITS;
    for (Shared *cache = caches; cache < caches + sockets; cache++) {
        cache->slots = g_new0(Slot, nr_sets * xeon_config.ways);
        cache->way_of = g_malloc0(ram_lines + 1);
    }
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

static Slot *set_of(const Shared *cache, uint32_t tag)
{
    return &cache->slots[(size_t)(tag & (nr_sets - 1)) * xeon_config.ways];
}

static void evict(Shared *cache, Slot *slot)
{
    for (uint32_t cores = slot->sharers; cores; cores &= cores - 1) {
        XeonCore *core = &xeon_cores[ctz32(cores)];
        uint32_t *set = core->lines[slot->tag % XEON_PRIVATE_SETS];

        if (*state_of(core, slot->tag) == LINE_ABSENT) {
            continue;
        }
        *state_of(core, slot->tag) = LINE_ABSENT;
        for (unsigned way = 0; way < XEON_PRIVATE_WAYS; way++) {
            set[way] = set[way] == slot->tag ? 0 : set[way];
        }
    }
    cache->way_of[slot->tag] = 0;
    *slot = (Slot) { };
}

/* Returns how many lines there were. */
static unsigned evict_all(Shared *cache)
{
    unsigned lines = 0;

    for (size_t i = 0; cache->slots && i < nr_sets * xeon_config.ways; i++) {
        lines += cache->slots[i].tag != 0;
        evict(cache, &cache->slots[i]);
    }
    return lines;
}

void xeon_cache_reset(void)
{
    for (unsigned socket = 0; socket < XEON_MAX_SOCKETS; socket++) {
        evict_all(&caches[socket]);
    }
}

void helper_xeon_wbinvd(CPUX86State *env)
{
    xeon_stall(env,
               evict_all(&caches[xeon_core(env)->socket]) * FLUSH_NS_PER_LINE);
}

/* It faults as a load would, and costs a miss if the line was cached. */
void helper_xeon_clflush(CPUX86State *env, target_ulong addr)
{
    void *host = probe_read(env, addr, 1, cpu_mmu_index(env_cpu(env), false),
                            GETPC());
    uintptr_t line = ((uintptr_t)host - ram_base) >> XEON_LINE_BITS;
    unsigned ns = xeon_config.hit_ns;

    for (unsigned i = 0; host && line < ram_lines && i < XEON_MAX_SOCKETS;
         i++) {
        Shared *cache = &caches[i];

        if (cache->slots && cache->way_of[line + 1]) {
            evict(cache, set_of(cache, line + 1) + cache->way_of[line + 1] - 1);
            ns = xeon_config.miss_ns;
        }
    }
    xeon_stall(env, ns);
}

/* The way rides in the low bits of the minimum, which then needs no branch. */
static unsigned least_recently_used(const Slot *set, uint32_t mask)
{
    uint64_t oldest = UINT64_MAX;

    for (unsigned way = ctz32(mask); way < 32 - clz32(mask); way++) {
        oldest = MIN(oldest, set[way].last_use * XEON_MAX_WAYS + way);
    }
    return oldest % XEON_MAX_WAYS;
}

static void shared_access(CPUX86State *env, XeonCore *core, uint32_t tag)
{
    Shared *cache = &caches[core->socket];
    Slot *set = set_of(cache, tag);
    unsigned way = cache->way_of[tag] - 1;

    core->references++;
    if (cache->way_of[tag]) {
        xeon_stall(env, xeon_config.hit_ns);
    } else {
        unsigned ns = xeon_config.miss_ns +
                      xeon_bus_wait(env_cpu(env)->cpu_index);

        way = least_recently_used(set, xeon_cat_mask(core));
        evict(cache, &set[way]);
        set[way].tag = tag;
        cache->way_of[tag] = way + 1;
        core->miss_ns += ns;
        xeon_stall(env, ns);
        if (++core->misses == core->pmu.miss_alarm) {
            lockstep_stop_within(env_cpu(env), xeon_config.skid_ns);
        }
    }
    set[way].sharers |= 1u << env_cpu(env)->cpu_index;
    set[way].last_use = ++use_clock;
}

/* Second chance: the hand passes over a line used since it last came by. */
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
