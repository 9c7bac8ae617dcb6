/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * cache-bench [KIB [PASSES]]: follow a linked list through every line of an
 * array, in order (Xu et al., vCAT, RTAS 2017).  The default size is 40% of the
 * emulator's cache, as the paper's 8 MB is of its Xeon's.
 */

#include "workload.h"

struct line {
    struct line *volatile next;
} __attribute__((aligned(LINE_BYTES)));

int main(int argc, char **argv)
{
    size_t nr = argument(argc, argv, 1, 2048) * 1024 / LINE_BYTES, i;
    size_t passes = argument(argc, argv, 2, 50);
    struct line *lines = memory(nr * sizeof(*lines)), *at;

    for ( i = 1; i < nr; i++ )
        lines[i - 1].next = &lines[i];

    while ( passes-- )
        for ( at = lines; at; at = at->next )
            ;

    return 0;
}
