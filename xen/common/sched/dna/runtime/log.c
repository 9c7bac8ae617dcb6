/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The job, sample and decision logs.  Each is a ring whose records are numbered
 * from the last release.  Reading removes nothing, and a reader who has been
 * overtaken can tell from the numbers how much was lost.
 */

#include <xen/guest_access.h>
#include <xen/vmap.h>

#include "runtime.h"

/* Keeps one hypercall short.  The caller asks again for the rest. */
#define MAX_READ 1024U

union record {
    struct xen_dna_job_record job;
    struct xen_dna_sample sample;
    struct xen_dna_decision decision;
};

static struct log {
    spinlock_t lock;
    unsigned int size, capacity;
    void *records;
    uint64_t next;
} logs[] = {
    [DNA_LOG_JOBS] =
        { SPIN_LOCK_UNLOCKED, sizeof(struct xen_dna_job_record), 1 << 16 },
    [DNA_LOG_SAMPLES] =
        { SPIN_LOCK_UNLOCKED, sizeof(struct xen_dna_sample), 1 << 16 },
    [DNA_LOG_DECISIONS] =
        { SPIN_LOCK_UNLOCKED, sizeof(struct xen_dna_decision), 1 << 17 },
};

static void *slot(const struct log *log, uint64_t number)
{
    return log->records + (number & (log->capacity - 1)) * log->size;
}

/* The memory stays, so that a log can be read after DNA is turned off. */
int dna_log_reserve(enum dna_log_id id)
{
    struct log *log = &logs[id];

    if ( !log->records )
        log->records = vmalloc(log->capacity * log->size);

    return log->records ? 0 : llc_refuse(-ENOMEM, "no memory for the logs");
}

void dna_log_clear(void)
{
    struct log *log;

    for ( log = logs; log < logs + ARRAY_SIZE(logs); log++ )
    {
        spin_lock_irq(&log->lock);
        log->next = 0;
        spin_unlock_irq(&log->lock);
    }
}

void dna_log_append(enum dna_log_id id, const void *record)
{
    struct log *log = &logs[id];
    unsigned long flags;

    spin_lock_irqsave(&log->lock, flags);
    memcpy(slot(log, log->next++), record, log->size);
    spin_unlock_irqrestore(&log->lock, flags);
}

int dna_log_read(enum dna_log_id id, struct xen_sysctl_dna_op *op)
{
    struct log *log = &logs[id];
    unsigned int nr, room = min(op->size / log->size, MAX_READ);

    for ( nr = 0; nr < room; nr++ )
    {
        union record record;
        uint64_t oldest;
        bool found;

        spin_lock_irq(&log->lock);
        oldest = log->next - min_t(uint64_t, log->next, log->capacity);
        if ( !nr && op->u.cursor < oldest )
            op->u.cursor = oldest;
        found = op->u.cursor + nr >= oldest && op->u.cursor + nr < log->next;
        if ( found )
            memcpy(&record, slot(log, op->u.cursor + nr), log->size);
        spin_unlock_irq(&log->lock);

        if ( !found )
            break;
        if ( copy_to_guest_offset(op->data, nr * log->size, (uint8_t *)&record,
                                  log->size) )
            return -EFAULT;
    }

    op->size = nr * log->size;

    return 0;
}

uint64_t dna_log_next(enum dna_log_id id)
{
    return ACCESS_ONCE(logs[id].next);
}

void dna_log_sample(const struct dna_task *task, bool last, int32_t status,
                    s_time_t now)
{
    const struct dna_core *core = task->core;
    struct xen_dna_sample sample = {
        .domid = task->binding.domid,
        .vcpu = task->binding.vcpu,
        .cpu = core->cpu,
        .last = last,
        .job = task->jobs.completed,
        .time = now,
        .execution = task->head.execution,
        .throttled = task->head.throttled,
        .instructions = task->head.counts.instructions,
        .references = task->head.counts.references,
        .misses = task->head.counts.misses,
        .traffic = task->head.counts.traffic,
        .preemptions = task->head.response.preemptions,
        .status = status,
        .mask = ACCESS_ONCE(core->cache->written[core->index + 1]),
        .run = dna.run,
    };

    dna_log_append(DNA_LOG_SAMPLES, &sample);
}
