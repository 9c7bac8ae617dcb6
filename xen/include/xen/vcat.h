/* SPDX-License-Identifier: GPL-2.0-only */
/* Where the rest of Xen calls vCAT.  See common/sched/dna/vcat/private.h. */

#ifndef __XEN_VCAT_H__
#define __XEN_VCAT_H__

#include <xen/errno.h>
#include <xen/hypercall.h>
#include <xen/sched.h>
#include <public/vcat.h>

#ifdef CONFIG_VCAT

extern bool vcat_used;
void cf_check vcat_refresh(void);

/* The present vCPU has just got the CPU.  No lock is held. */
static inline void vcat_switched(void)
{
    if ( unlikely(vcat_used) )
        vcat_refresh();
}

/* The bits in its mask registers, or zero if it has no virtual CAT. */
unsigned int vcat_width(const struct domain *d);

/* Whether it has partitions, or could request some.  Under DNA's lock. */
bool vcat_may_hold(const struct domain *d);

/* A guest's registers.  False if the access must fault. */
bool vcat_get_class(const struct vcpu *v, uint32_t *class);
bool vcat_set_class(struct vcpu *v, uint32_t class);
bool vcat_get_mask(const struct domain *d, uint32_t class, uint64_t *mask);
bool vcat_set_mask(struct domain *d, uint32_t class, uint64_t mask);

int vcat_op(XEN_GUEST_HANDLE_PARAM(void) arg);
void vcat_domain_kill(struct domain *d);

/* The rest are for DNA, and all but the last two need its lock. */

/* The ways at the bottom, and the classes at the top, that are the guests'. */
unsigned int vcat_ways(void);
unsigned int vcat_classes(void);

int vcat_set(const struct xen_vcat_settings *settings);
int vcat_defragment(void);
bool vcat_describe(unsigned int slot, struct xen_vcat_domain *out);
void vcat_dump(void);

void vcat_init(void);
void vcat_domain_destroy(struct domain *d);

#else

static inline void vcat_switched(void) {}
static inline unsigned int vcat_width(const struct domain *d) { return 0; }
static inline bool vcat_may_hold(const struct domain *d) { return false; }
static inline int vcat_op(XEN_GUEST_HANDLE_PARAM(void) arg) { return -ENOSYS; }
static inline void vcat_domain_kill(struct domain *d) {}
static inline unsigned int vcat_ways(void) { return 0; }
static inline unsigned int vcat_classes(void) { return 0; }
static inline void vcat_dump(void) {}
static inline void vcat_init(void) {}
static inline void vcat_domain_destroy(struct domain *d) {}

#endif /* CONFIG_VCAT */

#endif /* __XEN_VCAT_H__ */
