/* SPDX-License-Identifier: LGPL-2.1-only */
/*
 * Parsers for the options, numbers, times and task bindings on xl's command
 * line and in a domain's config.
 */

#include <ctype.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

#include <xen-tools/common-macros.h>
#include <libxl.h>
#include <libxlutil.h>

#include "xl.h"
#include "xl_dna.h"
#include "xl_parse.h"
#include "xl_utils.h"

const struct option dna_bind_options[] = {
    {"table", 1, 0, 't'},
    {"program", 1, 0, 'P'},
    {"cpu", 1, 0, 'c'},
    {"period", 1, 0, 'p'},
    {"deadline", 1, 0, 'd'},
    {"budget", 1, 0, 'b'},
    {"offset", 1, 0, 'o'},
    {"until", 1, 0, 'u'},
    {"sporadic", 0, 0, 's'},
    COMMON_LONG_OPTS
};

int dna_getopt(int argc, char **argv, const char *letters,
               const struct option *options, const char *command, int operands)
{
    static const struct option only_help[] = { COMMON_LONG_OPTS };
    int opt;

    /* Have getopt_long() say which option is wrong, and in what way. */
    opterr = 1;
    opt = getopt_long(argc, argv, letters, options ?: only_help, NULL);

    if (opt == '?') {
        fprintf(stderr, "'xl help %s' lists the options.\n", command);
        exit(EXIT_USAGE);
    }
    if (opt == 'h') {
        help(command);
        exit(EXIT_SUCCESS);
    }
    if (opt == -1 && argc - optind < operands) {
        fprintf(stderr, "'xl %s' requires at least %d argument%s.\n\n",
                command, operands, operands > 1 ? "s" : "");
        help(command);
        exit(EXIT_USAGE);
    }
    return opt;
}

void dna_max_operands(int operands, int argc, char **argv)
{
    if (argc - optind > operands) {
        fprintf(stderr, "unexpected argument '%s'\n", argv[optind + operands]);
        exit(EXIT_USAGE);
    }
}

uint64_t dna_parse_number(const char *what, const char *arg, uint64_t max)
{
    char *end;
    uint64_t value = strtoull(arg, &end, 10);

    if (!isdigit((unsigned char)arg[0]) || *end || value > max) {
        fprintf(stderr, "%s must be a whole number up to %"PRIu64", not '%s'\n",
                what, max, arg);
        exit(EXIT_USAGE);
    }
    return value;
}

/* Returns nanoseconds.  A bare number is microseconds, as elsewhere in xl. */
uint64_t dna_parse_time(const char *what, const char *arg)
{
    static const struct { const char *name; double ns; } units[] = {
        { "", 1e3 }, { "ns", 1 }, { "us", 1e3 }, { "ms", 1e6 }, { "s", 1e9 },
    };
    char *end;
    double value = strtod(arg, &end);
    int i;

    for (i = 0; isdigit((unsigned char)arg[0]) && i < ARRAY_SIZE(units); i++)
        if (!strcmp(end, units[i].name) && value * units[i].ns <= 1e15)
            return value * units[i].ns + 0.5;

    fprintf(stderr, "%s must be a time of at most 1000000s, such as 500us, "
            "2.5ms or 10s, not '%s'\n", what, arg);
    exit(EXIT_USAGE);
}

uint32_t dna_parse_u32(const char *what, const char *arg)
{
    return dna_parse_number(what, arg, INT_MAX);
}

uint32_t dna_parse_us(const char *what, const char *arg)
{
    uint64_t ns = dna_parse_time(what, arg);

    if (ns % 1000 || ns / 1000 > INT_MAX) {
        fprintf(stderr, "%s must be whole microseconds, up to 2000s\n", what);
        exit(EXIT_USAGE);
    }
    return ns / 1000;
}

/* Reject a limit of zero, which Xen would take to mean no limit at all. */
uint64_t dna_not_zero(const char *what, uint64_t value)
{
    if (!value) {
        fprintf(stderr, "%s must be above zero\n", what);
        exit(EXIT_USAGE);
    }
    return value;
}

struct dna_view dna_parse_view(int argc, char **argv, const char *command,
                               const char *extra, int operands)
{
    static const struct option all[] = {
        {"json", 0, 0, 'j'},
        {"verbose", 0, 0, 'v'},
        {"parts", 0, 0, 'p'},
        {"late", 0, 0, 'l'},
        {"first", 1, 0, 'f'},
        {"watch", 1, 0, 'w'},
        {"every", 1, 0, 'e'},
        COMMON_LONG_OPTS
    };
    struct option options[ARRAY_SIZE(all)] = { };
    char letters[2 * ARRAY_SIZE(all)] = "", *letter = letters;
    struct dna_view view = { .table = DNA_MAIN };
    int opt, i, nr = 0;

    for (i = 0; all[i].name; i++)
        if (strchr("hj", all[i].val) || strchr(extra, all[i].val)) {
            options[nr++] = all[i];
            *letter++ = all[i].val;
            if (all[i].has_arg)
                *letter++ = ':';
        }

    while ((opt = dna_getopt(argc, argv, letters, options, command,
                             operands)) != -1)
        switch (opt) {
        case 'j':
            view.json = true;
            break;
        case 'v':
            view.table = DNA_WIDE;
            break;
        case 'p':
            if (view.table != DNA_WIDE)
                view.table = DNA_SECOND;
            break;
        case 'l':
            view.late = true;
            break;
        case 'f':
            view.first = dna_parse_number("--first", optarg, INT64_MAX);
            break;
        case 'w':
            view.watch = dna_parse_time("--watch", optarg);
            break;
        case 'e':
            view.every = optarg;
            break;
        }
    dna_max_operands(operands, argc, argv);

    return view;
}

