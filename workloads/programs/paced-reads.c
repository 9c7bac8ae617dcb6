/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * paced-reads [KIB [PASSES [GAP]]]: follow a linked list through every line of
 * an array, with GAP - 1 multiplications between one read and the next.  Several
 * of these put a smooth load on the bus, which the gap sets.
 */

#include "workload.h"

/* This many lines lie between reads: a prime, and too far for a prefetcher. */
#define STRIDE 4099

struct line {
    struct line *volatile next;
} __attribute__((aligned(LINE_BYTES)));

int main(int argc, char **argv)
{
    size_t nr = argument(argc, argv, 1, 2048) * 1024 / LINE_BYTES, i;
    size_t reads = argument(argc, argv, 2, 4) * nr;
    size_t gap = argument(argc, argv, 3, 1);
    struct line *lines, *at;

    /* Otherwise the list would close before it had visited every line. */
    nr += nr % STRIDE == 0;
    at = lines = memory(nr * sizeof(*lines));
    for ( i = 0; i < nr; i++ )
        lines[i].next = &lines[(i + STRIDE) % nr];

    while ( reads-- )
    {
        at = at->next;
        /* These use the pointer, so no CPU can overlap them with a miss. */
        for ( i = 1; i < gap; i++ )
            asm volatile ( "imul $1, %0, %0" : "+r" (at) );
    }

    return 0;
}
