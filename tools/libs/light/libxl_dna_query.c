/* SPDX-License-Identifier: LGPL-2.1-only */
/* The DNA calls that read Xen's state and logs. */

#include "libxl_osdeps.h" /* must come before any other headers */
#include "libxl_internal.h"

#define LOG_BATCH 1024

int libxl__dna_query(libxl__gc *gc, uint32_t cmd, uint64_t *cursor, void *data,
                     size_t size, int capacity, int *nr)
{
    char reason[XEN_DNA_REASON_SIZE];
    uint32_t bytes = size * capacity;

    *nr = 0;
    if (xc_dna_query(CTX->xch, cmd, cursor, data, &bytes, reason))
        return libxl__dna_failed(gc, cmd, reason);

    *nr = bytes / size;
    return 0;
}

static char *dup_or_null(libxl__gc *gc, const char *s)
{
    return s[0] ? libxl__strdup(NOGC, s) : NULL;
}

static libxl_domid domid_of(uint16_t domid)
{
    return domid == XEN_DNA_NO_DOMAIN ? INVALID_DOMID : domid;
}

static void convert_policy(libxl__gc *gc, const struct xen_dna_policy *in,
                           libxl_dna_policy *out)
{
    int i;

    *out = (libxl_dna_policy){
        .name = dup_or_null(gc, in->name),
        .parameters = dup_or_null(gc, in->parameters),
        .poolid = in->pool,
        .min_ways = in->min_ways,
        .min_bandwidth = in->min_bandwidth,
        .bandwidth = in->bandwidth,
        .unit_mbps = in->unit_mbps,
        .tick_us = in->tick_us,
        .housekeeping_us = in->housekeeping_us,
        .housekeeping_period_us = in->housekeeping_period_us,
        .reserved_ways = in->reserved_ways,
        .reserved_bandwidth = in->reserved_bandwidth,
        .prefetch = !(in->flags & XEN_DNA_POLICY_no_prefetch),
        .count_xen = in->flags & XEN_DNA_POLICY_count_xen,
        .num_shares = in->nr_shares,
        .shares = libxl__calloc(NOGC, XEN_DNA_MAX_CORES, sizeof(*out->shares)),
    };
    for (i = 0; i < in->nr_shares; i++)
        out->shares[i] = (libxl_dna_share){
            in->shares[i].cpu, in->shares[i].ways, in->shares[i].bandwidth,
        };
}

static const char *prefetchers(uint32_t flags)
{
    if (!(flags & XEN_DNA_INFO_knows_prefetch))
        return "";
    if (flags & XEN_DNA_INFO_stuck_prefetch)
        return "stuck";
    return flags & XEN_DNA_INFO_prefetch ? "on" : "off";
}

static const char *counted(libxl__gc *gc, uint32_t flags)
{
    if (!flags)
        return "";
    return GCSPRINTF("guest%s%s%s", flags & XEN_DNA_COUNTED_xen ? "+xen" : "",
                     flags & XEN_DNA_COUNTED_write_backs ? "+write-backs" : "",
                     flags & XEN_DNA_COUNTED_streaming ? "+streaming" : "");
}

static const char *uncounted(uint32_t flags)
{
    if (!(flags & XEN_DNA_COUNTED_guest) || (flags & XEN_DNA_COUNTED_streaming))
        return "";
    if (flags & XEN_DNA_COUNTED_write_backs)
        return "streaming stores";
    return "write-backs, streaming stores and some prefetches";
}

int libxl_dna_get_info(libxl_ctx *ctx, libxl_dna_info *info)
{
    GC_INIT(ctx);
    struct xen_dna_info in;
    int nr, rc = libxl__dna_query(gc, XEN_DNA_OP_info, NULL, &in, sizeof(in), 1,
                                  &nr);

    if (!rc) {
        *info = (libxl_dna_info){
            .unavailable = dup_or_null(gc, in.unavailable),
            .policies = dup_or_null(gc, in.policies),
            .cpu_model = dup_or_null(gc, in.cpu),
            .ways = in.ways,
            .way_kib = in.way_kib,
            .classes = in.classes,
            .shared_ways = in.shared_ways,
            .least_ways = in.least_ways,
            .model = in.model,
            .inclusive = in.flags & XEN_DNA_INFO_inclusive,
            .speedstep = in.flags & XEN_DNA_INFO_speedstep,
            .turbo = in.flags & XEN_DNA_INFO_turbo,
            .holds_uncore = in.flags & XEN_DNA_INFO_holds_uncore,
            .prefetchers = dup_or_null(gc, prefetchers(in.flags)),
            .counted = dup_or_null(gc, counted(gc, in.counted)),
            .uncounted = dup_or_null(gc, uncounted(in.counted)),
            .monitors = in.flags & XEN_DNA_INFO_monitors,
            .charges_late = in.flags & XEN_DNA_INFO_charges_late,
            .faults = in.faults,
            .tasks = in.tasks,
            .unfinished = in.unfinished,
            .dropped = in.dropped,
            .failing = in.failing,
            .run = in.run,
            .sample_us = in.sample_us,
            .samples = in.samples,
            .now_ns = in.now,
        };
        convert_policy(gc, &in.policy, &info->policy);
    }

    GC_FREE;
    return rc;
}

