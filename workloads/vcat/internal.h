/* SPDX-License-Identifier: LGPL-2.1-only */
/*
 * The state and functions that libvcat's files share.  Calls go one way:
 * groups.c calls the other files, flush.c calls xen.c, and all but rules.c
 * call error.c.
 */

#ifndef VCAT_INTERNAL_H
#define VCAT_INTERNAL_H

#include <stdint.h>

#include "libvcat.h"

#define MIN_PARTITIONS 2

struct group {
    struct vcat_group info;         /* unused if info.wanted is zero */
    uint64_t ticket;                /* lower for groups that asked earlier */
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
        if ( !(group)->info.wanted ) {} else

static inline uint32_t mask_of(unsigned int first, unsigned int count)
{
    return ((1ULL << count) - 1) << first;
}

static inline uint32_t held_by(const struct group *group)
{
    return mask_of(group->info.first, group->info.count);
}

/* error.c: set errno and the text of vcat_error(), and return -1. */
int vcat__fail(int error, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/*
 * rules.c: divide the guest's @partitions among the groups.  Before a group
 * leaves partitions in which it may have lines, @may_move is called, unless it
 * is NULL.  It must arrange a flush, or return false to forbid the move.
 */
void vcat__divide(struct state *state, unsigned int partitions,
                  bool (*may_move)(struct group *group));
uint32_t vcat__best_effort(const struct state *state, unsigned int partitions);

/* resctrl.c: a NULL @name means the default group. */
int vcat__lock(void);               /* close the result to unlock */
int vcat__width(void);
int vcat__make_group(const char *name);
void vcat__remove_group(const char *name);
int vcat__set_mask(const char *name, uint32_t mask);
int vcat__join(const char *name, pid_t pid);

/*
 * Send @signal to the group's processes other than the caller, or send nothing
 * if it is 0.  Returns the number of threads in the group.
 */
int vcat__signal(const char *name, int signal);
bool vcat__is_member(const char *name, pid_t pid);

/*
 * xen.c: call SCHEDOP_vcat, and return the guest's number of partitions.  With
 * @wait, sleep and try again if it is too soon for another flush.
 */
int vcat__hypercall(uint32_t op, unsigned int partitions, bool wait);

/* flush.c: flush the caller's own lines, by the method that @config selects. */
int vcat__flush_self(const struct vcat_config *config);

#endif
