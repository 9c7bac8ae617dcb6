/* SPDX-License-Identifier: LGPL-2.1-only */
/* The xl dna-* and vcat-* commands that print Xen's state. */

#include <stdlib.h>
#include <time.h>

#include <libxl.h>
#include <libxlutil.h>

#include "xl.h"
#include "xl_dna.h"
#include "xl_utils.h"

#define RECORD libxl_dna_info
static const struct dna_field info_fields[] = {
    FIELD(unavailable, DNA_TEXT),
    FIELD(cpu_model, DNA_TEXT),
    FIELD(ways, DNA_U32),
    FIELD(way_kib, DNA_U32),
    FIELD(classes, DNA_U32),
    FIELD(shared_ways, DNA_MASK),
    FIELD(least_ways, DNA_U32),
    FIELD(model, DNA_U32),
    FIELD(inclusive, DNA_BOOL),
    FIELD(speedstep, DNA_BOOL),
    FIELD(turbo, DNA_BOOL),
    FIELD(holds_uncore, DNA_BOOL),
    FIELD(prefetchers, DNA_TEXT),
    FIELD(counted, DNA_TEXT),
    FIELD(uncounted, DNA_TEXT),
    FIELD(monitors, DNA_BOOL),
    FIELD(charges_late, DNA_BOOL),
    FIELD(faults, DNA_U32),
    FIELD(policies, DNA_TEXT),
    FIELD(tasks, DNA_U32),
    FIELD(unfinished, DNA_U32),
    FIELD(dropped, DNA_U32),
    FIELD(failing, DNA_U32),
    FIELD(run, DNA_U32),
    FIELD(sample_us, DNA_SETTING_US),
    FIELD(samples, DNA_U64),
    FIELD(now_ns, DNA_TIME),
    { }
}, policy_fields[] = {
    { "policy", DNA_TEXT, offsetof(RECORD, policy.name) },
    SUBFIELD(policy, parameters, DNA_TEXT),
    SUBFIELD(policy, poolid, DNA_ID),
    SUBFIELD(policy, min_ways, DNA_U32),
    SUBFIELD(policy, min_bandwidth, DNA_U32),
    SUBFIELD(policy, bandwidth, DNA_U32),
    SUBFIELD(policy, unit_mbps, DNA_U32),
    SUBFIELD(policy, tick_us, DNA_SETTING_US),
    SUBFIELD(policy, housekeeping_us, DNA_SETTING_US),
    SUBFIELD(policy, housekeeping_period_us, DNA_SETTING_US),
    SUBFIELD(policy, reserved_ways, DNA_U32),
    SUBFIELD(policy, reserved_bandwidth, DNA_U32),
    SUBFIELD(policy, prefetch, DNA_BOOL),
    SUBFIELD(policy, count_xen, DNA_BOOL),
    { }
};
#undef RECORD

#define RECORD libxl_dna_stats
static const struct dna_field stats_fields[] = {
    FIELD(decisions, DNA_U64),
    FIELD(cost_mean_ns, DNA_TIME),
    FIELD(cost_p99_ns, DNA_TIME),
    FIELD(cost_max_ns, DNA_TIME),
    FIELD(mask_writes, DNA_U64),
    FIELD(throttles, DNA_U64),
    FIELD(interrupts, DNA_U64),
    FIELD(ticks, DNA_U64),
    FIELD(illegal, DNA_U64),
    { }
};
#undef RECORD

#define RECORD libxl_dna_table
static const struct dna_field table_fields[] = {
    FIELD(name, DNA_TEXT),
    FIELD(ways, DNA_U32),
    FIELD(bandwidth, DNA_U32),
    FIELD(phases, DNA_U32),
    FIELD(bytes, DNA_U32, DNA_WIDE),
    FIELD(tasks, DNA_U32),
    FIELD(worst_ns, DNA_TIME),
    FIELD(state, DNA_TABLE_STATE),
    FIELD(drifts, DNA_U32),
    FIELD(replaced, DNA_U64),
    FIELD(counted, DNA_TEXT, DNA_WIDE),
    FIELD(cpu_model, DNA_TEXT, DNA_WIDE),
    { }
};
#undef RECORD

#define RECORD libxl_dna_task
static const struct dna_field task_fields[] = {
    FIELD(domid, DNA_ID),
    FIELD(vcpu, DNA_U32),
    SUBFIELD(binding, cpu, DNA_INT),
    SUBFIELD(binding, table, DNA_TEXT),
    SUBFIELD(binding, program, DNA_TEXT),
    SUBFIELD(binding, period_ns, DNA_SETTING),
    SUBFIELD(binding, deadline_ns, DNA_SETTING, DNA_WIDE),
    SUBFIELD(binding, budget_ns, DNA_SETTING, DNA_WIDE),
    SUBFIELD(binding, offset_ns, DNA_SETTING, DNA_WIDE),
    SUBFIELD(binding, until_ns, DNA_SETTING, DNA_WIDE),
    FIELD(released, DNA_U64, DNA_WIDE),
    FIELD(completed, DNA_U64),
    FIELD(failed, DNA_U64),
    FIELD(missed, DNA_U64, .label = "late"),
    FIELD(overruns, DNA_U64, DNA_WIDE),
    FIELD(instructions, DNA_U64, DNA_WIDE),
    FIELD(finished, DNA_BOOL, DNA_WIDE),
    SUBFIELD(binding, sporadic, DNA_BOOL, DNA_WIDE),
    FIELD(state, DNA_TABLE_STATE),
    { }
};
#undef RECORD