int libxl_dna_get_stats(libxl_ctx *ctx, libxl_dna_stats *stats)
{
    GC_INIT(ctx);
    struct xen_dna_stats in;
    int nr, rc = libxl__dna_query(gc, XEN_DNA_OP_stats, NULL, &in, sizeof(in),
                                  1, &nr);

    if (!rc)
        *stats = (libxl_dna_stats){
            .decisions = in.decisions,
            .cost_mean_ns = in.cost_mean,
            .cost_p99_ns = in.cost_p99,
            .cost_max_ns = in.cost_max,
            .mask_writes = in.mask_writes,
            .throttles = in.throttles,
            .interrupts = in.interrupts,
            .ticks = in.ticks,
            .illegal = in.illegal,
        };

    GC_FREE;
    return rc;
}

static libxl_dna_table convert_table(libxl__gc *gc,
                                     const struct xen_dna_table *in)
{
    return (libxl_dna_table){
        .name = dup_or_null(gc, in->name),
        .cpu_model = dup_or_null(gc, in->cpu),
        .ways = in->ways,
        .bandwidth = in->bandwidth,
        .phases = in->phases,
        .bytes = in->bytes,
        .tasks = in->tasks,
        .state = in->state,
        .drifts = in->drifts,
        .replaced = in->replaced,
        .worst_ns = in->worst,
        .counted = dup_or_null(gc, counted(gc, in->counted)),
    };
}

static libxl_dna_task convert_task(libxl__gc *gc, const struct xen_dna_task *in)
{
    return (libxl_dna_task){
        .domid = in->binding.domid,
        .vcpu = in->binding.vcpu,
        .binding = {
            .table = dup_or_null(gc, in->binding.table),
            .program = dup_or_null(gc, in->binding.program),
            .cpu = in->cpu,
            .period_ns = in->binding.period,
            .deadline_ns = in->binding.deadline,
            .budget_ns = in->binding.budget,
            .offset_ns = in->binding.offset,
            .until_ns = in->binding.until,
            .sporadic = in->binding.flags & XEN_DNA_BIND_sporadic,
        },
        .state = in->state,
        .finished = in->finished,
        .released = in->released,
        .completed = in->completed,
        .failed = in->failed,
        .missed = in->missed,
        .overruns = in->overruns,
        .instructions = in->instructions,
    };
}

static libxl_dna_core convert_core(libxl__gc *gc, const struct xen_dna_core *in)
{
    return (libxl_dna_core){
        .cpu = in->cpu,
        .domid = domid_of(in->domid),
        .vcpu = in->vcpu,
        .throttled = in->throttled,
        .ways = in->ways,
        .bandwidth = in->bandwidth,
        .mask = in->mask,
        .budget = in->budget,
        .instructions = in->instructions,
        .misses = in->misses,
        .traffic = in->traffic,
        .monitored = in->monitored,
        .interrupts = in->interrupts,
        .throttles = in->throttles,
        .throttled_ns = in->throttled_time,
        .xen_ns = in->xen_time,
    };
}

static libxl_dna_job convert_job(libxl__gc *gc,
                                 const struct xen_dna_job_record *in)
{
    return (libxl_dna_job){
        .domid = in->domid,
        .vcpu = in->vcpu,
        .cpu = in->cpu,
        .job = in->job,
        .release_ns = in->release,
        .deadline_ns = in->deadline,
        .start_ns = in->start,
        .finish_ns = in->finish,
        .execution_ns = in->execution,
        .instructions = in->instructions,
        .references = in->references,
        .misses = in->misses,
        .traffic = in->traffic,
        .status = in->status,
        .queued_ns = in->response.queued,
        .preempted_ns = in->response.preempted,
        .blocked_ns = in->response.blocked,
        .throttled_ns = in->response.throttled,
        .xen_ns = in->response.xen,
        .housekeeping_ns = in->response.housekeeping,
        .running_ns = in->response.running,
        .ways_ns = in->response.ways,
        .bandwidth_ns = in->response.bandwidth,
        .preemptions = in->response.preemptions,
    };
}

