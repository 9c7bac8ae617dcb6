/* SPDX-License-Identifier: LGPL-2.1-only */
/* The xl dna-* commands that change Xen's state or wait for jobs. */

#include <ctype.h>
#include <stdlib.h>
#include <time.h>

#include <libxl.h>
#include <libxl_utils.h>
#include <libxlutil.h>
#include <xen-tools/common-macros.h>

#include "xl.h"
#include "xl_dna.h"
#include "xl_parse.h"
#include "xl_utils.h"

#define EXIT_TIMEOUT    3
#define EXIT_JOB_FAILED 4
#define POLL_NS         20000000

static int exit_code(int rc)
{
    return rc ? EXIT_FAILURE : EXIT_SUCCESS;
}

/*
 * Returns the name of a kind of memory traffic that budgets cover now but did
 * not cover when @table was measured, or NULL if there is none.
 */
static const char *uncounted_traffic(const libxl_dna_table *table)
{
    static const char *const kinds[][2] = {
        { "+write-backs", "write-backs" },
        { "+streaming", "streaming stores" },
        { "+xen", "Xen's misses" },
    };
    const char *kind = NULL;
    libxl_dna_info info;
    int i;

    if (!table->counted || libxl_dna_get_info(ctx, &info))
        return NULL;
    for (i = 0; !kind && i < ARRAY_SIZE(kinds); i++)
        if (strstr(info.counted ?: "", kinds[i][0]) &&
            !strstr(table->counted, kinds[i][0]))
            kind = kinds[i][1];
    libxl_dna_info_dispose(&info);
    return kind;
}

/* Warn if the rates in the table just loaded may not hold on this host. */
static int warn_about_table(const char *path, int nr_before,
                            const libxl_dna_table *before)
{
    libxl_dna_table *after;
    const char *kind;
    int i, nr, rc = libxl_dna_list_tables(ctx, &after, &nr);

    /* Tables keep their order, so the first difference is the new one. */
    for (i = 0; i < nr && i < nr_before; i++)
        if (strcmp(before[i].name, after[i].name) ||
            before[i].replaced != after[i].replaced)
            break;
    if (i < nr && !after[i].cpu_model)
        fprintf(stderr, "warning: %s does not say where it was measured, so "
                "its rates may not hold here\n", path);
    else if (i < nr && (kind = uncounted_traffic(&after[i])))
        fprintf(stderr, "warning: %s was measured without charging %s, so its "
                "rates are too high for small budgets: profile it again\n",
                path, kind);

    libxl_dna_table_list_free(after, nr);
    return rc;
}

static libxl_dna_table_state parse_state(const char *arg)
{
    libxl_dna_table_state state;

    if (libxl_dna_table_state_from_string(arg, &state) ||
        state == LIBXL_DNA_TABLE_STATE_NONE ||
        state == LIBXL_DNA_TABLE_STATE_PROFILED) {
        fprintf(stderr, "--state must be learning, learnt or drifted, not "
                "'%s'\n", arg);
        exit(EXIT_USAGE);
    }
    return state;
}

int main_dna_load(int argc, char **argv)
{
    static const struct option opts[] = {
        {"force", 0, 0, 'f'},
        {"name", 1, 0, 'n'},
        {"replace", 0, 0, 'r'},
        {"state", 1, 0, 's'},
        COMMON_LONG_OPTS
    };
    const char *name = NULL;
    bool force = false, replace = false;
    libxl_dna_table_state state = LIBXL_DNA_TABLE_STATE_NONE;
    libxl_dna_table *before;
    int opt, nr, rc;

    DNA_FOREACH_OPT(opt, "fn:rs:", opts, "dna-load", 1) {
    case 'f':
        force = true;
        break;
    case 'n':
        name = optarg;
        break;
    case 'r':
        replace = true;
        break;
    case 's':
        state = parse_state(optarg);
        break;
    }
    dna_max_operands(1, argc, argv);

    rc = libxl_dna_list_tables(ctx, &before, &nr) ?:
         libxl_dna_table_load(ctx, argv[optind], name, force, replace, state);
    if (rc)
        fprintf(stderr, "%s was not loaded\n", argv[optind]);
    else
        rc = warn_about_table(argv[optind], nr, before);

    libxl_dna_table_list_free(before, nr);
    return exit_code(rc);
}

int main_dna_unload(int argc, char **argv)
{
    int opt;

    DNA_FOREACH_OPT(opt, "", NULL, "dna-unload", 1) {
        /* No options */
    }
    dna_max_operands(1, argc, argv);

    return exit_code(libxl_dna_table_unload(ctx, argv[optind]));
}

