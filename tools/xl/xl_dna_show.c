/* SPDX-License-Identifier: LGPL-2.1-only */
/* The xl dna-* and vcat-* commands that print Xen's state and logs. */

#include <inttypes.h>
#include <stdlib.h>
#include <time.h>

#include <libxl.h>
#include <libxlutil.h>

#include "xl.h"
#include "xl_dna.h"
#include "xl_utils.h"

#define RECORD libxl_dna_info
static const struct dna_field info_fields[] = {
    FIELD(unavailable, DNA_TEXT, 0),
    FIELD(cpu_model, DNA_TEXT, 0),
    FIELD(ways, DNA_U32, 0),
    FIELD(way_kib, DNA_U32, 0),
    FIELD(classes, DNA_U32, 0),
    FIELD(shared_ways, DNA_MASK, 0),
    FIELD(least_ways, DNA_U32, 0),
    FIELD(model, DNA_U32, 0),
    FIELD(inclusive, DNA_BOOL, 0),
    FIELD(speedstep, DNA_BOOL, 0),
    FIELD(turbo, DNA_BOOL, 0),
    FIELD(holds_uncore, DNA_BOOL, 0),
    FIELD(prefetchers, DNA_TEXT, 0),
    FIELD(counted, DNA_TEXT, 0),
    FIELD(uncounted, DNA_TEXT, 0),
    FIELD(monitors, DNA_BOOL, 0),
    FIELD(charges_late, DNA_BOOL, 0),
    FIELD(faults, DNA_U32, 0),
    FIELD(policies, DNA_TEXT, 0),
    FIELD(tasks, DNA_U32, 0),
    FIELD(unfinished, DNA_U32, 0),
    FIELD(dropped, DNA_U32, 0),
    FIELD(failing, DNA_U32, 0),
    FIELD(run, DNA_U32, 0),
    FIELD(sample_us, DNA_U32, 0),
    FIELD(samples, DNA_U64, 0),
    FIELD(now_ns, DNA_U64, 0),
    { }
}, policy_fields[] = {
    { "policy", DNA_TEXT, offsetof(RECORD, policy.name) },
    SUBFIELD(policy, parameters, DNA_TEXT, 0),
    SUBFIELD(policy, poolid, DNA_ID, 0),
    SUBFIELD(policy, min_ways, DNA_U32, 0),
    SUBFIELD(policy, min_bandwidth, DNA_U32, 0),
    SUBFIELD(policy, bandwidth, DNA_U32, 0),
    SUBFIELD(policy, unit_mbps, DNA_U32, 0),
    SUBFIELD(policy, tick_us, DNA_U32, 0),
    SUBFIELD(policy, housekeeping_us, DNA_U32, 0),
    SUBFIELD(policy, housekeeping_period_us, DNA_U32, 0),
    SUBFIELD(policy, reserved_ways, DNA_U32, 0),
    SUBFIELD(policy, reserved_bandwidth, DNA_U32, 0),
    SUBFIELD(policy, prefetch, DNA_BOOL, 0),
    SUBFIELD(policy, count_xen, DNA_BOOL, 0),
    { }
};
#undef RECORD

#define RECORD libxl_dna_stats
static const struct dna_field stats_fields[] = {
    FIELD(decisions, DNA_U64, 0),
    FIELD(cost_mean_ns, DNA_U64, 0),
    FIELD(cost_p99_ns, DNA_U64, 0),
    FIELD(cost_max_ns, DNA_U64, 0),
    FIELD(mask_writes, DNA_U64, 0),
    FIELD(throttles, DNA_U64, 0),
    FIELD(interrupts, DNA_U64, 0),
    FIELD(ticks, DNA_U64, 0),
    FIELD(illegal, DNA_U64, 0),
    { }
};
#undef RECORD

#define RECORD libxl_dna_table
static const struct dna_field table_fields[] = {
    FIELD(name, DNA_TEXT, -16),
    FIELD(ways, DNA_U32, 0),
    FIELD(bandwidth, DNA_U32, 0),
    FIELD(phases, DNA_U32, 0),
    FIELD(bytes, DNA_U32, 8),
    FIELD(tasks, DNA_U32, 0),
    FIELD(worst_ns, DNA_U64, 11),
    FIELD(state, DNA_TABLE_STATE, -8),
    FIELD(drifts, DNA_U32, 0),
    FIELD(replaced, DNA_U64, 0),
    FIELD(counted, DNA_TEXT, -31),
    FIELD(cpu_model, DNA_TEXT, -1),
    { }
};
#undef RECORD

