/* SPDX-License-Identifier: GPL-2.0-only */
/* Reading phase tables.  Nothing in the file is trusted. */

#include "reader.h"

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
#define AT_COUNTED      120     /* version 1's header ends here */
#define AT_BLOCKED      128
#define AT_FLAGS        144
#define AT_CURVE        148
#define AT_POINTS       152
#define HEADER_BYTES    216
#define CELL_BYTES      24
#define PHASE_BYTES     16
#define MEMORY_BYTES    12
#define POINT_BYTES     8
#define LENGTH_BYTES    2

#define FLAG_MEMORY     1
#define FLAG_LENGTHS    2
#define FLAG_WARM       4
#define FLAG_LEARNT     8
#define ALL_FLAGS       15

/* How much one step does. */
#define STEP_BYTES      16384
#define STEP_ITEMS      256

enum { FRAME, CHECKSUM, HEADER, CELLS, HEAP, SORT, DONE };

static uint64_t little_endian(const uint8_t *at, unsigned int bytes)
{
    uint64_t value = 0;

    while ( bytes-- )
        value = value << 8 | at[bytes];

    return value;
}

static unsigned int header_bytes(const uint8_t *file)
{
    return little_endian(file + AT_VERSION, 4) == 1 ? AT_COUNTED : HEADER_BYTES;
}

static bool has_flag(const uint8_t *file, unsigned int flag)
{
    return header_bytes(file) > AT_FLAGS && (file[AT_FLAGS] & flag);
}

/* Where the phases and their memory use end, and any lengths begin. */
static uint64_t lengths_at(const uint8_t *file)
{
    return header_bytes(file) +
           little_endian(file + AT_WAYS, 2) *
           little_endian(file + AT_BANDWIDTH, 2) * CELL_BYTES +
           little_endian(file + AT_PHASES, 4) *
           (PHASE_BYTES + has_flag(file, FLAG_MEMORY) * MEMORY_BYTES);
}

static const char *check_frame(const uint8_t *file, size_t size)
{
    static const char magic[] = "DNATABLE";
    unsigned int i;
    uint32_t version;

    if ( size > DNA_MAX_FILE_SIZE )
        return "the file is larger than the limit of 2 MiB";
    if ( !size )
        return "the file is empty";
    for ( i = 0; i < sizeof(magic) - 1 && i < size; i++ )
        if ( file[i] != magic[i] )
            return "not a DNA phase table (wrong magic number)";
    if ( size < AT_COUNTED )
        return "the table is truncated";

    version = little_endian(file + AT_VERSION, 4);
    if ( !version || version > DNA_TABLE_VERSION )
        return "unknown table format version (this build reads 1 and 2)";
    if ( size < header_bytes(file) || size < little_endian(file + AT_SIZE, 4) )
        return "the table is truncated";
    if ( size > little_endian(file + AT_SIZE, 4) )
        return "the table is corrupt (there are bytes after its end)";

    return NULL;
}

static const char *measure(const uint8_t *file, size_t size, size_t *bytes)
{
    uint64_t ways = little_endian(file + AT_WAYS, 2);
    uint64_t bandwidth = little_endian(file + AT_BANDWIDTH, 2);
    uint64_t phases = little_endian(file + AT_PHASES, 4);

    if ( !ways || ways > DNA_MAX_WAYS ||
         !bandwidth || bandwidth > DNA_MAX_BANDWIDTH )
        return "the grid must be 1 to 32 ways by 1 to 32 bandwidth partitions";
    if ( phases > DNA_MAX_PHASES )
        return "the table has more than the limit of 65536 phases";
    if ( size != lengths_at(file) +
                 has_flag(file, FLAG_LENGTHS) * DNA_LENGTHS * LENGTH_BYTES +
                 little_endian(file + AT_NOTES, 4) )
        return "the table is corrupt (its parts do not add up to its size)";

    *bytes = sizeof(struct dna_table) +
             ways * bandwidth * sizeof(struct dna_cell) +
             phases * sizeof(struct dna_phase) +
             (phases + DNA_BATCH) * sizeof(struct dna_boundary);

    return NULL;
}

/* CRC-32, as in zlib. */
static void start_checksum(struct dna_reader *r)
{
    unsigned int i, bit;
    uint32_t *step = r->crc_steps;

    for ( i = 0; i < 256; i++ )
        for ( step[i] = i, bit = 0; bit < 8; bit++ )
            step[i] = step[i] >> 1 ^ (step[i] & 1 ? 0xedb88320 : 0);

    r->crc = ~0U;
    r->at = AT_SIZE;
}

static const char *add_to_checksum(struct dna_reader *r)
{
    uint32_t crc = r->crc, at = r->at;
    uint32_t end = r->size - at > STEP_BYTES ? at + STEP_BYTES : r->size;

    while ( at < end )
        crc = crc >> 8 ^ r->crc_steps[(crc ^ r->file[at++]) & 0xff];
    r->crc = crc;
    r->at = at;

    if ( at < r->size )
        return NULL;
    if ( ~crc != little_endian(r->file + AT_CHECKSUM, 4) )
        return "the table is corrupt (wrong checksum)";

    r->stage++;

    return measure(r->file, r->size, &r->bytes);
}