/* Refuse to bind during a release, because the new task would get no jobs. */
static int require_no_release(void)
{
    libxl_dna_info info;
    int rc = libxl_dna_get_info(ctx, &info);

    if (rc)
        return rc;
    if (info.unfinished) {
        fprintf(stderr, "a task cannot join while there are jobs still to run: "
                "use dna-stop, or bind it before the release with --offset\n");
        rc = ERROR_INVAL;
    }
    libxl_dna_info_dispose(&info);
    return rc;
}

/* Warn if a task's jobs need longer than they have, even at the best share. */
void dna_warn_if_too_short(const libxl_dna_binding *binding)
{
    char given[DNA_VALUE_SIZE], needed[DNA_VALUE_SIZE];
    libxl_dna_table *tables;
    uint64_t best = 0, limit = binding->period_ns;
    const char *what = "period";
    int i, nr;

    if (!binding->table || libxl_dna_list_tables(ctx, &tables, &nr))
        return;
    for (i = 0; i < nr; i++)
        if (!strcmp(tables[i].name, binding->table))
            best = tables[i].worst_ns;
    libxl_dna_table_list_free(tables, nr);

    if (limit >= best && binding->deadline_ns) {
        limit = binding->deadline_ns;
        what = "deadline";
    }
    if (limit < best)
        fprintf(stderr, "warning: the %s of %s is too short for table %s, "
                "whose jobs take up to %s even with the whole cache and all "
                "the bandwidth, so expect late jobs\n", what,
                dna_format_setting(limit, given), binding->table,
                dna_format_time(best, needed));
}

int main_dna_bind(int argc, char **argv)
{
    libxl_dna_binding binding;
    int opt, rc;

    libxl_dna_binding_init(&binding);

    DNA_FOREACH_OPT(opt, "t:P:c:p:d:b:o:u:s", dna_bind_options, "dna-bind", 2) {
    default:
        dna_parse_binding(&binding, opt, optarg);
    }
    dna_max_operands(2, argc, argv);

    if (!binding.period_ns) {
        fprintf(stderr, "'xl dna-bind' needs --period\n");
        return EXIT_USAGE;
    }

    rc = require_no_release() ?:
         libxl_dna_bind(ctx, find_domain(argv[optind]),
                        dna_parse_u32("the vCPU", argv[optind + 1]), &binding);
    if (!rc)
        dna_warn_if_too_short(&binding);
    libxl_dna_binding_dispose(&binding);
    return exit_code(rc);
}

int main_dna_unbind(int argc, char **argv)
{
    libxl_dna_task *tasks;
    uint32_t domid;
    int opt, i, nr, rc;

    DNA_FOREACH_OPT(opt, "", NULL, "dna-unbind", 2) {
        /* No options */
    }
    dna_max_operands(2, argc, argv);
    domid = find_domain(argv[optind]);

    if (strcmp(argv[optind + 1], "all"))
        return exit_code(libxl_dna_unbind(ctx, domid,
                                          dna_parse_u32("the vCPU",
                                                        argv[optind + 1])));

    rc = libxl_dna_list_tasks(ctx, &tasks, &nr);
    for (i = 0; !rc && i < nr; i++)
        if (tasks[i].domid == domid)
            rc = libxl_dna_unbind(ctx, domid, tasks[i].vcpu);

    libxl_dna_task_list_free(tasks, nr);
    return exit_code(rc);
}

int main_dna_set_table(int argc, char **argv)
{
    const char *table;
    libxl_dna_task *tasks;
    uint32_t domid, vcpu;
    int opt, i, nr;

    DNA_FOREACH_OPT(opt, "", NULL, "dna-set-table", 3) {
        /* No options */
    }
    dna_max_operands(3, argc, argv);

    table = argv[optind + 2];
    if (!table[0]) {
        fprintf(stderr, "give a table's name, or none\n");
        return EXIT_USAGE;
    }

    domid = find_domain(argv[optind]);
    vcpu = dna_parse_u32("the vCPU", argv[optind + 1]);
    if (libxl_dna_set_table(ctx, domid, vcpu,
                            strcmp(table, "none") ? table : NULL))
        return EXIT_FAILURE;

    if (!libxl_dna_list_tasks(ctx, &tasks, &nr)) {
        for (i = 0; i < nr; i++)
            if (tasks[i].domid == domid && tasks[i].vcpu == vcpu)
                dna_warn_if_too_short(&tasks[i].binding);
        libxl_dna_task_list_free(tasks, nr);
    }
    return EXIT_SUCCESS;
}

