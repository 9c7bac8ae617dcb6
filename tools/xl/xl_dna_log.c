/* SPDX-License-Identifier: LGPL-2.1-only */
/* The xl commands that print Xen's logs of jobs, samples and decisions. */

#include <inttypes.h>
#include <stdlib.h>

#include <libxl.h>
#include <libxlutil.h>
#include <xen-tools/common-macros.h>

#include "xl.h"
#include "xl_dna.h"

static bool is_late(const libxl_dna_job *job)
{
    return job->finish_ns > job->deadline_ns;
}

static const char *job_start(const void *record, char *buffer)
{
    const libxl_dna_job *job = record;

    return dna_format_time(job->start_ns - job->release_ns, buffer);
}

static const char *job_response(const void *record, char *buffer)
{
    const libxl_dna_job *job = record;

    return dna_format_time(job->finish_ns - job->release_ns, buffer);
}

static const char *job_deadline(const void *record, char *buffer)
{
    const libxl_dna_job *job = record;

    return dna_format_setting(job->deadline_ns - job->release_ns, buffer);
}

static const char *job_late_by(const void *record, char *buffer)
{
    const libxl_dna_job *job = record;

    if (!is_late(job))
        return NULL;
    return dna_format_time(job->finish_ns - job->deadline_ns, buffer);
}

/* @integral is a share, summed over the time for which @job held its core. */
static const char *mean_share(const libxl_dna_job *job, uint64_t integral,
                              char *buffer)
{
    if (!integral)
        return NULL;
    snprintf(buffer, DNA_VALUE_SIZE, "%.1f",
             (double)integral / (job->running_ns + job->throttled_ns));
    return buffer;
}

static const char *job_ways(const void *record, char *buffer)
{
    const libxl_dna_job *job = record;

    return mean_share(job, job->ways_ns, buffer);
}

static const char *job_bandwidth(const void *record, char *buffer)
{
    const libxl_dna_job *job = record;

    return mean_share(job, job->bandwidth_ns, buffer);
}

#define JOB_FIELDS \
    FIELD(cpu, DNA_U32), \
    FIELD(domid, DNA_ID, DNA_MAIN | DNA_SECOND), \
    FIELD(vcpu, DNA_U32, DNA_MAIN | DNA_SECOND), \
    FIELD(job, DNA_U64, DNA_MAIN | DNA_SECOND)
#define COUNT_FIELDS(tables) \
    FIELD(instructions, DNA_U64, tables), \
    FIELD(references, DNA_U64, tables), \
    FIELD(misses, DNA_U64, tables, .label = "cache_misses"), \
    FIELD(traffic, DNA_U64, tables), \
    FIELD(status, DNA_INT)

#define RECORD libxl_dna_job
static const struct dna_field job_fields[] = {
    JOB_FIELDS,
    FIELD(release_ns, DNA_INSTANT),
    FIELD(deadline_ns, DNA_U64, DNA_JSON_ONLY),
    FIELD(start_ns, DNA_U64, DNA_JSON_ONLY),
    FIELD(finish_ns, DNA_U64, DNA_JSON_ONLY),
    DERIVED(start, job_start, DNA_WIDE),
    DERIVED(response, job_response, DNA_MAIN),
    DERIVED(deadline, job_deadline, DNA_MAIN),
    DERIVED(late_by, job_late_by, DNA_MAIN),
    FIELD(execution_ns, DNA_TIME),
    COUNT_FIELDS(DNA_WIDE),
    FIELD(queued_ns, DNA_TIME, DNA_SECOND),
    FIELD(preempted_ns, DNA_TIME, DNA_SECOND),
    FIELD(blocked_ns, DNA_TIME, DNA_SECOND),
    FIELD(throttled_ns, DNA_TIME, DNA_SECOND),
    FIELD(xen_ns, DNA_TIME, DNA_SECOND),
    FIELD(housekeeping_ns, DNA_TIME, DNA_SECOND),
    FIELD(running_ns, DNA_TIME, DNA_SECOND),
    FIELD(ways_ns, DNA_U64, DNA_JSON_ONLY),
    FIELD(bandwidth_ns, DNA_U64, DNA_JSON_ONLY),
    DERIVED(ways, job_ways, DNA_WIDE),
    DERIVED(bandwidth, job_bandwidth, DNA_WIDE),
    FIELD(preemptions, DNA_U64, DNA_WIDE),
    { }
};
#undef RECORD

/* dna phases reads the main table, so nothing in it may be rounded. */
#define RECORD libxl_dna_sample
static const struct dna_field sample_fields[] = {
    JOB_FIELDS,
    FIELD(time_ns, DNA_EXACT_INSTANT),
    FIELD(execution_ns, DNA_EXACT_TIME),
    COUNT_FIELDS(DNA_MAIN),
    FIELD(throttled_ns, DNA_EXACT_TIME, DNA_WIDE),
    FIELD(preemptions, DNA_U64, DNA_WIDE),
    FIELD(mask, DNA_MASK, DNA_WIDE),
    FIELD(last, DNA_BOOL, DNA_WIDE),
    FIELD(run, DNA_U32, DNA_WIDE),
    FIELD(record, DNA_U64, DNA_WIDE),
    { }
};
#undef RECORD

