/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Partitions of the last-level cache (LLC): its ways, its classes of service,
 * and who owns them.  vCAT and DNA both stand on this layer, and neither calls
 * the other.
 *
 * A class of service is a mask of the ways that a CPU in that class may fill.
 * Every socket's cache is divided alike:
 *
 *  - The ways below llc.first_way are kept for guests with virtual CAT.  The
 *    rest are the host's, and an allocator (DNA) may share them among cores.
 *  - Class 0 is for everything that has no partition.  The allocator has the
 *    classes after it, and guests have the highest.  Each mask register
 *    therefore has one writer at a time.
 *
 * llc.lock serialises the operator's changes to vCAT and DNA.  It nests inside
 * cpupool_lock and outside all of their own locks.  It is taken with interrupts
 * on, and may be held while memory is allocated.
 */

#ifndef __XEN_LLC_H__
#define __XEN_LLC_H__

#include <xen/sched.h>
#include <xen/spinlock.h>
#include <public/sysctl.h>

#include <asm/llc.h>

#define LLC_MAX_CACHES      8
#define LLC_MAX_CLASSES     32U
#define LLC_DEFAULT_CLASS   0

/* What the allocator is using at present. */
struct llc_claim {
    bool active;                    /* it writes the masks of its caches */
    bool partitioned;               /* and gives cores ways of their own */
    unsigned int reserved_ways;     /* top ways that it gives to no core */
    uint8_t cores[LLC_MAX_CACHES];  /* in each cache; each has a class */
};

/* The owner of the host's ways.  The caller holds llc.lock unless stated. */
struct llc_allocator {
    /* Also called from an IPI, and on a CPU that is coming online. */
    void (*get_claim)(struct llc_claim *claim);

    /* Refuse if @d may not have partitions of its own. */
    int (*check_guest)(const struct domain *d);

    /*
     * Make do with the ways from @first_way up, set llc.first_way, and call
     * llc_update_default_class().  It may refuse, or return -ERESTART.
     */
    int (*set_first_way)(unsigned int first_way);

    /* For the debug key.  The second adds to one CPU's line, from an IPI. */
    void (*dump)(void);
    void (*dump_cpu)(void);
};

struct llc {
    /*
     * Guests need the lowest @guest_ways.  @first_way can be higher for a time,
     * because the allocator gets a dead guest's ways only at the next command.
     */
    unsigned int first_way, guest_ways;
    unsigned int guest_classes;
    struct llc_platform platform;

    spinlock_t lock;
    const struct llc_allocator *allocator;  /* NULL if there is none */
    void (*dump_guests)(void);              /* NULL without vCAT */

    /* What the mask registers hold, or zero if that is unknown. */
    uint32_t masks[LLC_MAX_CACHES][LLC_MAX_CLASSES] __cacheline_aligned;
};

extern struct llc llc;

/* The mask of all the ways that are not kept for guests. */
static inline uint32_t llc_host_ways(void)
{
    return (1ULL << llc.platform.ways) - (1ULL << llc.first_way);
}

static inline unsigned int llc_nr_classes(void)
{
    return min(llc.platform.classes, LLC_MAX_CLASSES);
}

/* partition.c */

/* Probe on the first call.  Returns why there can be no partitions, or NULL. */
const char *llc_init(void);

struct llc_claim llc_get_claim(void);

/* Move the boundary between the guests' ways and the host's. */
int llc_set_first_way(unsigned int first_way);

/*
 * Give the default class the host's ways, unless the allocator writes that
 * mask.  The first does so in every cache, and the second in this CPU's.
 */
void llc_update_default_class(void);
void cf_check llc_update_this_default_class(void *unused);

/* Put this CPU in @class.  Interrupts must be off. */
void llc_set_class(unsigned int class);

/* Use a guest's @class in place of that one, until this is called with 0. */
void llc_override_class(unsigned int class);

/* command.c: what the operator's commands have in common. */

/* Check @op, call @run, and copy out the reason if it was refused. */
int llc_run_command(struct xen_sysctl_dna_op *op,
                    int (*run)(struct xen_sysctl_dna_op *op));

/* Record why the present command fails, and return @rc. */
int llc_refuse(int rc, const char *fmt, ...)
    __attribute__((format(printf, 2, 3)));

#define llc_is_terminated(s) (strnlen(s, sizeof(s)) < sizeof(s))

int llc_copy_in(const struct xen_sysctl_dna_op *op, void *to, size_t size);

/* Append to the answer, of which *@used bytes are already written. */
int llc_copy_out(const struct xen_sysctl_dna_op *op, uint32_t *used,
                 const void *from, size_t size);

/* Refuse unless the security policy lets the caller change @d. */
int llc_check_access(struct domain *d);

/* Find the domain, check access to it, and take its RCU lock. */
int llc_lock_domain(uint32_t domid, struct domain **d);

/* Refuse a domain that is dying, or of a kind that is not supported. */
int llc_check_domain(const struct domain *d);

/*
 * continuation.c.  All of this needs llc.lock.
 *
 * Every command that changes something runs between llc_work_begin() and
 * llc_work_end().  A long one keeps its progress in vmalloc()ed blocks in
 * llc_work[], and returns -ERESTART when llc_should_yield().  When it is called
 * again the blocks are still there, unless another change came in between.
 * They are freed for it.
 */
#define LLC_WORK_BLOCKS 4
extern void *llc_work[LLC_WORK_BLOCKS];
extern unsigned int llc_nr_preemptions;
void llc_work_begin(const struct xen_sysctl_dna_op *op);
void llc_work_end(struct xen_sysctl_dna_op *op, int rc);
void llc_work_drop(void);
bool llc_should_yield(void);

#endif /* __XEN_LLC_H__ */
