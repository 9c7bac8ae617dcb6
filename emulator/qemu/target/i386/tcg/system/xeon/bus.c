/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A socket's memory bus: one server, which every miss occupies for bus-ns.
 *
 * Cores take turns within a round, so their misses do not come here in order of
 * time and cannot simply queue.  Instead a miss waits for as many services as
 * the other cores had, on average, at the bus in the rounds just past.  This is
 * mean value analysis of a closed queue.  It is fair, costs a lone core
 * nothing, and holds the total below one line in bus-ns.
 */

#include "qemu/osdep.h"
#include "xeon.h"
#include "system/lockstep.h"

/* Waits are kept to this many bits of a nanosecond. */
#define FRACTION_BITS 8

static int64_t since;

static struct {
    uint64_t present;       /* time waiting or being served, since `since` */
    uint32_t wait;          /* for each miss */
    uint32_t owed;          /* the fraction that the last miss left over */
} cores[XEON_MAX_CORES];

static void estimate_waits(int64_t elapsed)
{
    uint32_t total[XEON_MAX_SOCKETS] = { };

    for (unsigned i = 0; i < XEON_MAX_CORES; i++) {
        cores[i].wait = (MIN(cores[i].present, elapsed) * xeon_config.bus_ns
                         << FRACTION_BITS) / elapsed;
        cores[i].present = 0;
        total[xeon_cores[i].socket] += cores[i].wait;
    }
    for (unsigned i = 0; i < XEON_MAX_CORES; i++) {
        cores[i].wait = total[xeon_cores[i].socket] - cores[i].wait;
    }
}

unsigned xeon_bus_wait(unsigned core)
{
    int64_t elapsed = lockstep_round_start() - since;
    unsigned wait;

    if (elapsed >= xeon_config.quantum_ns) {
        estimate_waits(elapsed);
        since += elapsed;
    }

    cores[core].owed += cores[core].wait;
    wait = cores[core].owed >> FRACTION_BITS;
    cores[core].owed -= wait << FRACTION_BITS;
    cores[core].present += wait + xeon_config.bus_ns;
    return wait;
}
