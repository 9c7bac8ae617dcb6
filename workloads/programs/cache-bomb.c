/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * cache-bomb [KIB [PASSES]]: touch every line of an array by index, in order
 * (Xu et al., vCAT, RTAS 2017).  The default size is twice the emulator's cache,
 * as the paper's 40 MB is of its Xeon's, so that every access misses.
 */

#include "workload.h"

int main(int argc, char **argv)
{
    size_t bytes = argument(argc, argv, 1, 10240) * 1024, i;
    size_t passes = argument(argc, argv, 2, 240);
    volatile uint8_t *array = memory(bytes);

    while ( passes-- )
        for ( i = 0; i < bytes; i += LINE_BYTES )
            array[i] = passes;

    return 0;
}
