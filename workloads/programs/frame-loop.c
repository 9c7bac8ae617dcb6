/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * frame-loop [KIB [GROUP [SEED]]]: a loop whose jobs differ as a decoder's
 * frames do.  The first frame of each group is a key frame, which rebuilds the
 * whole picture.  Each of the others changes a random 20 to 50% of it.
 */

#include "dnajob.h"
#include "workload.h"

#define PERIOD_NS       40000000
#define FILTER_PASSES   8
#define MIN_PERCENT     20
#define MAX_PERCENT     50

struct block {
    volatile uint64_t level;
} __attribute__((aligned(LINE_BYTES)));

/* Predict each block from its neighbour, and smooth the result. */
static void decode(struct block *blocks, size_t nr, uint64_t level)
{
    size_t pass, i;

    for ( pass = 0; pass < FILTER_PASSES; pass++ )
        for ( i = 0; i < nr; i++ )
            blocks[i].level = level = (level + blocks[i].level + i) / 2;
}

int main(int argc, char **argv)
{
    size_t nr = argument(argc, argv, 1, 1536) * 1024 / LINE_BYTES, frame;
    size_t group = argument(argc, argv, 2, 6);
    struct block *picture = memory(nr * sizeof(*picture));

    srandom(argument(argc, argv, 3, 1));

    for ( frame = 0; !dna_next_job(PERIOD_NS); frame++ )
    {
        size_t percent = MIN_PERCENT + random() % (MAX_PERCENT - MIN_PERCENT + 1);
        size_t changed = frame % group ? nr * percent / 100 : nr;

        decode(picture + random() % (nr - changed + 1), changed, frame);
    }

    return 0;
}