#define RECORD libxl_dna_task
static const struct dna_field task_fields[] = {
    FIELD(domid, DNA_ID, 0),
    FIELD(vcpu, DNA_U32, 0),
    SUBFIELD(binding, cpu, DNA_INT, 0),
    SUBFIELD(binding, table, DNA_TEXT, -14),
    SUBFIELD(binding, program, DNA_TEXT, -14),
    SUBFIELD(binding, period_ns, DNA_U64, 11),
    SUBFIELD(binding, deadline_ns, DNA_U64, 11),
    SUBFIELD(binding, budget_ns, DNA_U64, 0),
    SUBFIELD(binding, offset_ns, DNA_U64, 0),
    SUBFIELD(binding, until_ns, DNA_U64, 0),
    FIELD(released, DNA_U64, 0),
    FIELD(completed, DNA_U64, 0),
    FIELD(failed, DNA_U64, 0),
    FIELD(missed, DNA_U64, 0),
    FIELD(overruns, DNA_U64, 0),
    FIELD(instructions, DNA_U64, 0),
    FIELD(finished, DNA_BOOL, 0),
    SUBFIELD(binding, sporadic, DNA_BOOL, 0),
    FIELD(state, DNA_TABLE_STATE, -8),
    { }
};
#undef RECORD

#define RECORD libxl_dna_core
static const struct dna_field core_fields[] = {
    FIELD(cpu, DNA_U32, 0),
    FIELD(domid, DNA_ID, 0),
    FIELD(vcpu, DNA_U32, 0),
    FIELD(instructions, DNA_U64, 0),
    FIELD(ways, DNA_U32, 0),
    FIELD(bandwidth, DNA_U32, 0),
    FIELD(mask, DNA_MASK, 8),
    FIELD(budget, DNA_U64, 0),
    FIELD(throttled, DNA_BOOL, 0),
    FIELD(misses, DNA_U64, 10),
    FIELD(traffic, DNA_U64, 10),
    FIELD(monitored, DNA_U64, 10),
    FIELD(interrupts, DNA_U64, 0),
    FIELD(throttles, DNA_U64, 0),
    FIELD(throttled_ns, DNA_U64, 0),
    FIELD(xen_ns, DNA_U64, 9),
    { }
};
#undef RECORD

#define RECORD libxl_vcat_domain
static const struct dna_field vcat_fields[] = {
    FIELD(domid, DNA_ID, 0),
    SUBFIELD(settings, mode, DNA_VCAT_MODE, -14),
    SUBFIELD(settings, partitions, DNA_U32, 0),
    { "max", DNA_U32, offsetof(RECORD, settings.max_partitions) },
    FIELD(width, DNA_U32, 0),
    FIELD(mask, DNA_MASK, 8),
    SUBFIELD(settings, criticality, DNA_U32, 0),
    SUBFIELD(settings, preempt, DNA_BOOL, 0),
    SUBFIELD(settings, flush_gap_ns, DNA_U64, 0),
    FIELD(flushes, DNA_U64, 0),
    FIELD(waiting, DNA_U32, 0),
    FIELD(waits, DNA_U64, 0),
    FIELD(preemptions, DNA_U64, 0),
    { }
};
#undef RECORD

#define JOB_FIELDS \
    FIELD(cpu, DNA_U32, 0), FIELD(domid, DNA_ID, 0), \
    FIELD(vcpu, DNA_U32, 0), FIELD(job, DNA_U64, 5)
#define COUNT_FIELDS \
    FIELD(execution_ns, DNA_U64, 0), FIELD(instructions, DNA_U64, 0), \
    FIELD(references, DNA_U64, 0), FIELD(misses, DNA_U64, 9), \
    FIELD(traffic, DNA_U64, 9), FIELD(status, DNA_INT, 0)