static const char *read_curve(const uint8_t *file, struct dna_curve *curve)
{
    struct dna_point last = { 0, 0 };
    unsigned int i;

    curve->cores = little_endian(file + AT_CURVE, 2);
    curve->miss_ns = little_endian(file + AT_CURVE + 2, 2);

    for ( i = 0; i < DNA_CURVE_POINTS; i++ )
    {
        const uint8_t *at = file + AT_POINTS + i * POINT_BYTES;
        struct dna_point point = {
            little_endian(at, 4), little_endian(at + 4, 4),
        };

        if ( !point.mbps && !point.wait_ns )
            continue;
        if ( i != curve->nr || point.mbps <= last.mbps ||
             point.wait_ns < last.wait_ns )
            return "the latency curve's points must rise";
        curve->points[curve->nr++] = last = point;
    }

    if ( last.mbps > DNA_MAX_MBPS || last.wait_ns > DNA_MAX_MISS_NS ||
         curve->miss_ns > DNA_MAX_MISS_NS )
        return "the latency curve is past its limits of 10^7 MB/s and 60 us";
    if ( curve->nr && (curve->cores < 2 || !curve->miss_ns) )
        return "a latency curve needs two cores or more, and a miss's time";

    return NULL;
}

static const char *read_lengths(const uint8_t *at, uint16_t *lengths)
{
    unsigned int i, last = 1;

    for ( i = 0; i < DNA_LENGTHS; last = lengths[i++] )
    {
        lengths[i] = little_endian(at + i * LENGTH_BYTES, LENGTH_BYTES);
        if ( lengths[i] < last )
            return "the jobs' lengths must be above zero, and must not fall";
    }

    return last == DNA_ONE ? NULL : "the last of the jobs' lengths must be 4096";
}

static const char *read_conditions(const uint8_t *file, struct dna_table *table)
{
    uint64_t counted;

    table->knows_memory = has_flag(file, FLAG_MEMORY);
    table->varies = has_flag(file, FLAG_LENGTHS);
    table->is_warm = has_flag(file, FLAG_WARM);
    table->is_learnt = has_flag(file, FLAG_LEARNT);
    table->curve = (struct dna_curve){ .nr = 0 };

    /*
     * Version 1 does not say what was counted.  If it names a CPU it is from
     * our profiler, which then counted only the guest's misses.
     */
    if ( header_bytes(file) == AT_COUNTED )
    {
        table->counted = table->cpu[0] ? DNA_COUNTED_GUEST : 0;
        table->blocked_mean_ns = table->blocked_worst_ns = 0;
        return NULL;
    }

    counted = little_endian(file + AT_COUNTED, 8);
    if ( counted > DNA_COUNTED_ALL ||
         (counted && !(counted & DNA_COUNTED_GUEST)) )
        return "the table's traffic was counted in a way that is not known";

    table->counted = counted;
    table->blocked_mean_ns = little_endian(file + AT_BLOCKED, 8);
    table->blocked_worst_ns = little_endian(file + AT_BLOCKED + 8, 8);
    if ( table->blocked_worst_ns < table->blocked_mean_ns ||
         table->blocked_worst_ns > DNA_MAX_RUN_NS )
        return "blocked times must satisfy mean <= worst <= 10^5 seconds";
    if ( little_endian(file + AT_FLAGS, 4) > ALL_FLAGS )
        return "the table has a flag that is not known";

    return read_curve(file, &table->curve) ?:
           (table->varies ? read_lengths(file + lengths_at(file), table->lengths)
                          : NULL);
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

    return read_conditions(file, table);
}

static const char *read_cell(struct dna_reader *r)
{
    const uint8_t *at = r->file + header_bytes(r->file) + r->cell * CELL_BYTES;
    struct dna_cell *cell = &r->table->cells[r->cell];

    cell->mean_ns = little_endian(at, 8);
    cell->worst_ns = little_endian(at + 8, 8);
    cell->nr_phases = little_endian(at + 16, 4);
    cell->first_phase = r->used;
    cell->bus_ns = 0;

    if ( !cell->nr_phases )
        return "a configuration has no phases";
    if ( cell->nr_phases > r->table->nr_phases - r->used )
        return "the configurations have more phases than the table holds";
    if ( !cell->mean_ns || cell->worst_ns < cell->mean_ns ||
         cell->worst_ns > DNA_MAX_RUN_NS )
        return "run times must satisfy 0 < mean <= worst <= 10^5 seconds";

    r->used += cell->nr_phases;
    r->at = cell->nr_phases;
    r->ns = 0;

    return NULL;
}

