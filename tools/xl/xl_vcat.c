/* SPDX-License-Identifier: LGPL-2.1-only */
/* The xl vcat-* commands, and the vcat key of a domain's config. */

#include <stdlib.h>

#include <libxl.h>
#include <libxl_utils.h>
#include <libxlutil.h>

#include "xl.h"
#include "xl_dna.h"
#include "xl_utils.h"

static const struct option options[] = {
    {"mode", 1, 0, 'm'},
    {"criticality", 1, 0, 'c'},
    {"preempt", 1, 0, 'p'},
    {"max", 1, 0, 'M'},
    {"first", 1, 0, 'f'},
    {"flush-gap", 1, 0, 'F'},
    COMMON_LONG_OPTS
};

static void parse_option(libxl_vcat_settings *settings, int opt,
                         const char *arg)
{
    switch (opt) {
    case 'm':
        if (libxl_vcat_mode_from_string(arg, &settings->mode)) {
            fprintf(stderr, "the mode is exclusive, oversubscribed or shared, "
                    "not '%s'\n", arg);
            exit(EXIT_USAGE);
        }
        break;
    case 'c':
        settings->criticality = dna_parse_u32("criticality", arg);
        break;
    case 'p':
        settings->preempt = dna_parse_number("preempt", arg, 1);
        break;
    case 'M':
        settings->max_partitions = dna_parse_u32("max", arg);
        break;
    case 'f':
        settings->first = dna_parse_u32("first", arg);
        break;
    case 'F':
        settings->flush_gap_ns = dna_parse_time("flush-gap", arg);
        break;
    }
}

void vcat_parse_config(XLU_Config *config, libxl_domain_build_info *b_info)
{
    const char *spec, *key, *value;
    char *copy, *rest;
    int opt, rc = xlu_cfg_get_string(config, "vcat", &spec, 1);

    if (rc == ESRCH)
        return;
    if (rc)
        dna_bad_spec("vcat", "[...]", "it is one string, not a list");

    /* A bare number, as in vcat=8, is the number of partitions. */
    if (spec[0] && !spec[strspn(spec, "0123456789")]) {
        b_info->vcat.partitions = dna_parse_u32("vcat", spec);
        return;
    }

    rest = copy = xstrdup(spec);
    while (dna_next_pair("vcat", spec, &rest, &key, &value))
        if ((opt = dna_option_named(options, key)))
            parse_option(&b_info->vcat, opt, value);
        else if (!strcasecmp(key, "partitions"))
            b_info->vcat.partitions = dna_parse_u32("partitions", value);
        else
            dna_bad_spec("vcat", spec, "the keys are partitions, mode, "
                         "criticality, preempt, max, first and flush-gap");

    if (!b_info->vcat.partitions && !b_info->vcat.max_partitions)
        dna_bad_spec("vcat", spec, "it needs partitions, or a max");
    free(copy);
}

int main_vcat_set(int argc, char **argv)
{
    libxl_vcat_settings settings;
    libxl_vcat_domain *domains;
    const char *args['z' + 1] = { };
    uint32_t domid, partitions;
    int opt, nr;

    DNA_FOREACH_OPT(opt, "m:c:p:M:f:F:", options, "vcat-set", 2) {
    default:
        args[opt] = optarg;
    }
    dna_max_operands(2, argc, argv);
    domid = find_domain(argv[optind]);
    partitions = dna_parse_u32("the partitions", argv[optind + 1]);

    if (libxl_vcat_list(ctx, &domains, &nr))
        return EXIT_FAILURE;

    libxl_vcat_settings_init(&settings);
    while (nr--)
        if (domains[nr].domid == domid) {
            settings = domains[nr].settings;
            /* Unless a maximum was set explicitly, it equals the partitions. */
            if (!domains[nr].max_is_set || !partitions)
                settings.max_partitions = 0;
            else if (partitions > settings.max_partitions)
                settings.max_partitions = partitions;
            settings.first = -1;
        }
    free(domains);

    for (opt = 0; opt <= 'z'; opt++)
        if (args[opt])
            parse_option(&settings, opt, args[opt]);
    if (settings.mode != LIBXL_VCAT_MODE_OVERSUBSCRIBED && !args['p'])
        settings.preempt = false;
    settings.partitions = partitions;

    return libxl_vcat_set(ctx, domid, &settings) ? EXIT_FAILURE : EXIT_SUCCESS;
}

int main_vcat_defrag(int argc, char **argv)
{
    int opt;

    DNA_FOREACH_OPT(opt, "", NULL, "vcat-defrag", 0) {
        /* No options */
    }
    dna_max_operands(0, argc, argv);

    return libxl_vcat_defragment(ctx) ? EXIT_FAILURE : EXIT_SUCCESS;
}