#define RECORD libxl_dna_core
static const struct dna_field core_fields[] = {
    FIELD(cpu, DNA_U32),
    FIELD(domid, DNA_ID),
    FIELD(vcpu, DNA_U32),
    FIELD(instructions, DNA_U64, DNA_WIDE),
    FIELD(ways, DNA_U32),
    FIELD(bandwidth, DNA_U32),
    FIELD(mask, DNA_MASK),
    FIELD(budget, DNA_U64),
    FIELD(throttled, DNA_BOOL),
    FIELD(misses, DNA_COUNT, .label = "cache_misses"),
    FIELD(traffic, DNA_COUNT),
    FIELD(monitored, DNA_U64, DNA_WIDE),
    FIELD(interrupts, DNA_U64, DNA_WIDE),
    FIELD(throttles, DNA_U64, DNA_WIDE),
    FIELD(throttled_ns, DNA_TIME, DNA_WIDE, .label = "throttled_for"),
    FIELD(xen_ns, DNA_TIME, DNA_WIDE),
    { }
};
#undef RECORD

#define RECORD libxl_vcat_domain
static const struct dna_field vcat_fields[] = {
    FIELD(domid, DNA_ID),
    SUBFIELD(settings, mode, DNA_VCAT_MODE),
    SUBFIELD(settings, partitions, DNA_U32),
    { "max", DNA_U32, offsetof(RECORD, settings.max_partitions) },
    FIELD(width, DNA_U32, DNA_WIDE),
    FIELD(mask, DNA_MASK),
    SUBFIELD(settings, criticality, DNA_U32),
    SUBFIELD(settings, preempt, DNA_BOOL),
    SUBFIELD(settings, flush_gap_ns, DNA_SETTING, DNA_WIDE),
    FIELD(flushes, DNA_U64, DNA_WIDE),
    FIELD(waiting, DNA_U32),
    FIELD(waits, DNA_U64, DNA_WIDE),
    FIELD(preemptions, DNA_U64, DNA_WIDE),
    { }
};
#undef RECORD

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
    struct dna_view view = dna_parse_view(argc, argv, "dna-info", "", 0);

    return show_info(info_fields, view.json);
}

int main_dna_stats(int argc, char **argv)
{
    struct dna_view view = dna_parse_view(argc, argv, "dna-stats", "", 0);
    libxl_dna_stats stats;

    if (libxl_dna_get_stats(ctx, &stats))
        return EXIT_FAILURE;

    dna_print_record(stats_fields, &stats, view.json);
    return EXIT_SUCCESS;
}

int main_dna_tables(int argc, char **argv)
{
    struct dna_view view = dna_parse_view(argc, argv, "dna-tables", "v", 0);
    libxl_dna_table *list;
    int nr;

    if (libxl_dna_list_tables(ctx, &list, &nr))
        return EXIT_FAILURE;

    dna_print_list(table_fields, list, sizeof(*list), nr, &view);
    libxl_dna_table_list_free(list, nr);
    return EXIT_SUCCESS;
}

int main_dna_list(int argc, char **argv)
{
    struct dna_view view = dna_parse_view(argc, argv, "dna-list", "v", 0);
    libxl_dna_task *list;
    int nr;

    if (libxl_dna_list_tasks(ctx, &list, &nr))
        return EXIT_FAILURE;

    dna_print_list(task_fields, list, sizeof(*list), nr, &view);
    libxl_dna_task_list_free(list, nr);
    return EXIT_SUCCESS;
}

int main_dna_show(int argc, char **argv)
{
    struct dna_view view = dna_parse_view(argc, argv, "dna-show", "vw", 0);
    struct timespec pause = {
        view.watch / 1000000000, view.watch % 1000000000,
    };
    libxl_dna_core *list;
    int nr;

    do {
        if (libxl_dna_list_cores(ctx, &list, &nr))
            return EXIT_FAILURE;
        dna_print_list(core_fields, list, sizeof(*list), nr, &view);
        free(list);
    } while (view.watch && !nanosleep(&pause, NULL));

    return EXIT_SUCCESS;
}

int main_vcat_list(int argc, char **argv)
{
    struct dna_view view = dna_parse_view(argc, argv, "vcat-list", "v", 0);
    libxl_vcat_domain *domains;
    int nr;

    if (libxl_vcat_list(ctx, &domains, &nr))
        return EXIT_FAILURE;

    dna_print_list(vcat_fields, domains, sizeof(*domains), nr, &view);
    free(domains);
    return EXIT_SUCCESS;
}
