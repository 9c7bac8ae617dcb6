/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Keeping a long command's work across a hypercall continuation.
 *
 * There is room for one.  Any other change discards it, and the command that
 * lost its work then runs to its end, so that two cannot undo each other.
 */

#include <xen/event.h>
#include <xen/vmap.h>
#include <public/sysctl.h>

#include "private.h"

void *dna_work[DNA_WORK_BLOCKS];

static uint64_t ticket;     /* of the work; its caller has it in op->first */
static uint32_t cmd;
static bool may_yield;

void dna_work_drop(void)
{
    unsigned int i;

    for ( i = 0; i < DNA_WORK_BLOCKS; i++ )
    {
        vfree(dna_work[i]);
        dna_work[i] = NULL;
    }
    ticket++;
}

void dna_work_begin(const struct xen_sysctl_dna_op *op)
{
    bool resumes = op->first && op->first == ticket && op->cmd == cmd;

    if ( !resumes )
        dna_work_drop();
    may_yield = resumes || !op->first;
    cmd = op->cmd;
}

void dna_work_end(struct xen_sysctl_dna_op *op, int rc)
{
    if ( rc != -ERESTART )
    {
        dna_work_drop();
        return;
    }

    op->first = ticket;
    dna.nr_preemptions++;
}

bool dna_should_yield(void)
{
    return may_yield && hypercall_preempt_check();
}
