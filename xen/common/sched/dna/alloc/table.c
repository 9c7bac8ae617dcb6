/* SPDX-License-Identifier: GPL-2.0-only */
/* Reading phase tables.  Nothing in the file is trusted. */

#include "table.h"

#define AT_VERSION      8
#define AT_CHECKSUM     12
#define AT_SIZE         16
#define AT_WAYS         20
#define AT_BANDWIDTH    22
#define AT_PHASES       24
#define AT_NOTES        28
#define AT_WAY_KIB      32
#define AT_UNIT         36
#define AT_NAME         40
#define AT_CPU          72
#define HEADER_BYTES    120
#define CELL_BYTES      24
#define PHASE_BYTES     16

#define NS_PER_S        1000000000ULL

static uint64_t little_endian(const uint8_t *at, unsigned int bytes)
{
    uint64_t value = 0;

    while ( bytes-- )
        value = value << 8 | at[bytes];

    return value;
}

/* CRC-32, as in zlib. */
static uint32_t checksum(const uint8_t *data, size_t size)
{
    uint32_t step[256], crc;
    unsigned int i, bit;

    for ( i = 0; i < 256; i++ )
        for ( step[i] = i, bit = 0; bit < 8; bit++ )
            step[i] = step[i] >> 1 ^ (step[i] & 1 ? 0xedb88320 : 0);

    for ( crc = ~0U; size--; data++ )
        crc = crc >> 8 ^ step[(crc ^ *data) & 0xff];

    return ~crc;
}

/* Rounded down.  Large counts are divided in steps that cannot overflow. */
static uint64_t duration(uint64_t instructions, uint64_t rate)
{
    uint64_t seconds, rest;

    if ( instructions <= ~0ULL / NS_PER_S )
        return instructions * NS_PER_S / rate;

    seconds = instructions / rate;
    rest = instructions % rate * 1000000;

    return seconds * NS_PER_S + rest / rate * 1000 + rest % rate * 1000 / rate;
}

uint64_t dna_phase_time_left(const struct dna_phase *phase, uint64_t done)
{
    return done < phase->last
           ? duration(phase->last - done, phase->rate) + phase->ns_after
           : phase->ns_after;
}

const struct dna_phase *dna_table_phase(const struct dna_table *table,
                                        unsigned int ways,
                                        unsigned int bandwidth, uint64_t done)
{
    const struct dna_cell *cell = dna_table_cell(table, ways, bandwidth);
    const struct dna_phase *low = &table->phases[cell->first_phase];
    const struct dna_phase *high = low + cell->nr_phases - 1;

    while ( low < high )
    {
        const struct dna_phase *middle = low + (high - low) / 2;

        if ( middle->last < done )
            low = middle + 1;
        else
            high = middle;
    }

    return low;
}

bool dna_name_is_valid(const char *name)
{
    unsigned int i;

    for ( i = 0; i < DNA_NAME_SIZE && name[i]; i++ )
    {
        char c = name[i];

        if ( !(c >= 'a' && c <= 'z') && !(c >= 'A' && c <= 'Z') &&
             !(c >= '0' && c <= '9') &&
             !(i && (c == '.' || c == '+' || c == '-' || c == '_')) )
            return false;
    }

    return i && i < DNA_NAME_SIZE;
}

const char *dna_table_measure(const uint8_t *file, size_t size, size_t *bytes)
{
    static const char magic[] = "DNATABLE";
    uint64_t ways, bandwidth, phases;
    unsigned int i;

    if ( size > DNA_MAX_FILE_SIZE )
        return "the file is larger than the limit of 2 MiB";
    if ( !size )
        return "the file is empty";
    for ( i = 0; i < sizeof(magic) - 1 && i < size; i++ )
        if ( file[i] != magic[i] )
            return "not a DNA phase table (wrong magic number)";
    if ( size < HEADER_BYTES )
        return "the table is truncated";
    if ( little_endian(file + AT_VERSION, 4) != DNA_TABLE_VERSION )
        return "unknown table format version (this build reads version 1)";
    if ( size < little_endian(file + AT_SIZE, 4) )
        return "the table is truncated";
    if ( size > little_endian(file + AT_SIZE, 4) )
        return "the table is corrupt (there are bytes after its end)";
    if ( checksum(file + AT_SIZE, size - AT_SIZE) !=
         little_endian(file + AT_CHECKSUM, 4) )
        return "the table is corrupt (wrong checksum)";

    ways = little_endian(file + AT_WAYS, 2);
    bandwidth = little_endian(file + AT_BANDWIDTH, 2);
    phases = little_endian(file + AT_PHASES, 4);
    if ( !ways || ways > DNA_MAX_WAYS ||
         !bandwidth || bandwidth > DNA_MAX_BANDWIDTH )
        return "the grid must be 1 to 32 ways by 1 to 32 bandwidth partitions";
    if ( phases > DNA_MAX_PHASES )
        return "the table has more than the limit of 65536 phases";
    if ( size != HEADER_BYTES + ways * bandwidth * CELL_BYTES +
                 phases * PHASE_BYTES + little_endian(file + AT_NOTES, 4) )
        return "the table is corrupt (its parts do not add up to its size)";

    *bytes = sizeof(struct dna_table) +
             ways * bandwidth * sizeof(struct dna_cell) +
             phases * sizeof(struct dna_phase) +
             (phases + 1) * sizeof(struct dna_boundary);

    return NULL;
}

