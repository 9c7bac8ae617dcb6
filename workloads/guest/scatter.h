/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A new guest hands out neighbouring pages, which spread evenly over the
 * cache's sets.  Once several programs have run it hands out scattered ones,
 * which crowd some sets, and the same program then needs more ways.  A profile
 * should describe the second case.
 */

#define PAGE_BYTES          4096
#define MOST_SCATTERED_MIB  4096

/*
 * Take twice @mib and free a random half.  What we keep stops the kernel from
 * joining those pages up again, and it uses its smallest pieces first.
 */
static void scatter(size_t mib)
{
    size_t i, nr = 2 * (mib << 20) / PAGE_BYTES, *order;
    char *pages = mmap(NULL, nr * PAGE_BYTES, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

    if ( pages == MAP_FAILED || !(order = calloc(nr, sizeof(*order))) ||
         madvise(pages, nr * PAGE_BYTES, MADV_DONTFORK) )
        err(1, "cannot scatter %zu MiB", mib);

    for ( i = 0; i < nr; i++ )
    {
        size_t other = random() % (i + 1);

        order[i] = order[other];
        order[other] = i;
    }

    for ( i = 0; i < nr / 2; i++ )
        if ( madvise(pages + order[i] * PAGE_BYTES, PAGE_BYTES, MADV_DONTNEED) )
            err(1, "cannot free a page");

    free(order);
}