#define RECORD libxl_dna_job
static const struct dna_field job_fields[] = {
    JOB_FIELDS,
    FIELD(release_ns, DNA_U64, 14),
    FIELD(deadline_ns, DNA_U64, 14),
    FIELD(start_ns, DNA_U64, 14),
    FIELD(finish_ns, DNA_U64, 14),
    COUNT_FIELDS,
    FIELD(queued_ns, DNA_U64, 0),
    FIELD(preempted_ns, DNA_U64, 0),
    FIELD(blocked_ns, DNA_U64, 0),
    FIELD(throttled_ns, DNA_U64, 0),
    FIELD(xen_ns, DNA_U64, 8),
    FIELD(housekeeping_ns, DNA_U64, 0),
    FIELD(running_ns, DNA_U64, 0),
    FIELD(ways_ns, DNA_U64, 11),
    FIELD(bandwidth_ns, DNA_U64, 0),
    FIELD(preemptions, DNA_U64, 0),
    { }
};
#undef RECORD

#define RECORD libxl_dna_sample
static const struct dna_field sample_fields[] = {
    JOB_FIELDS,
    FIELD(time_ns, DNA_U64, 14),
    COUNT_FIELDS,
    FIELD(throttled_ns, DNA_U64, 0),
    FIELD(preemptions, DNA_U64, 0),
    FIELD(mask, DNA_MASK, 8),
    FIELD(last, DNA_BOOL, 0),
    FIELD(run, DNA_U32, 0),
    FIELD(record, DNA_U64, 0),
    { }
};
#undef RECORD

#define RECORD libxl_dna_decision
static const struct dna_field decision_fields[] = {
    FIELD(decision, DNA_U64, 0),
    FIELD(time_ns, DNA_U64, 14),
    JOB_FIELDS,
    FIELD(seen_ns, DNA_U64, 14),
    FIELD(instructions, DNA_U64, 0),
    FIELD(deadline_ns, DNA_U64, 14),
    FIELD(ways, DNA_U32, 0),
    FIELD(bandwidth, DNA_U32, 0),
    FIELD(mask, DNA_MASK, 8),
    { }
};
#undef RECORD

struct view {
    bool json;
    uint64_t first;     /* the first record of a log to print */
    uint64_t watch;     /* nanoseconds between repeats */
    const char *every;  /* the time between samples, if it is to be set */
};

/* @extra has the letters of the options that it takes besides -j. */
static struct view parse_view(int argc, char **argv, const char *command,
                              const char *extra)
{
    static const struct option opts[] = {
        {"json", 0, 0, 'j'},
        {"first", 1, 0, 'f'},
        {"watch", 1, 0, 'w'},
        {"every", 1, 0, 'e'},
        COMMON_LONG_OPTS
    };
    struct view view = { };
    int opt;

    SWITCH_FOREACH_OPT(opt, "jf:w:e:", opts, command, 0) {
    case 'j':
        view.json = true;
        break;
    default:
        if (!strchr(extra, opt)) {
            fprintf(stderr, "option `%c' not supported.\n", opt);
            exit(2);
        }
        if (opt == 'f')
            view.first = dna_parse_number("--first", optarg, INT64_MAX);
        else if (opt == 'e')
            view.every = optarg;
        else
            view.watch = dna_parse_time("--watch", optarg);
    }

    if (optind < argc) {
        fprintf(stderr, "'xl %s' takes no arguments.\n", command);
        exit(2);
    }
    return view;
}

static int show_info(const struct dna_field *fields, bool json)
{
    libxl_dna_info info;
    int rc;

    libxl_dna_info_init(&info);
    rc = libxl_dna_get_info(ctx, &info);
    if (!json && !info.policy.parameters)
        info.policy.parameters = xstrdup("defaults");
    if (!rc && (json || !info.unavailable))
        dna_print_record(fields + (!json && fields == info_fields), &info,
                         json);
    if (info.unavailable) {
        fprintf(stderr, "DNA is unavailable: %s\n", info.unavailable);
        rc = ERROR_NI;
    }
    libxl_dna_info_dispose(&info);

    return rc ? EXIT_FAILURE : EXIT_SUCCESS;
}

int dna_show_policy(bool json)
{
    return show_info(policy_fields, json);
}

int main_dna_info(int argc, char **argv)
{
    return show_info(info_fields, parse_view(argc, argv, "dna-info", "").json);
}

int main_dna_stats(int argc, char **argv)
{
    struct view view = parse_view(argc, argv, "dna-stats", "");
    libxl_dna_stats stats;

    if (libxl_dna_get_stats(ctx, &stats))
        return EXIT_FAILURE;

    dna_print_record(stats_fields, &stats, view.json);
    return EXIT_SUCCESS;
}