char *dna_join(int nr, char **words)
{
    char *all = xstrdup(""), *before;

    for (; nr--; words++) {
        before = all;
        xasprintf(&all, "%s%s%s", before, *before ? " " : "", *words);
        free(before);
    }
    return all;
}

static uint64_t parse_nonzero_time(const char *what, const char *arg)
{
    return dna_not_zero(what, dna_parse_time(what, arg));
}

void dna_parse_binding(libxl_dna_binding *binding, int opt, const char *arg)
{
    switch (opt) {
    case 't':
        replace_string(&binding->table, arg);
        break;
    case 'P':
        replace_string(&binding->program, arg);
        break;
    case 'c':
        binding->cpu = dna_parse_u32("--cpu", arg);
        break;
    case 'p':
        binding->period_ns = parse_nonzero_time("--period", arg);
        break;
    case 'd':
        binding->deadline_ns = parse_nonzero_time("--deadline", arg);
        break;
    case 'b':
        binding->budget_ns = parse_nonzero_time("--budget", arg);
        break;
    case 'o':
        binding->offset_ns = dna_parse_time("--offset", arg);
        break;
    case 'u':
        binding->until_ns = parse_nonzero_time("--until", arg);
        break;
    case 's':
        binding->sporadic = true;
        break;
    }
}

void dna_bad_spec(const char *what, const char *spec, const char *why)
{
    fprintf(stderr, "%s: in \"%s\": %s\n", what, spec, why);
    exit(EXIT_FAILURE);
}

bool dna_next_pair(const char *what, const char *spec, char **rest,
                   const char **key, const char **value)
{
    char *item;

    while ((item = strsep(rest, ","))) {
        *key = strtok(item, "= \t");
        if (!*key)
            continue;

        *value = strtok(NULL, "= \t");
        if (!*value || strtok(NULL, "= \t"))
            dna_bad_spec(what, spec, "it must be KEY=VALUE pairs, with commas "
                         "between and no space within a value");
        return true;
    }
    return false;
}

int dna_option_named(const struct option *option, const char *name)
{
    for (; option->has_arg; option++)
        if (!strcasecmp(name, option->name))
            return option->val;
    return 0;
}

static void bad_task(const char *spec, const char *why)
{
    dna_bad_spec("dna", spec, why);
}

/* Parse "KEY=VALUE,...", whose keys are vcpu and dna-bind's long options. */
static void parse_task(libxl_dna_vcpu *task, const char *spec)
{
    char *copy = xstrdup(spec), *rest = copy;
    const char *key, *value;
    int opt;

    libxl_dna_vcpu_init(task);

    while (dna_next_pair("dna", spec, &rest, &key, &value)) {
        if ((opt = dna_option_named(dna_bind_options, key)))
            dna_parse_binding(&task->binding, opt, value);
        else if (!strcasecmp(key, "vcpu"))
            task->vcpu = dna_parse_u32("vcpu", value);
        else if (!strcasecmp(key, "sporadic"))
            task->binding.sporadic = dna_parse_number("sporadic", value, 1);
        else
            bad_task(spec, "the keys are vcpu, cpu, table, program, period, "
                     "deadline, budget, offset, until and sporadic");
    }

    if (!task->binding.period_ns)
        bad_task(spec, "a task needs a period");
    free(copy);
}

void dna_parse_config(XLU_Config *config, libxl_domain_build_info *b_info)
{
    XLU_ConfigList *list;
    int i, j, nr, rc = xlu_cfg_get_list(config, "dna", &list, &nr, 1);

    if (rc == ESRCH)
        return;
    if (rc) {
        fprintf(stderr, "dna must be a list, as in [ \"period=10ms\" ]\n");
        exit(EXIT_FAILURE);
    }

    b_info->dna_vcpus = xcalloc(nr + 1, sizeof(*b_info->dna_vcpus));
    b_info->num_dna_vcpus = nr;
    for (i = 0; i < nr; i++) {
        const char *spec = xlu_cfg_get_listitem(list, i);

        if (!spec)
            bad_task("[...]", "a task is one string, not a list");
        parse_task(&b_info->dna_vcpus[i], spec);
        for (j = 0; j < i; j++)
            if (b_info->dna_vcpus[j].vcpu == b_info->dna_vcpus[i].vcpu)
                bad_task(spec, "that vCPU already has a task");
        if (!dryrun_only)
            dna_warn_if_too_short(&b_info->dna_vcpus[i].binding);
    }
}
