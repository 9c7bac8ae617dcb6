# SPDX-License-Identifier: GPL-2.0-only
"""Compiles the hypervisor's allocator, unchanged, and the simulator around it."""

import re
import runpy
from pathlib import Path

from cffi import FFI

SOURCE = Path("xen/common/sched/dna/alloc")

FILES = sorted([*SOURCE.glob("*.[ch]"), *Path("simulator").glob("sim*.[ch]")])
C_FILES = [path for path in FILES if path.suffix == ".c"]
INCLUDE_DIRS = [SOURCE, Path("simulator")]

DECLARATIONS = """
#define DNA_MAX_WAYS ...
#define DNA_MAX_BANDWIDTH ...
#define DNA_MAX_CORES ...
#define DNA_MAX_CORE_TASKS ...
#define DNA_MAX_PARAMS ...
#define DNA_MAX_PHASES ...
#define DNA_MAX_FILE_SIZE ...
#define DNA_MAX_INSTRUCTIONS ...
#define DNA_MAX_RATE ...
#define DNA_COLUMNS ...
#define DNA_ONE ...
#define DNA_LENGTHS ...

struct dna_limits { unsigned int ways, bandwidth, min_ways, min_bandwidth; };
struct dna_share { unsigned int ways, bandwidth; };
struct dna_table {
    char name[...];
    uint32_t ways, bandwidth, counted; uint64_t blocked_mean_ns, blocked_worst_ns;
    bool knows_memory, is_warm, is_learnt, varies; uint16_t lengths[...]; ...;
};
struct dna_span { uint64_t instructions, ns, misses; };
struct dna_cursor { const struct dna_table *table; int64_t rate[...]; ...; };
struct dna_grant { uint8_t core; bool way, urgent; };
struct dna_trace { unsigned int nr; struct dna_grant grants[...]; };
struct dna_running {
    struct dna_cursor *job; int64_t slack; uint32_t demand; bool fresh, busy; uint64_t done;
    uint64_t retired; int64_t wait, spare;
};
struct dna_layout { uint32_t masks[...]; ...; };
struct dna_state {
    struct dna_limits limits;
    unsigned int nr_cores;
    struct dna_running cores[...];
    struct dna_share fixed[...], refused[...];
    struct dna_trace *trace;
    uint32_t params[...];
    struct dna_layout layout;
    int64_t now, tick;
    bool guaranteed;
    ...;
};
struct dna_param { const char *name; uint32_t default_value, min, max; };
struct dna_load {
    const struct dna_table *table; uint64_t period; unsigned int core; uint64_t deadline;
};
struct dna_verdict { uint32_t table, bus, refill, blocked, xen, demand; bool unbounded, passes; };
struct dna_write { uint32_t core, mask; };
struct dna_plan_space { ...; };
struct dna_policy {
    const char *name;
    const struct dna_param *params;
    bool needs_tables, needs_jobs, needs_slack, needs_demand, skips_rates, scales;
    bool (*plan)(struct dna_state *, const struct dna_load *, unsigned int,
                 struct dna_plan_space *);
    void (*decide)(struct dna_state *, struct dna_share *);
};
struct dna_due { int64_t deadline, work; uint32_t utilisation; };
struct dna_waiting { int64_t deadline, work; };

const char *dna_table_measure(const uint8_t *, size_t, size_t *);
const char *dna_table_build(const uint8_t *, struct dna_table *);
struct dna_span dna_span_of(const struct dna_table *, unsigned int, unsigned int, uint64_t,
                            uint64_t);

void dna_cursor_init(struct dna_cursor *, const struct dna_table *);
void dna_cursor_seek(struct dna_cursor *, uint64_t);
bool dna_cursor_cover(struct dna_cursor *, struct dna_share, struct dna_share);
int64_t dna_gain(const int64_t *, size_t, size_t);
int64_t dna_cursor_time_left(const struct dna_cursor *, size_t);

extern const struct dna_policy *const dna_policies[];
const struct dna_policy *dna_policy_find(const char *);
void dna_plan(const struct dna_policy *, struct dna_state *, const struct dna_load *, unsigned int,
              struct dna_plan_space *);
const char *dna_set_params(const struct dna_policy *, const char *, struct dna_state *);
const char *dna_decide(const struct dna_policy *, struct dna_state *, struct dna_share *);
unsigned int dna_default_min_ways(unsigned int);
const char *dna_limits_check(const struct dna_limits *, unsigned int);

uint32_t dna_mask(unsigned int, unsigned int);
void dna_anchor(struct dna_layout *, unsigned int, uint32_t);
bool dna_lay_out(struct dna_layout *, const struct dna_share *, unsigned int, uint32_t,
                 unsigned int, unsigned int);
unsigned int dna_order_writes(const uint32_t *, const uint32_t *, unsigned int, struct dna_write *);
struct dna_verdict dna_test_core(struct dna_state *, unsigned int, const struct dna_load *,
                                 unsigned int);

struct dna_jobs {
    int64_t start, period, deadline; uint64_t total, completed; uint32_t scale, last_scale;
};
void dna_learn_length(struct dna_jobs *, const struct dna_table *, uint64_t);
struct dna_due dna_due_of(const struct dna_jobs *, const struct dna_table *,
                          const struct dna_limits *, uint64_t);
uint64_t dna_jobs_between(uint64_t, uint64_t, uint64_t);
int64_t dna_work_left(const struct dna_table *, const struct dna_limits *, uint64_t);
int64_t dna_virtual_deadline(int64_t, struct dna_waiting *, unsigned int);
uint32_t dna_demand(struct dna_due *, unsigned int, int64_t);

#define SOURCE_DIGEST ...
static char *const SOURCE_DIGESTS;
#define SIM_MAX_TASKS ...
#define SIM_TIED_WAYS ...
#define SIM_JOB_COLUMNS ...
#define SIM_LOG_COLUMNS ...

struct sim_program {
    const struct dna_table *table;
    double way_misses, unit_misses, refill, xen, housekeeping;
    ...;
};
struct sim_task {
    const struct dna_table *table;
    struct sim_program program;
    struct dna_jobs jobs;
    unsigned int core;
    const double *variation, *lengths;
    bool holds_core;
    int64_t *records;
    ...;
};
struct sim {
    const struct dna_policy *policy;
    struct dna_state state;
    struct sim_task *tasks;
    unsigned int nr_tasks;
    int64_t *log;
    int64_t log_from, log_until;
    size_t max_logged, nr_logged;
    const char *illegal;
    ...;
};
void sim_start(struct sim *, struct dna_plan_space *);
bool sim_run(struct sim *, unsigned int);
"""

# cffi runs this file by its path, so its neighbour cannot be imported.
_digests = runpy.run_path("simulator/source_digests.py")
_needed = _digests["dependencies"](C_FILES, INCLUDE_DIRS, re.findall(r"(\w+)\(", DECLARATIONS))
_needed[""].add(Path("simulator/build_native.py"))  # It has the compiler's options.
DIGEST = _digests["digest"](FILES)
DIGESTS = " ".join(f"{name}={_digests['digest'](files)}" for name, files in _needed.items())

builder = FFI()
builder.cdef(DECLARATIONS)
builder.set_source(
    "dna_allocator._native",
    f'#define SOURCE_DIGEST 0x{DIGEST}\n#define SOURCE_DIGESTS "{DIGESTS}"\n'
    '#include "bound.h"\n#include "reader.h"\n#include "sim.h"',
    sources=[str(path) for path in C_FILES],
    depends=[str(path) for path in FILES],
    include_dirs=[str(path) for path in INCLUDE_DIRS],
    libraries=["m"],
    # Fused multiply-adds would make results differ from one CPU to another.
    extra_compile_args=[
        "-O2",
        "-Wall",
        "-ffp-contract=off",
        "-fvisibility=hidden",
        "-fno-strict-aliasing",
    ],
)
