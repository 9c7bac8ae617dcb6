/* SPDX-License-Identifier: LGPL-2.1-only */

#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>

#include "../guest/privcmd.h"
#include "bwlock.h"
#include "guards.h"

static pthread_once_t once = PTHREAD_ONCE_INIT;
static int privcmd, why_not;

static __thread unsigned int depth;
static __thread bool held;

/* sched_op() brings it in, and it lies within one page. */
static __thread struct xen_bwlock answer __attribute__((aligned(8)));

/* A child is in none of its parent's sections. */
static void forget(void)
{
    depth = 0;
    held = false;
}

static void attach(void)
{
    pthread_atfork(NULL, NULL, forget);
    privcmd = open(PRIVCMD, O_RDWR | O_CLOEXEC);
    why_not = errno;
}

static int ask_xen(uint32_t op)
{
    const struct xen_bwlock asked = { op, answer.vcpu };

    return sched_op(privcmd, SCHEDOP_bwlock, &answer, &asked, sizeof(asked));
}

int bw_lock(void)
{
    depth++;
    if ( held )
        return 0;

    pthread_once(&once, attach);
    if ( privcmd < 0 )
        errno = why_not;
    else
        held = !ask_xen(XEN_BWLOCK_lock);

    return held ? 0 : -1;
}

int bw_unlock(void)
{
    if ( !depth )
    {
        errno = EINVAL;
        return -1;
    }
    if ( --depth || !held )
        return 0;

    held = false;

    return ask_xen(XEN_BWLOCK_unlock);
}
