/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * stream-filter FILE [THRESHOLD]: the stream task that motivates DNA.  It passes
 * on the 64-byte records whose reading stands out from a moving average.  It
 * sees each record once, so bandwidth helps it and cache does not.
 */

#include "workload.h"

struct record {
    uint16_t readings[8];
    uint8_t payload[LINE_BYTES - 16];
};

int main(int argc, char **argv)
{
    static struct record batch[256];
    long threshold = argument(argc, argv, 2, 20000), average = 0;
    FILE *input = argc > 1 ? fopen(argv[1], "rb") : NULL;
    size_t nr, i, j;

    if ( argc < 2 )
        errx(2, "usage: stream-filter FILE [THRESHOLD]");
    if ( !input )
        err(1, "%s", argv[1]);

    while ( (nr = fread(batch, sizeof(*batch), 256, input)) )
        for ( i = 0; i < nr; i++ )
        {
            long reading = 0;

            for ( j = 0; j < 8; j++ )
                reading += batch[i].readings[j];
            reading /= 8;

            if ( labs(reading - average) > threshold )
                fwrite(&batch[i], sizeof(*batch), 1, stdout);
            average += (reading - average) / 16;
        }

    return ferror(input) || fflush(stdout);
}