static libxl_dna_sample convert_sample(libxl__gc *gc,
                                       const struct xen_dna_sample *in)
{
    return (libxl_dna_sample){
        .domid = in->domid,
        .vcpu = in->vcpu,
        .cpu = in->cpu,
        .job = in->job,
        .time_ns = in->time,
        .execution_ns = in->execution,
        .instructions = in->instructions,
        .references = in->references,
        .misses = in->misses,
        .traffic = in->traffic,
        .status = in->status,
        .throttled_ns = in->throttled,
        .preemptions = in->preemptions,
        .mask = in->mask,
        .last = in->last,
        .run = in->run,
    };
}

static libxl_dna_decision convert_decision(libxl__gc *gc,
                                           const struct xen_dna_decision *in)
{
    return (libxl_dna_decision){
        .decision = in->decision,
        .seen_ns = in->seen,
        .time_ns = in->time,
        .cpu = in->cpu,
        .domid = domid_of(in->domid),
        .vcpu = in->vcpu,
        .job = in->job,
        .instructions = in->instructions,
        .deadline_ns = in->deadline,
        .ways = in->ways,
        .bandwidth = in->bandwidth,
        .mask = in->mask,
    };
}

/* The body of a call that returns a list in *list_r and *nr_r. */
#define RETURN_LIST(kind, xen_type, cmd, room, first) do {                  \
    GC_INIT(ctx);                                                           \
    xen_type *in = libxl__calloc(gc, room, sizeof(*in));                    \
    int i, rc = libxl__dna_query(gc, cmd, first, in, sizeof(*in), room,     \
                                 nr_r);                                     \
                                                                            \
    *list_r = *nr_r ? libxl__calloc(NOGC, *nr_r, sizeof(**list_r)) : NULL;  \
    for (i = 0; i < *nr_r; i++)                                             \
        (*list_r)[i] = convert_##kind(gc, &in[i]);                          \
                                                                            \
    GC_FREE;                                                                \
    return rc;                                                              \
} while (0)

int libxl_dna_list_tables(libxl_ctx *ctx, libxl_dna_table **list_r, int *nr_r)
{
    RETURN_LIST(table, struct xen_dna_table, XEN_DNA_OP_tables,
                XEN_DNA_MAX_TABLES, NULL);
}

int libxl_dna_list_tasks(libxl_ctx *ctx, libxl_dna_task **list_r, int *nr_r)
{
    RETURN_LIST(task, struct xen_dna_task, XEN_DNA_OP_tasks,
                XEN_DNA_MAX_TASKS, NULL);
}

int libxl_dna_list_cores(libxl_ctx *ctx, libxl_dna_core **list_r, int *nr_r)
{
    RETURN_LIST(core, struct xen_dna_core, XEN_DNA_OP_cores,
                XEN_DNA_MAX_CORES, NULL);
}

int libxl_dna_read_jobs(libxl_ctx *ctx, uint64_t *first,
                        libxl_dna_job **list_r, int *nr_r)
{
    RETURN_LIST(job, struct xen_dna_job_record, XEN_DNA_OP_read_jobs,
                LOG_BATCH, first);
}

static int read_samples(libxl_ctx *ctx, uint64_t *first,
                        libxl_dna_sample **list_r, int *nr_r)
{
    RETURN_LIST(sample, struct xen_dna_sample, XEN_DNA_OP_read_samples,
                LOG_BATCH, first);
}

int libxl_dna_read_samples(libxl_ctx *ctx, uint64_t *first,
                           libxl_dna_sample **list_r, int *nr_r)
{
    int i, rc = read_samples(ctx, first, list_r, nr_r);

    for (i = 0; i < *nr_r; i++)
        (*list_r)[i].record = *first + i;
    return rc;
}

int libxl_dna_read_decisions(libxl_ctx *ctx, uint64_t *first,
                             libxl_dna_decision **list_r, int *nr_r)
{
    RETURN_LIST(decision, struct xen_dna_decision, XEN_DNA_OP_read_decisions,
                LOG_BATCH, first);
}

void libxl_dna_table_list_free(libxl_dna_table *list, int nr)
{
    int i;

    for (i = 0; i < nr; i++)
        libxl_dna_table_dispose(&list[i]);
    free(list);
}

void libxl_dna_task_list_free(libxl_dna_task *list, int nr)
{
    int i;

    for (i = 0; i < nr; i++)
        libxl_dna_task_dispose(&list[i]);
    free(list);
}