/* Parse a share of the form CPU=WAYS,BANDWIDTH. */
static libxl_dna_share parse_share(char *arg)
{
    char *ways = strchr(arg, '='), *bandwidth = ways ? strchr(ways, ',') : NULL;

    if (!bandwidth) {
        fprintf(stderr, "a share is CPU=WAYS,BANDWIDTH, not '%s'\n", arg);
        exit(EXIT_USAGE);
    }
    *ways++ = *bandwidth++ = '\0';

    return (libxl_dna_share){
        .cpu = dna_parse_u32("a share's CPU", arg),
        .ways = dna_parse_u32("a share's ways", ways),
        .bandwidth = dna_parse_u32("a share's bandwidth", bandwidth),
    };
}

static void parse_policy_option(libxl_dna_policy *policy, int opt)
{
    switch (opt) {
    case 'c':
        if (libxl_cpupool_qualifier_to_cpupoolid(ctx, optarg, &policy->poolid,
                                                 NULL) ||
            !libxl_cpupoolid_is_valid(ctx, policy->poolid)) {
            fprintf(stderr, "unknown cpupool '%s'\n", optarg);
            exit(EXIT_FAILURE);
        }
        break;
    case 'w':
        policy->min_ways = dna_parse_u32("--min-ways", optarg);
        break;
    case 'b':
        policy->min_bandwidth = dna_parse_u32("--min-bandwidth", optarg);
        break;
    case 'B':
        policy->bandwidth = dna_parse_u32("--bandwidth", optarg);
        break;
    case 'u':
        policy->unit_mbps = dna_parse_u32("--unit", optarg);
        break;
    case 't':
        policy->tick_us = dna_parse_us("--tick", optarg);
        break;
    case 'k':
        policy->housekeeping_us = dna_parse_us("--housekeeping", optarg);
        break;
    case 'K':
        policy->housekeeping_period_us =
            dna_parse_us("--housekeeping-period", optarg);
        break;
    case 'x':
        policy->reserved_ways = 2 * dna_parse_number("--exclusive", optarg, 1);
        break;
    case 'r':
        policy->reserved_ways = dna_parse_u32("--reserve-ways", optarg);
        break;
    case 'R':
        policy->reserved_bandwidth =
            dna_parse_u32("--reserve-bandwidth", optarg);
        break;
    case 'p':
        policy->prefetch = dna_parse_number("--prefetch", optarg, 1);
        break;
    case 'X':
        policy->count_xen = dna_parse_number("--count-xen", optarg, 1);
        break;
    }
}

/* Parse a policy's name, followed by NAME=VALUE parameters or by shares. */
static void parse_policy(libxl_dna_policy *policy, int argc, char **argv)
{
    int i, nr = 0;

    replace_string(&policy->name, argv[0]);
    for (i = 0; policy->name[i]; i++)
        policy->name[i] = tolower((unsigned char)policy->name[i]);

    if (argc == 1 && !strcmp(policy->name, "static")) {
        fprintf(stderr, "policy static needs shares, as CPU=WAYS,BANDWIDTH\n");
        exit(EXIT_USAGE);
    }

    policy->num_shares = 0;
    policy->shares = xrealloc(policy->shares, argc * sizeof(*policy->shares));

    for (i = 1; i < argc; i++)
        if (isalpha((unsigned char)argv[i][0]))
            argv[nr++] = argv[i];
        else
            policy->shares[policy->num_shares++] = parse_share(argv[i]);

    free(policy->parameters);
    policy->parameters = dna_join(nr, argv);
}

int main_dna_policy(int argc, char **argv)
{
    static const struct option opts[] = {
        {"json", 0, 0, 'j'},
        {"cpupool", 1, 0, 'c'},
        {"min-ways", 1, 0, 'w'},
        {"min-bandwidth", 1, 0, 'b'},
        {"bandwidth", 1, 0, 'B'},
        {"unit", 1, 0, 'u'},
        {"tick", 1, 0, 't'},
        {"housekeeping", 1, 0, 'k'},
        {"housekeeping-period", 1, 0, 'K'},
        {"exclusive", 1, 0, 'x'},
        {"reserve-ways", 1, 0, 'r'},
        {"reserve-bandwidth", 1, 0, 'R'},
        {"prefetch", 1, 0, 'p'},
        {"count-xen", 1, 0, 'X'},
        COMMON_LONG_OPTS
    };
    libxl_dna_info info;
    bool json = false, change = false;
    int opt, rc;

    libxl_dna_info_init(&info);
    if (libxl_dna_get_info(ctx, &info))
        return EXIT_FAILURE;

    DNA_FOREACH_OPT(opt, "jc:w:b:B:u:t:k:K:x:r:R:p:X:", opts, "dna-policy", 0) {
    case 'j':
        json = true;
        break;
    default:
        parse_policy_option(&info.policy, opt);
        change = true;
    }

    if (optind < argc) {
        parse_policy(&info.policy, argc - optind, argv + optind);
        change = true;
    }

    if (!change || info.unavailable) {
        rc = dna_show_policy(json);
    } else {
        rc = libxl_dna_policy_set(ctx, &info.policy);
        if (rc == ERROR_NOTFOUND)
            fprintf(stderr, "the policies are: %s\n", info.policies);
    }

    libxl_dna_info_dispose(&info);
    return exit_code(rc);
}

