/* SPDX-License-Identifier: LGPL-2.1-only */
/* The xl guard-* commands, and the guard key of a domain's config. */

#include <ctype.h>
#include <stdlib.h>

#include <libxl.h>
#include <libxl_utils.h>
#include <libxlutil.h>

#include "xl.h"
#include "xl_dna.h"
#include "xl_utils.h"

#define RECORD libxl_guard
static const struct dna_field guard_fields[] = {
    FIELD(name, DNA_TEXT),
    FIELD(on, DNA_BOOL),
    FIELD(parameters, DNA_TEXT),
    { }
};
#undef RECORD

#define RECORD libxl_guard_core
static const struct dna_field core_fields[] = {
    FIELD(cpu, DNA_U32),
    FIELD(locked, DNA_BOOL),
    FIELD(donated, DNA_COUNT),
    FIELD(borrowed, DNA_COUNT),
    FIELD(underruns, DNA_U64),
    FIELD(latency, DNA_U32),
    FIELD(mbps, DNA_U32),
    FIELD(held_percent, DNA_PERCENT, .label = "held"),
    FIELD(held_ns, DNA_TIME, .label = "held_for"),
    FIELD(vcpus, DNA_U32),
    FIELD(load_permille, DNA_PERMILLE, .label = "load"),
    { }
};
#undef RECORD

static const char *qos(const void *record, char *buffer)
{
    const libxl_guard_vcpu *vcpu = record;

    if (!vcpu->settings.qos)
        return "off";
    snprintf(buffer, DNA_VALUE_SIZE, "%.1f%%",
             vcpu->settings.stall_permille / 10.0);
    return buffer;
}

#define RECORD libxl_guard_vcpu
static const struct dna_field vcpu_fields[] = {
    FIELD(vcpu, DNA_U32, DNA_MAIN | DNA_SECOND),
    SUBFIELD(settings, lock, DNA_LOCK_MODE),
    SUBFIELD(settings, lock_percent, DNA_U32),
    SUBFIELD(settings, ways, DNA_U32),
    SUBFIELD(settings, weight, DNA_U32),
    SUBFIELD(settings, qos, DNA_BOOL, DNA_JSON_ONLY),
    SUBFIELD(settings, stall_permille, DNA_U32, DNA_JSON_ONLY),
    DERIVED(qos, qos, DNA_MAIN),
    FIELD(cpu, DNA_ID),
    FIELD(moves, DNA_U64),
    FIELD(foreground_ns, DNA_TIME, DNA_SECOND),
    FIELD(background_ns, DNA_TIME, DNA_SECOND),
    FIELD(charged_ns, DNA_TIME, DNA_SECOND),
    FIELD(cycles, DNA_COUNT, DNA_SECOND),
    FIELD(stalls, DNA_COUNT, DNA_SECOND),
    FIELD(locked_ns, DNA_TIME, DNA_SECOND),
    FIELD(denied_ns, DNA_TIME, DNA_SECOND),
    { }
};
#undef RECORD

static const struct option vcpu_options[] = {
    {"lock", 1, 0, 'l'},
    {"lock-percent", 1, 0, 'L'},
    {"ways", 1, 0, 'c'},
    {"weight", 1, 0, 'w'},
    {"qos", 1, 0, 'q'},
    COMMON_LONG_OPTS
};

static void parse_qos(libxl_guard_settings *settings, const char *arg)
{
    char *end;
    double percent = strtod(arg, &end);

    settings->qos = strcasecmp(arg, "off");
    if (settings->qos && (!isdigit((unsigned char)arg[0]) || percent > 99 ||
                          (*end && strcmp(end, "%")))) {
        fprintf(stderr, "qos is off, or the per cent of its cycles that the "
                "vCPU stalls when alone, from 0 to 99, not '%s'\n", arg);
        exit(EXIT_USAGE);
    }
    settings->stall_permille = percent * 10 + 0.5;
}

static void parse_option(libxl_guard_settings *settings, int opt,
                         const char *arg)
{
    switch (opt) {
    case 'l':
        if (libxl_guard_lock_from_string(arg, &settings->lock)) {
            fprintf(stderr, "the lock is off, fine, coarse or auto, not '%s'\n",
                    arg);
            exit(EXIT_USAGE);
        }
        break;
    case 'L':
        settings->lock_percent = dna_not_zero("lock-percent",
            dna_parse_number("lock-percent", arg, 100));
        break;
    case 'c':
        settings->ways = dna_parse_u32("ways", arg);
        break;
    case 'w':
        settings->weight = dna_not_zero("weight", dna_parse_u32("weight", arg));
        break;
    case 'q':
        parse_qos(settings, arg);
        break;
    }
}

