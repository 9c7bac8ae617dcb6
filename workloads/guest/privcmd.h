/* SPDX-License-Identifier: LGPL-2.1-only */
/* HYPERVISOR_sched_op from a Linux process. */

#include <errno.h>
#include <stdint.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#define PRIVCMD             "/dev/xen/privcmd"
#define HYPERVISOR_SCHED_OP 29
#define FAULT_RETRIES       3

struct hypercall {
    uint64_t op, arg[5];
};
#define PRIVCMD_HYPERCALL _IOC(_IOC_NONE, 'P', 0, sizeof(struct hypercall))

/* Xen cannot page one in.  /dev/xen/hypercall came only with Linux 4.18. */
static inline void *locked_page(void)
{
    void *page = mmap(NULL, 1, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_LOCKED, -1, 0);

    return page == MAP_FAILED ? NULL : page;
}

/* With @arg copied to @page, where the answer is left. */
static inline int sched_op(int privcmd, uint64_t op, void *page,
                           const void *arg, size_t size)
{
    struct hypercall call = { HYPERVISOR_SCHED_OP, { op, (uintptr_t)page } };
    int rc, retries = FAULT_RETRIES;

    /* Linux may be moving even a locked page.  Writing to it brings it back. */
    do {
        memcpy(page, arg, size);
        rc = ioctl(privcmd, PRIVCMD_HYPERCALL, &call);
    } while ( rc && errno == EFAULT && retries-- );

    return rc;
}