int main_dna_tables(int argc, char **argv)
{
    struct view view = parse_view(argc, argv, "dna-tables", "");
    libxl_dna_table *list;
    int nr;

    if (libxl_dna_list_tables(ctx, &list, &nr))
        return EXIT_FAILURE;

    dna_print_list(table_fields, list, sizeof(*list), nr, view.json);
    libxl_dna_table_list_free(list, nr);
    return EXIT_SUCCESS;
}

int main_dna_list(int argc, char **argv)
{
    struct view view = parse_view(argc, argv, "dna-list", "");
    libxl_dna_task *list;
    int nr;

    if (libxl_dna_list_tasks(ctx, &list, &nr))
        return EXIT_FAILURE;

    dna_print_list(task_fields, list, sizeof(*list), nr, view.json);
    libxl_dna_task_list_free(list, nr);
    return EXIT_SUCCESS;
}

int main_dna_show(int argc, char **argv)
{
    struct view view = parse_view(argc, argv, "dna-show", "w");
    struct timespec pause = {
        view.watch / 1000000000, view.watch % 1000000000,
    };
    libxl_dna_core *list;
    int nr;

    do {
        if (libxl_dna_list_cores(ctx, &list, &nr))
            return EXIT_FAILURE;
        dna_print_list(core_fields, list, sizeof(*list), nr, view.json);
        free(list);
    } while (view.watch && !nanosleep(&pause, NULL));

    return EXIT_SUCCESS;
}

/*
 * The body of a command that prints a log.  It stops at the first batch that is
 * not full, because a running task set could otherwise keep it going for ever.
 */
#define PRINT_LOG(view, type, reader, columns) do {                         \
    struct dna_printer printer = { };                                       \
    uint64_t first, lost = 0;                                               \
    int rc, nr, largest = 1;                                                \
    type *list;                                                             \
                                                                            \
    do {                                                                    \
        first = view.first;                                                 \
        rc = reader(ctx, &first, &list, &nr);                               \
        if (!rc && !printer.fields)                                         \
            dna_print_begin(&printer, columns, view.json);                  \
        dna_print_rows(&printer, list, sizeof(*list), nr);                  \
        free(list);                                                         \
        lost += first - view.first;                                         \
        view.first = first + nr;                                            \
        largest = nr > largest ? nr : largest;                              \
    } while (nr == largest);                                                \
                                                                            \
    dna_print_end(&printer);                                                \
    if (lost)                                                               \
        fprintf(stderr, "%"PRIu64" records were overwritten before they "   \
                "were read\n", lost);                                       \
    return rc || lost ? EXIT_FAILURE : EXIT_SUCCESS;                        \
} while (0)

int main_dna_jobs(int argc, char **argv)
{
    struct view view = parse_view(argc, argv, "dna-jobs", "f");

    PRINT_LOG(view, libxl_dna_job, libxl_dna_read_jobs, job_fields);
}

int main_dna_samples(int argc, char **argv)
{
    struct view view = parse_view(argc, argv, "dna-samples", "fe");

    if (view.every && (view.json || view.first)) {
        fprintf(stderr, "--every prints nothing, so it takes no other option\n");
        return EXIT_USAGE;
    }
    if (view.every)
        return libxl_dna_set_sampling(ctx, dna_parse_us("--every", view.every))
               ? EXIT_FAILURE : EXIT_SUCCESS;

    PRINT_LOG(view, libxl_dna_sample, libxl_dna_read_samples, sample_fields);
}

int main_dna_decisions(int argc, char **argv)
{
    struct view view = parse_view(argc, argv, "dna-decisions", "f");

    PRINT_LOG(view, libxl_dna_decision, libxl_dna_read_decisions,
              decision_fields);
}

int main_vcat_list(int argc, char **argv)
{
    struct view view = parse_view(argc, argv, "vcat-list", "");
    libxl_vcat_domain *domains;
    int nr;

    if (libxl_vcat_list(ctx, &domains, &nr))
        return EXIT_FAILURE;

    dna_print_list(vcat_fields, domains, sizeof(*domains), nr, view.json);
    free(domains);
    return EXIT_SUCCESS;
}