void guard_parse_config(XLU_Config *config, libxl_domain_build_info *b_info)
{
    const char *spec, *key, *value;
    char *copy, *rest;
    int opt, rc = xlu_cfg_get_string(config, "guard", &spec, 1);

    if (rc == ESRCH)
        return;
    if (rc)
        dna_bad_spec("guard", "[...]", "it is one string, not a list");

    rest = copy = xstrdup(spec);
    while (dna_next_pair("guard", spec, &rest, &key, &value))
        if ((opt = dna_option_named(vcpu_options, key)))
            parse_option(&b_info->guard, opt, value);
        else
            dna_bad_spec("guard", spec, "the keys are lock, lock-percent, "
                         "ways, weight and qos");
    free(copy);
}

static int count_vcpus(uint32_t domid)
{
    libxl_vcpuinfo *vcpus;
    int nr, cpus;

    vcpus = libxl_list_vcpu(ctx, domid, &nr, &cpus);
    if (!vcpus)
        exit(EXIT_FAILURE);

    libxl_vcpuinfo_list_free(vcpus, nr);
    return nr;
}

int main_guard_vcpu_set(int argc, char **argv)
{
    const char *args['z' + 1] = { };
    uint32_t domid, vcpu = 0, end;
    libxl_guard_vcpu info;
    int opt;

    DNA_FOREACH_OPT(opt, "l:L:c:w:q:", vcpu_options, "guard-vcpu-set", 2) {
    default:
        args[opt] = optarg;
    }
    dna_max_operands(2, argc, argv);
    if (optind == 1) {
        fprintf(stderr, "There is nothing to set: give an option.\n");
        help("guard-vcpu-set");
        return EXIT_USAGE;
    }
    domid = find_domain(argv[optind]);

    if (strcmp(argv[optind + 1], "all"))
        end = (vcpu = dna_parse_u32("the vCPU", argv[optind + 1])) + 1;
    else
        end = count_vcpus(domid);

    for (; vcpu < end; vcpu++) {
        if (libxl_guard_vcpu_get(ctx, domid, vcpu, &info))
            return EXIT_FAILURE;
        for (opt = 0; opt <= 'z'; opt++)
            if (args[opt])
                parse_option(&info.settings, opt, args[opt]);
        if (libxl_guard_vcpu_set(ctx, domid, vcpu, &info.settings))
            return EXIT_FAILURE;
    }

    return EXIT_SUCCESS;
}

int main_guard_vcpu_list(int argc, char **argv)
{
    struct dna_view view = dna_parse_view(argc, argv, "guard-vcpu-list", "", 1);
    uint32_t domid = find_domain(argv[optind]);
    int i, nr = count_vcpus(domid), rc = 0;
    libxl_guard_vcpu *list = xcalloc(nr + 1, sizeof(*list));

    for (i = 0; !rc && i < nr; i++)
        rc = libxl_guard_vcpu_get(ctx, domid, i, &list[i]);
    if (!rc)
        dna_print_list(vcpu_fields, list, sizeof(*list), nr, &view);
    if (!rc && !view.json) {
        putchar('\n');
        view.table = DNA_SECOND;
        dna_print_list(vcpu_fields, list, sizeof(*list), nr, &view);
    }

    free(list);
    return rc ? EXIT_FAILURE : EXIT_SUCCESS;
}

int main_guard_set(int argc, char **argv)
{
    libxl_guard guard;
    int opt, i, rc;

    DNA_FOREACH_OPT(opt, "", NULL, "guard-set", 1) {
        /* No options */
    }

    libxl_guard_init(&guard);
    guard.on = strcasecmp(argv[argc - 1], "off");
    if (!guard.on)
        argc--;
    else if (argc - optind == 2 && !strcasecmp(argv[argc - 1], "on"))
        argc--;

    if (optind < argc) {
        guard.name = xstrdup(argv[optind]);
        for (i = 0; guard.name[i]; i++)
            guard.name[i] = tolower((unsigned char)guard.name[i]);
        guard.parameters = dna_join(argc - optind - 1, argv + optind + 1);
    }

    rc = libxl_guard_set(ctx, &guard);
    libxl_guard_dispose(&guard);
    return rc ? EXIT_FAILURE : EXIT_SUCCESS;
}

int main_guard_list(int argc, char **argv)
{
    struct dna_view view = dna_parse_view(argc, argv, "guard-list", "", 0);
    libxl_guard *list;
    int nr;

    if (libxl_guard_list(ctx, &list, &nr))
        return EXIT_FAILURE;

    dna_print_list(guard_fields, list, sizeof(*list), nr, &view);
    libxl_guard_list_free(list, nr);
    return EXIT_SUCCESS;
}

int main_guard_show(int argc, char **argv)
{
    struct dna_view view = dna_parse_view(argc, argv, "guard-show", "", 0);
    libxl_guard_core *list;
    int nr;

    if (libxl_guard_list_cores(ctx, &list, &nr))
        return EXIT_FAILURE;

    dna_print_list(core_fields, list, sizeof(*list), nr, &view);
    free(list);
    return EXIT_SUCCESS;
}
