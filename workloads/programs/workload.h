/* SPDX-License-Identifier: GPL-2.0-only */
/* What our benchmark programs have in common. */

#ifndef WORKLOAD_H
#define WORKLOAD_H

#include <err.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#define LINE_BYTES 64

static inline size_t argument(int argc, char **argv, int n, size_t fallback)
{
    char *end;
    long value = n < argc ? strtol(argv[n], &end, 10) : (long)fallback;

    if ( value < 1 || value > INT32_MAX || (n < argc && *end) )
        errx(2, "'%s' is not a number from 1 to 2^31 - 1", argv[n]);

    return value;
}

/* Mapped in one go: a PV guest's page faults would drown the program itself. */
static inline void *memory(size_t bytes)
{
    void *at = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

    if ( at == MAP_FAILED )
        err(1, "cannot allocate %zu bytes", bytes);

    return at;
}

#endif
