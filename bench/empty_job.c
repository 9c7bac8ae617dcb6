/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * empty-job loop|once start|whole: jobs that do nothing, for loops.py.
 * With "start", the first thing that a job does is to end itself in Xen, so
 * that Xen's log shows when the program's own code began to run.
 */

#include <err.h>
#include <fcntl.h>
#include <stdbool.h>
#include <unistd.h>

#include "../workloads/guest/privcmd.h"
#include "dna.h"

#ifdef WITH_LIBRARY
#include "dnajob.h"
#define next_job() dna_next_job(0)
#else
#define next_job() usleep(1000000)
#endif

int main(int argc, char **argv)
{
    const struct xen_dna_job end = { .op = XEN_DNA_JOB_end };
    bool is_loop = !strcmp(argv[1], "loop"), ends = !strcmp(argv[2], "start");
    int privcmd = ends ? open(PRIVCMD, O_RDWR) : -1;
    void *page = ends ? locked_page() : NULL;

    do {
        if ( is_loop && next_job() )
            err(1, "cannot wait");
        if ( ends && sched_op(privcmd, SCHEDOP_dna_job, page, &end, sizeof(end)) )
            err(1, "cannot end the job");
    } while ( is_loop );

    return 0;
}