#define RECORD libxl_dna_decision
static const struct dna_field decision_fields[] = {
    FIELD(decision, DNA_U64),
    FIELD(time_ns, DNA_INSTANT),
    JOB_FIELDS,
    FIELD(seen_ns, DNA_INSTANT, DNA_WIDE),
    FIELD(instructions, DNA_U64, DNA_WIDE),
    FIELD(deadline_ns, DNA_INSTANT),
    FIELD(ways, DNA_U32),
    FIELD(bandwidth, DNA_U32),
    FIELD(mask, DNA_MASK),
    { }
};
#undef RECORD

/*
 * Returns when the run started, if @job is of a periodic task that still has
 * the same binding, and otherwise when @job was released.
 */
static uint64_t start_from_job(const libxl_dna_job *job,
                               const libxl_dna_task *task, int nr_tasks)
{
    /* Binding a task again clears its counts. */
    for (; nr_tasks--; task++)
        if (task->domid == job->domid && task->vcpu == job->vcpu &&
            !task->binding.sporadic &&
            task->completed + task->failed > job->job)
            return job->release_ns - job->job * task->binding.period_ns -
                   task->binding.offset_ns;

    return job->release_ns;
}

/* The next three return what one log says of the start, or 0 if it is empty. */
static uint64_t start_from_jobs(void)
{
    libxl_dna_job *jobs;
    libxl_dna_task *tasks;
    uint64_t first = 0, start = UINT64_MAX;
    int i, nr, nr_tasks;

    if (libxl_dna_read_jobs(ctx, &first, &jobs, &nr))
        return 0;
    if (!libxl_dna_list_tasks(ctx, &tasks, &nr_tasks)) {
        for (i = 0; i < nr; i++)
            start = min(start, start_from_job(&jobs[i], tasks, nr_tasks));
        libxl_dna_task_list_free(tasks, nr_tasks);
    }
    free(jobs);
    return start == UINT64_MAX ? 0 : start;
}

static uint64_t start_from_samples(void)
{
    libxl_dna_sample *samples;
    uint64_t first = 0, start;
    int nr;

    if (libxl_dna_read_samples(ctx, &first, &samples, &nr))
        return 0;
    start = nr ? samples->time_ns - samples->execution_ns : 0;
    free(samples);
    return start;
}

static uint64_t start_from_decisions(void)
{
    libxl_dna_decision *decisions;
    uint64_t first = 0, start;
    int nr;

    if (libxl_dna_read_decisions(ctx, &first, &decisions, &nr))
        return 0;
    start = nr ? decisions->time_ns : 0;
    free(decisions);
    return start;
}

/* Xen does not report when the run started, so work it out from the logs. */
static uint64_t run_start(void)
{
    return start_from_jobs() ?: start_from_samples() ?: start_from_decisions();
}

/* Move the late jobs to the front of @jobs, and return how many there are. */
static int keep_late(libxl_dna_job *jobs, int nr)
{
    int i, kept = 0;

    for (i = 0; i < nr; i++)
        if (is_late(&jobs[i]))
            jobs[kept++] = jobs[i];
    return kept;
}

/*
 * The body of a command that prints a log.  It stops at the first batch that is
 * not full, because a running task set could otherwise keep it going for ever.
 * @shown is an expression of list and nr: how many of a batch to print.
 */
#define PRINT_LOG(view, type, reader, columns, shown) do {                  \
    struct dna_printer printer = { };                                       \
    uint64_t first, lost = 0;                                               \
    int rc, nr, largest = 1;                                                \
    type *list;                                                             \
                                                                            \
    do {                                                                    \
        first = view.first;                                                 \
        rc = reader(ctx, &first, &list, &nr);                               \
        if (rc)                                                             \
            break;                                                          \
        if (!printer.fields) {                                              \
            view.origin = view.json ? 0 : run_start();                      \
            dna_print_begin(&printer, columns, &view);                      \
        }                                                                   \
        dna_print_rows(&printer, list, sizeof(*list), shown);               \
        free(list);                                                         \
        lost += first - view.first;                                         \
        view.first = first + nr;                                            \
        largest = nr > largest ? nr : largest;                              \
    } while (nr == largest);                                                \
                                                                            \
    if (printer.fields)                                                     \
        dna_print_end(&printer);                                            \
    if (lost)                                                               \
        fprintf(stderr, "%"PRIu64" records were overwritten before they "   \
                "were read\n", lost);                                       \
    return rc || lost ? EXIT_FAILURE : EXIT_SUCCESS;                        \
} while (0)

int main_dna_jobs(int argc, char **argv)
{
    struct dna_view view = dna_parse_view(argc, argv, "dna-jobs", "vplf", 0);

    PRINT_LOG(view, libxl_dna_job, libxl_dna_read_jobs, job_fields,
              view.late ? keep_late(list, nr) : nr);
}

int main_dna_samples(int argc, char **argv)
{
    struct dna_view view = dna_parse_view(argc, argv, "dna-samples", "vfe", 0);

    if (view.every && (view.json || view.first || view.table != DNA_MAIN)) {
        fprintf(stderr,
                "--every prints nothing, so it takes no other option\n");
        return EXIT_USAGE;
    }
    if (view.every)
        return libxl_dna_set_sampling(ctx, dna_parse_us("--every", view.every))
               ? EXIT_FAILURE : EXIT_SUCCESS;

    PRINT_LOG(view, libxl_dna_sample, libxl_dna_read_samples, sample_fields,
              nr);
}

int main_dna_decisions(int argc, char **argv)
{
    struct dna_view view = dna_parse_view(argc, argv, "dna-decisions", "vf", 0);

    PRINT_LOG(view, libxl_dna_decision, libxl_dna_read_decisions,
              decision_fields, nr);
}
