/* SPDX-License-Identifier: GPL-2.0-only */
/* Phase tables, in the form used at run time. */

#ifndef __DNA_TABLE_H__
#define __DNA_TABLE_H__

#include "base.h"

#define DNA_TABLE_VERSION       2
#define DNA_NAME_SIZE           32
#define DNA_CPU_SIZE            48

/* These bound the time to load a table, and keep all sums within 63 bits. */
#define DNA_MAX_FILE_SIZE       (2U << 20)
#define DNA_MAX_PHASES          65536
#define DNA_MAX_INSTRUCTIONS    1000000000000000ULL
#define DNA_MAX_RATE            1000000000000ULL
#define DNA_MAX_RUN_NS          100000000000000ULL

/* What budgets covered while a table was measured.  Zero if unknown. */
#define DNA_COUNTED_GUEST       (1U << 0)
#define DNA_COUNTED_ALL         0xfU

#define DNA_NS_PER_S            1000000000ULL
#define DNA_MILLION             1000000U
#define DNA_LINE_BYTES          64

/* Limits of a latency curve. */
#define DNA_CURVE_POINTS        8
#define DNA_MAX_MBPS            10000000
#define DNA_MAX_MISS_NS         60000

/* The fixed-point 1 of lengths, scales, demands and utilisations. */
#define DNA_ONE                 (1U << 12)

/* A table whose jobs vary gives this many lengths, each as likely as another. */
#define DNA_LENGTHS             16

/* In a grid, rows are ways and columns are bandwidth, both counted from 1. */
#define DNA_ROWS    (DNA_MAX_WAYS + 4)
#define DNA_COLUMNS (DNA_MAX_BANDWIDTH + 2)
#define DNA_AT(ways, bandwidth) ((ways) * DNA_COLUMNS + (bandwidth))

/* A set of rows and a set of columns in one word, with a bit for each. */
#define DNA_LINES(rows, columns) ((uint64_t)(columns) << 32 | (rows))

struct dna_phase {
    uint64_t last;              /* its last instruction, counting from 1 */
    uint64_t rate;              /* instructions a second */
    uint64_t ns_after;          /* how long the later phases take */

    /* The rest is zero unless the table knows its memory use. */
    uint64_t misses_after;      /* those of the later phases */
    uint32_t misses;            /* for each million instructions */
    uint32_t lines;             /* read or written at the bus, likewise */
    uint32_t throttled;         /* millionths of its time */
};

/*
 * A platform's latency against load.  When @cores alike cores move @mbps
 * between them, each of their misses takes @wait_ns longer than it would alone.
 */
struct dna_curve {
    uint32_t cores;
    uint32_t miss_ns;           /* the time of a miss on an empty bus */
    uint32_t nr;                /* of points; zero if it was not measured */
    struct dna_point {
        uint32_t mbps, wait_ns; /* both rise from point to point */
    } points[DNA_CURVE_POINTS];
};

/* One configuration of ways and bandwidth. */
struct dna_cell {
    uint64_t mean_ns, worst_ns;
    uint64_t bus_ns;            /* what the longest waits would add to them */
    uint32_t first_phase, nr_phases;
};

/* A cursor looks this far ahead, so the list ends in as many sentinels. */
#define DNA_BATCH 8

/* The start of a phase in any configuration. */
struct dna_boundary {
    uint64_t first;             /* 0 for a configuration's first phase */
    uint64_t rate;              /* a copy, so that seeking reads in sequence */
    uint64_t lines;             /* its row and its column */
    uint32_t phase;
    uint32_t at;
};

struct dna_table {
    char name[DNA_NAME_SIZE];
    char cpu[DNA_CPU_SIZE];     /* empty if unknown */
    uint32_t way_kib, unit_mbps;
    uint32_t ways, bandwidth;
    uint32_t nr_phases;
    uint32_t counted;           /* DNA_COUNTED_* */
    /* How long a job sleeps or waits, which its run times leave out. */
    uint64_t blocked_mean_ns, blocked_worst_ns;
    uint64_t shortest, longest; /* runs, in instructions */
    bool knows_memory;          /* its phases hold their misses */
    bool is_warm;               /* a job starts with the last one's lines */
    bool is_learnt;             /* from a running system, and not a profile */
    /*
     * If jobs vary, the phases are those of the longest, and any other is a
     * shrunken copy.  These are their lengths, as rising parts of DNA_ONE.
     */
    bool varies;
    uint16_t lengths[DNA_LENGTHS];
    struct dna_curve curve;
    struct dna_cell *cells;
    struct dna_phase *phases;           /* cell by cell */
    struct dna_boundary *boundaries;    /* sorted, ending in sentinels */
};

/* Names are 1 to 31 letters, digits and ".+-_", and start alphanumeric. */
bool dna_name_is_valid(const char *name);

static inline const struct dna_cell *dna_table_cell(
    const struct dna_table *table, unsigned int ways, unsigned int bandwidth)
{
    return &table->cells[(ways - 1) * table->bandwidth + bandwidth - 1];
}

/* Nanoseconds for so many instructions, at so many a second. */
uint64_t dna_duration(uint64_t instructions, uint64_t rate);

/* Nanoseconds from instruction @done, which is in @phase, to the end. */
uint64_t dna_phase_time_left(const struct dna_phase *phase, uint64_t done);

/* The same for its misses. */
uint64_t dna_misses_left(const struct dna_phase *phase, uint64_t done);

/*
 * What a miss of a core waits, while all cores move @total_mbps and the others
 * move @others_mbps of that.
 */
uint32_t dna_wait_ns(const struct dna_curve *curve, uint64_t total_mbps,
                     uint64_t others_mbps);

/* The most that dna_wait_ns() can give. */
static inline uint32_t dna_longest_wait_ns(const struct dna_curve *curve)
{
    return dna_wait_ns(curve, DNA_MAX_MBPS, DNA_MAX_MBPS);
}

/*
 * Fill in the sums that depend on a phase's memory use.  A cell's phases must
 * be given from last to first.  @before is the last instruction before it.
 */
void dna_sum_memory(const struct dna_table *table, struct dna_cell *cell,
                    struct dna_phase *phase, uint64_t before);

/* The phase that holds instruction @done, or past the end the last one. */
const struct dna_phase *dna_table_phase(const struct dna_table *table,
                                        unsigned int ways,
                                        unsigned int bandwidth, uint64_t done);

/* A stretch of a job, in one configuration. */
struct dna_span {
    uint64_t instructions, ns, misses;
};

/*
 * From instruction @from to @to, or to the table's end if that is sooner.  For
 * a job that is already past the end, the last phase goes on.
 */
struct dna_span dna_span_of(const struct dna_table *table, unsigned int ways,
                            unsigned int bandwidth, uint64_t from, uint64_t to);

#endif /* __DNA_TABLE_H__ */