/* @at is where the phase's memory use is in the file. */
static const char *read_memory(const uint8_t *at, struct dna_phase *phase)
{
    phase->misses = little_endian(at, 4);
    phase->lines = little_endian(at + 4, 4);
    phase->throttled = little_endian(at + 8, 4);

    if ( phase->lines < phase->misses )
        return "a phase has more misses than lines of traffic";
    if ( phase->throttled > DNA_MILLION )
        return "a phase is throttled for more than all of its time";

    return NULL;
}

/* A cell's phases are read from last to first, adding up the time to come. */
static const char *read_phase(struct dna_reader *r)
{
    struct dna_table *table = r->table;
    uint32_t i = table->cells[r->cell].first_phase + --r->at;
    const uint8_t *phases = r->file + header_bytes(r->file) +
                            table->ways * table->bandwidth * CELL_BYTES;
    const uint8_t *at = phases + i * PHASE_BYTES;
    uint64_t last = little_endian(at, 8), rate = little_endian(at + 8, 8);
    uint64_t before = r->at ? little_endian(at - PHASE_BYTES, 8) : 0;
    unsigned int row = r->cell / table->bandwidth;
    unsigned int column = r->cell % table->bandwidth;

    if ( last <= before )
        return "a phase is empty or out of order";
    if ( last > DNA_MAX_INSTRUCTIONS )
        return "a phase ends past the limit of 10^15 instructions";
    if ( !rate || rate > DNA_MAX_RATE )
        return "a rate is outside 1 to 10^12 instructions a second";

    if ( r->at + 1 == table->cells[r->cell].nr_phases )
    {
        if ( !r->cell || last < table->shortest )
            table->shortest = last;
        if ( !r->cell || last > table->longest )
            table->longest = last;
    }

    table->phases[i] = (struct dna_phase){
        .last = last, .rate = rate, .ns_after = r->ns,
    };
    table->boundaries[i] = (struct dna_boundary){
        .first = before ? before + 1 : 0,
        .rate = rate,
        .lines = DNA_LINES(1U << row, 1U << column),
        .phase = i,
        .at = DNA_AT(row + 1, column + 1),
    };

    if ( (last - before) / rate > DNA_MAX_RUN_NS / DNA_NS_PER_S ||
         (r->ns += dna_duration(last - before, rate)) > DNA_MAX_RUN_NS )
        return "a configuration's phases take more than 10^5 seconds";

    if ( table->knows_memory )
    {
        const char *why = read_memory(phases + table->nr_phases * PHASE_BYTES +
                                      i * MEMORY_BYTES, &table->phases[i]);

        if ( why )
            return why;
        dna_sum_memory(table, &table->cells[r->cell], &table->phases[i],
                       before);
    }

    r->cell += !r->at;

    return NULL;
}

static const char *read_item(struct dna_reader *r)
{
    uint32_t i;

    if ( r->cell < r->table->ways * r->table->bandwidth )
        return r->at ? read_phase(r) : read_cell(r);
    if ( r->used != r->table->nr_phases )
        return "some phases belong to no configuration";

    for ( i = r->used; i < r->used + DNA_BATCH; i++ )
        r->table->boundaries[i] = (struct dna_boundary){ .first = ~0ULL };
    r->at = r->used / 2;
    r->stage++;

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
static void sort_item(struct dna_reader *r)
{
    struct dna_boundary *list = r->table->boundaries;

    if ( !r->at )
    {
        r->at = r->used - 1;
        r->stage++;
    }
    else if ( r->stage == HEAP )
        sift_down(list, --r->at, r->used);
    else
    {
        struct dna_boundary largest = list[0];

        list[0] = list[r->at];
        list[r->at] = largest;
        sift_down(list, 0, r->at--);
    }
}

void dna_reader_init(struct dna_reader *r, const uint8_t *file, size_t size)
{
    *r = (struct dna_reader){ .file = file, .size = size };
}

bool dna_reader_step(struct dna_reader *r)
{
    unsigned int i;

    switch ( r->stage )
    {
    case FRAME:
        r->why = check_frame(r->file, r->size);
        start_checksum(r);
        r->stage++;
        break;

    case CHECKSUM:
        r->why = add_to_checksum(r);
        break;

    case HEADER:
        r->why = read_header(r->file, r->table);
        r->at = 0;
        r->stage++;
        break;

    default:
        for ( i = 0; i < STEP_ITEMS && !r->why && r->stage != DONE; i++ )
            if ( r->stage == CELLS )
                r->why = read_item(r);
            else
                sort_item(r);
        break;
    }

    return !r->why && r->stage != DONE;
}

const char *dna_table_measure(const uint8_t *file, size_t size, size_t *bytes)
{
    struct dna_reader r;

    dna_reader_init(&r, file, size);
    while ( dna_reader_step(&r) && !r.bytes )
        continue;
    *bytes = r.bytes;

    return r.why;
}

const char *dna_table_build(const uint8_t *file, struct dna_table *table)
{
    struct dna_reader r = { .file = file, .table = table, .stage = HEADER };

    while ( dna_reader_step(&r) )
        continue;

    return r.why;
}