static const char *read_header(const uint8_t *file, struct dna_table *table)
{
    unsigned int i;

    table->ways = little_endian(file + AT_WAYS, 2);
    table->bandwidth = little_endian(file + AT_BANDWIDTH, 2);
    table->nr_phases = little_endian(file + AT_PHASES, 4);
    table->way_kib = little_endian(file + AT_WAY_KIB, 4);
    table->unit_mbps = little_endian(file + AT_UNIT, 4);

    table->cells = (void *)(table + 1);
    table->phases = (void *)(table->cells + table->ways * table->bandwidth);
    table->boundaries = (void *)(table->phases + table->nr_phases);

    for ( i = 0; i < DNA_NAME_SIZE; i++ )
        table->name[i] = file[AT_NAME + i];
    if ( !dna_name_is_valid(table->name) )
        return "the table's name must be 1 to 31 letters, digits and .+-_";

    for ( i = 0; i < DNA_CPU_SIZE; i++ )
    {
        uint8_t c = file[AT_CPU + i];

        if ( c && (c < ' ' || c > '~' || i == DNA_CPU_SIZE - 1) )
            return "the table's CPU name is not printable text";
        table->cpu[i] = c;
    }

    return NULL;
}

/* Read a cell's phases from last to first, adding up the time still to come. */
static const char *read_phases(const uint8_t *records, struct dna_table *table,
                               unsigned int index)
{
    const struct dna_cell *cell = &table->cells[index];
    uint32_t i = cell->first_phase + cell->nr_phases;
    uint64_t ns = 0;

    while ( i-- > cell->first_phase )
    {
        const uint8_t *at = records + i * PHASE_BYTES;
        uint64_t last = little_endian(at, 8), rate = little_endian(at + 8, 8);
        uint64_t before = i > cell->first_phase
                          ? little_endian(at - PHASE_BYTES, 8) : 0;

        if ( last <= before )
            return "a phase is empty or out of order";
        if ( last > DNA_MAX_INSTRUCTIONS )
            return "a phase ends past the limit of 10^15 instructions";
        if ( !rate || rate > DNA_MAX_RATE )
            return "a rate is outside 1 to 10^12 instructions a second";

        table->phases[i] = (struct dna_phase){ last, rate, ns };
        table->boundaries[i] = (struct dna_boundary){
            .first = before ? before + 1 : 0,
            .rate = rate,
            .phase = i,
            .ways = index / table->bandwidth + 1,
            .bandwidth = index % table->bandwidth + 1,
        };

        if ( (last - before) / rate > DNA_MAX_RUN_NS / NS_PER_S ||
             (ns += duration(last - before, rate)) > DNA_MAX_RUN_NS )
            return "a configuration's phases take more than 10^5 seconds";
    }

    return NULL;
}

static void sift_down(struct dna_boundary *heap, uint32_t at, uint32_t size)
{
    struct dna_boundary moving = heap[at];
    uint32_t child;

    for ( ; (child = 2 * at + 1) < size; at = child )
    {
        child += child + 1 < size && heap[child].first < heap[child + 1].first;
        if ( heap[child].first <= moving.first )
            break;
        heap[at] = heap[child];
    }
    heap[at] = moving;
}

/* Heapsort: no recursion, no extra memory and no bad case. */
static void sort_boundaries(struct dna_boundary *list, uint32_t size)
{
    uint32_t i;

    for ( i = size / 2; i--; )
        sift_down(list, i, size);

    while ( --size )
    {
        struct dna_boundary largest = list[0];

        list[0] = list[size];
        list[size] = largest;
        sift_down(list, 0, size);
    }
}

const char *dna_table_build(const uint8_t *file, struct dna_table *table)
{
    const char *why = read_header(file, table);
    unsigned int i, nr_cells = table->ways * table->bandwidth;
    const uint8_t *records = file + HEADER_BYTES + nr_cells * CELL_BYTES;
    uint32_t used = 0;

    for ( i = 0; !why && i < nr_cells; i++ )
    {
        const uint8_t *at = file + HEADER_BYTES + i * CELL_BYTES;
        struct dna_cell *cell = &table->cells[i];

        cell->mean_ns = little_endian(at, 8);
        cell->worst_ns = little_endian(at + 8, 8);
        cell->nr_phases = little_endian(at + 16, 4);
        cell->first_phase = used;

        if ( !cell->nr_phases )
            return "a configuration has no phases";
        if ( cell->nr_phases > table->nr_phases - used )
            return "the configurations have more phases than the table holds";
        if ( !cell->mean_ns || cell->worst_ns < cell->mean_ns ||
             cell->worst_ns > DNA_MAX_RUN_NS )
            return "run times must satisfy 0 < mean <= worst <= 10^5 seconds";

        used += cell->nr_phases;
        why = read_phases(records, table, i);
    }

    if ( why )
        return why;
    if ( used != table->nr_phases )
        return "some phases belong to no configuration";

    sort_boundaries(table->boundaries, used);
    table->boundaries[used] = (struct dna_boundary){ .first = ~0ULL };

    return NULL;
}