static int wait_for_jobs(uint64_t timeout)
{
    const struct timespec pause = { .tv_nsec = POLL_NS };
    uint64_t start = 0;

    for (;;) {
        libxl_dna_info info;
        uint32_t unfinished, dropped, failing, faults;
        uint64_t now;

        if (libxl_dna_get_info(ctx, &info))
            return EXIT_FAILURE;
        if (info.unavailable) {
            libxl_dna_info_dispose(&info);
            return dna_show_policy(false);      /* prints why, and fails */
        }
        unfinished = info.unfinished;
        dropped = info.dropped;
        faults = info.faults;
        failing = info.failing;
        now = info.now_ns;
        start = start ?: now;
        libxl_dna_info_dispose(&info);

        if (faults) {
            fprintf(stderr, "a CPU refused a register write, so allocations "
                    "were not enforced: see xl dmesg\n");
            return EXIT_FAILURE;
        }
        if (!unfinished && failing)
            fprintf(stderr, "tasks with a job that failed in the guest: %u. "
                    "See the status in dna-jobs\n", failing);
        if (!unfinished && dropped)
            fprintf(stderr, "tasks that were unbound, destroyed or stopped "
                    "with jobs still to run: %u\n", dropped);
        if (!unfinished)
            return failing && !dropped ? EXIT_JOB_FAILED : exit_code(dropped);
        if (now - start >= timeout) {
            fprintf(stderr, "tasks with jobs still to run: %u\n", unfinished);
            return EXIT_TIMEOUT;
        }
        nanosleep(&pause, NULL);
    }
}

int main_dna_release(int argc, char **argv)
{
    static const struct option opts[] = {
        {"duration", 1, 0, 'd'},
        {"jobs", 1, 0, 'n'},
        {"delay", 1, 0, 'D'},
        {"sample", 1, 0, 's'},
        {"cold", 0, 0, 'C'},
        {"log-decisions", 0, 0, 'l'},
        {"wait", 0, 0, 'w'},
        {"timeout", 1, 0, 't'},
        COMMON_LONG_OPTS
    };
    libxl_dna_release_params params;
    bool wait = false;
    uint64_t timeout = UINT64_MAX;
    int opt;

    libxl_dna_release_params_init(&params);

    DNA_FOREACH_OPT(opt, "d:n:D:s:Clwt:", opts, "dna-release", 0) {
    case 'd':
        params.duration_ns = dna_not_zero("--duration",
                                          dna_parse_time("--duration", optarg));
        break;
    case 'n':
        params.jobs = dna_not_zero("--jobs", dna_parse_u32("--jobs", optarg));
        break;
    case 'D':
        params.delay_ns = dna_parse_time("--delay", optarg);
        break;
    case 's':
        params.sample_us = dna_parse_us("--sample", optarg);
        break;
    case 'C':
        params.cold = true;
        break;
    case 'l':
        params.log_decisions = true;
        break;
    case 't':
        timeout = dna_parse_time("--timeout", optarg);
        /* fall through */
    case 'w':
        wait = true;
        break;
    }
    dna_max_operands(0, argc, argv);

    if (libxl_dna_release(ctx, &params))
        return EXIT_FAILURE;

    return wait ? wait_for_jobs(timeout) : EXIT_SUCCESS;
}

int main_dna_stop(int argc, char **argv)
{
    static const struct option opts[] = {
        {"drop", 0, 0, 'd'},
        COMMON_LONG_OPTS
    };
    bool drop = false;
    int opt;

    DNA_FOREACH_OPT(opt, "d", opts, "dna-stop", 0) {
    case 'd':
        drop = true;
        break;
    }
    dna_max_operands(0, argc, argv);

    return exit_code(libxl_dna_stop(ctx, drop));
}

int main_dna_wait(int argc, char **argv)
{
    static const struct option opts[] = {
        {"timeout", 1, 0, 't'},
        COMMON_LONG_OPTS
    };
    uint64_t timeout = UINT64_MAX;
    int opt;

    DNA_FOREACH_OPT(opt, "t:", opts, "dna-wait", 0) {
    case 't':
        timeout = dna_parse_time("--timeout", optarg);
        break;
    }
    dna_max_operands(0, argc, argv);

    return wait_for_jobs(timeout);
}
