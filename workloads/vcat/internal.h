/* SPDX-License-Identifier: LGPL-2.1-only */

#ifndef VCAT_INTERNAL_H
#define VCAT_INTERNAL_H

#include <stdint.h>

#include "libvcat.h"

#define LEAST_PARTITIONS 2

struct group {
    struct vcat_group is;           /* unused if it wants nothing */
    uint64_t ticket;                /* the order of asking */
    uint32_t cached;                /* partitions in which it may have lines */
    bool stopped;
};

struct state {
    uint32_t version;
    struct vcat_config config;
    uint64_t tickets;
    struct group groups[VCAT_MAX_GROUPS];
};

#define for_each_group(group, state) \
    for ( (group) = (state)->groups; \
          (group) < (state)->groups + VCAT_MAX_GROUPS; (group)++ ) \
        if ( !(group)->is.wanted ) {} else

static inline uint32_t mask_of(unsigned int first, unsigned int count)
{
    return ((1ULL << count) - 1) << first;
}

static inline uint32_t held_by(const struct group *group)
{
    return mask_of(group->is.first, group->is.count);
}

/* Set errno and vcat_error(), and return -1. */
int vcat__fail(int error, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/*
 * rules.c: share out @partitions.  A group leaves partitions in which it has
 * lines only if may_move(), if given, agrees.  That must see to the flush.
 */
void vcat__share_out(struct state *state, unsigned int partitions,
                     bool (*may_move)(struct group *group));
uint32_t vcat__best_effort(const struct state *state, unsigned int partitions);

/* resctrl.c.  A NULL name is the default group. */
int vcat__lock(void);               /* returns a descriptor to close */
int vcat__width(void);
int vcat__make_group(const char *name);
void vcat__remove_group(const char *name);
int vcat__set_mask(const char *name, uint32_t mask);
int vcat__join(const char *name, pid_t pid);

/* Send @signal, or 0, to its other processes.  Returns how many threads. */
int vcat__signal(const char *name, int signal);
bool vcat__is_member(const char *name, pid_t pid);

/* xen.c: SCHEDOP_vcat.  Returns the guest's partitions. */
int vcat__ask_xen(uint32_t op, unsigned int partitions, bool wait);

/* flush.c: the caller's own lines, in whichever way @config says. */
int vcat__flush_self(const struct vcat_config *config);

#endif
