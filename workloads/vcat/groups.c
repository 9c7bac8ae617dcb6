/* SPDX-License-Identifier: LGPL-2.1-only */
/*
 * The public calls that manage groups.  A group is a set of processes that
 * share partitions.  There is no daemon: each call takes resctrl's lock, reads
 * the state file, applies the rules in rules.c, updates resctrl to match, and
 * writes the state back.
 */

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "internal.h"
#include "vcat.h"

#define STATE_FILE      "/run/vcat"
#define UNDER_XEN       "/sys/hypervisor/type"
#define CACHE_SIZE      "/sys/devices/system/cpu/cpu0/cache/index3/size"
#define STATE_VERSION   1
#define POLL_US         10000
#define NAME_LETTERS \
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.+-_"

/*
 * The paper found both kinds of flush to cost the same for a task of 8.46 MB,
 * with a cache of 20 MB.
 */
#define THRESHOLD_PER_CENT 42

static __thread struct state state;
static __thread int lock, partitions;
static __thread bool must_flush_self, must_flush_whole, must_watch;

static int unlock(int rc)
{
    int error = errno;

    close(lock);
    errno = error;

    return rc;
}

static void drop(struct group *group)
{
    vcat__remove_group(group->info.name);
    *group = (struct group){ };
}

/*
 * Read the cache's size from sysfs.  sysconf() relies on CPUID leaf 2, which in
 * a guest describes the host or is made up.
 */
static unsigned int cache_kib(void)
{
    FILE *file = fopen(CACHE_SIZE, "re");
    unsigned int kib = 0;

    if ( file && fscanf(file, "%uK", &kib) != 1 )
        kib = 0;
    if ( file )
        fclose(file);

    return kib;
}

/* Take the lock, load the state, and drop the groups that have no process. */
static int begin(void)
{
    struct group *group;
    int fd, width;

    if ( geteuid() )
        return vcat__fail(EPERM, "only root can divide the cache");
    if ( (lock = vcat__lock()) < 0 )
        return -1;
    if ( (width = vcat__width()) < 0 )
        return unlock(-1);

    /* Without Xen, every way that resctrl shows is available. */
    partitions = access(UNDER_XEN, F_OK)
                 ? width : vcat__hypercall(XEN_VCAT_info, 0, false);
    if ( partitions < 0 )
        return unlock(-1);
    if ( partitions > width )
        partitions = width;

    fd = open(STATE_FILE, O_RDONLY | O_CLOEXEC);
    if ( read(fd, &state, sizeof(state)) != sizeof(state) ||
         state.version != STATE_VERSION )
        state = (struct state){
            .version = STATE_VERSION,
            .config.reserve = MIN_PARTITIONS,
            .config.threshold_kib = cache_kib() * THRESHOLD_PER_CENT / 100,
        };
    if ( fd >= 0 )
        close(fd);

    for_each_group ( group, &state )
        if ( !vcat__signal(group->info.name, 0) )
            drop(group);

    return 0;
}

static int save(void)
{
    int fd, rc = 0;

    mkdir("/run", 0755);
    fd = open(STATE_FILE, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if ( fd < 0 || write(fd, &state, sizeof(state)) != sizeof(state) )
        rc = vcat__fail(errno, "cannot write " STATE_FILE ": %m");
    if ( fd >= 0 )
        close(fd);

    return rc;
}

static void set_stopped(struct group *group, bool stopped)
{
    if ( group->stopped != stopped )
        vcat__signal(group->info.name, stopped ? SIGSTOP : SIGCONT);
    must_watch |= stopped && !group->stopped;
    group->stopped = stopped;
}

/* Is the calling process the only member of @group? */
static bool is_alone_in(const struct group *group)
{
    struct stat threads;

    return vcat__is_member(group->info.name, getpid()) &&
           !stat("/proc/self/task", &threads) &&
           vcat__signal(group->info.name, 0) <= (int)threads.st_nlink - 2;
}

/*
 * Arrange for @group's lines to be flushed, so that it can move to other
 * partitions, and return whether that is possible.  A process can flush only
 * its own lines, so any other group needs Xen to flush the whole cache.
 */
static bool may_move(struct group *group)
{
    if ( is_alone_in(group) )
        must_flush_self = true;
    else
    {
        set_stopped(group, true);
        if ( state.config.flush == VCAT_FLUSH_LINES || vcat_flush_whole() )
            return false;
    }
    group->info.flushes++;

    return true;
}

/*
 * Apply the rules, update resctrl and save the state.  Groups that have lost
 * their partitions are dealt with before other groups are given them.
 */
static int enforce(void)
{
    uint32_t shared;
    struct group *group;
    int rc;

    vcat__divide(&state, partitions, may_move);
    shared = vcat__best_effort(&state, partitions);

    rc = vcat__set_mask(NULL, shared);
    for_each_group ( group, &state )
        if ( !group->info.count )
        {
            set_stopped(group, group->cached || group->stopped);
            rc = rc ?: vcat__set_mask(group->info.name, shared);
        }
    for_each_group ( group, &state )
        if ( group->info.count )
        {
            rc = rc ?: vcat__set_mask(group->info.name, held_by(group));
            set_stopped(group, false);
        }

    if ( must_flush_self )
        rc = rc ?: vcat__flush_self(&state.config);
    must_flush_self = false;

    return save() ?: rc;
}

static bool any_is_stopped(void)
{
    const struct group *group;

    for_each_group ( group, &state )
        if ( group->stopped )
            return true;

    return false;
}

/*
 * Start a detached process that applies the rules until no group is stopped.
 * Without it, a stopped group would stay stopped if the task that preempted it
 * exited without calling the library.
 */
static void start_watcher(void)
{
    pid_t child = fork();
    int fd;

    if ( child )
    {
        while ( child > 0 && waitpid(child, NULL, 0) < 0 && errno == EINTR )
            continue;
        return;
    }

    if ( vcat__join(NULL, getpid()) || setsid() < 0 || fork() )
        _exit(0);
    for ( fd = 0; fd < FD_SETSIZE; fd++ )
        close(fd);

    do
        usleep(POLL_US);
    while ( !begin() && !unlock(enforce()) && any_is_stopped() );
    _exit(0);
}

/* Release the lock, and then do the slow work that must not delay others. */
static int end(int rc)
{
    int error = errno;

    close(lock);
    if ( must_watch )
        start_watcher();
    /* Where the operator allows no flush, stale lines are left to age out. */
    if ( must_flush_whole && rc >= 0 )
        vcat__hypercall(XEN_VCAT_flush, 0, true);
    must_watch = must_flush_whole = false;
    errno = error;

    return rc;
}

static struct group *find_group(const char *name)
{
    struct group *group;

    for_each_group ( group, &state )
        if ( !strcmp(group->info.name, name) )
            return group;

    return NULL;
}

/*
 * Move @pid to the group @name, or with NULL to the default group.  Schedule a
 * flush if it may have lines in its old group's partitions.
 */
static int move(pid_t pid, const char *name)
{
    struct group *group, *from = NULL;

    for_each_group ( group, &state )
        if ( vcat__is_member(group->info.name, pid) )
            from = group;
    if ( from && name && !strcmp(from->info.name, name) )
        return 0;

    if ( from && from->cached && pid != getpid() &&
         state.config.flush == VCAT_FLUSH_LINES )
        return vcat__fail(EPERM, "only process %d itself can flush its lines",
                          pid);
    if ( vcat__join(name, pid) )
        return -1;
    if ( !from )
        return 0;

    must_flush_self |= from->cached && pid == getpid();
    must_flush_whole |= from->cached && pid != getpid();
    if ( from->stopped )
        kill(pid, SIGCONT);
    if ( !vcat__signal(from->info.name, 0) )
        drop(from);

    return 0;
}

/* Put @pid in the group @name, creating it if need be, and record @asked. */
static int enter(pid_t pid, const char *name, const struct vcat_request *asked)
{
    unsigned int min = asked->fewer ? MIN_PARTITIONS : asked->partitions;
    struct group *group = find_group(name);

    if ( state.config.reserve + min > (unsigned int)partitions )
        return vcat__fail(ENOSPC, "the guest has %d partitions, of which %u "
                          "are for best-effort tasks: %u do not fit",
                          partitions, state.config.reserve, min);

    if ( !group )
        for ( group = state.groups; group->info.wanted; )
            if ( ++group == state.groups + VCAT_MAX_GROUPS )
                return vcat__fail(ENOSPC, "there can be at most %d groups",
                                  VCAT_MAX_GROUPS);

    /* resctrl gives a new group every partition, so restrict it first. */
    if ( vcat__make_group(name) ||
         (!group->info.wanted &&
          vcat__set_mask(name, vcat__best_effort(&state, partitions))) ||
         move(pid, name) )
    {
        int error = errno;

        if ( !group->info.wanted )
            vcat__remove_group(name);
        errno = error;
        return -1;
    }

    if ( !group->info.wanted )
        group->ticket = ++state.tickets;
    if ( group->info.count > asked->partitions ||
         (group->info.count < asked->partitions && !asked->fewer) )
        group->info.count = 0;

    strcpy(group->info.name, name);
    group->info.wanted = asked->partitions;
    group->info.criticality = asked->criticality;
    group->info.fewer = asked->fewer;

    return 0;
}

static int count_of(const char *name)
{
    const struct group *group = find_group(name);

    return group ? (int)group->info.count
                 : vcat__fail(ESRCH, "the process ended while it waited");
}

/* Would the request be met at once?  This changes nothing. */
static bool is_free(const char *name, const struct vcat_request *asked)
{
    const struct group *own = find_group(name);
    struct state trial = state;
    struct group *group = trial.groups + (own ? own - state.groups : 0);

    while ( !own && group->info.wanted &&
            group < trial.groups + VCAT_MAX_GROUPS - 1 )
        group++;
    *group = (struct group){
        .info.wanted = asked->partitions,
        .info.criticality = asked->criticality,
        .info.fewer = asked->fewer,
        .ticket = own ? own->ticket : trial.tickets + 1,
    };
    vcat__divide(&trial, partitions, NULL);

    return group->info.count;
}

int vcat_request(pid_t pid, const struct vcat_request *asked)
{
    char name[VCAT_NAME_SIZE];
    int rc;

    pid = pid ?: getpid();
    if ( asked->partitions < MIN_PARTITIONS || asked->partitions > 32 )
        return vcat__fail(EINVAL, "a task has 2 to 32 partitions, not %u",
                          asked->partitions);
    if ( asked->name && (!*asked->name || strlen(asked->name) >= sizeof(name) ||
                         asked->name[strspn(asked->name, NAME_LETTERS)]) )
        return vcat__fail(EINVAL, "a name is 1 to 31 letters, digits and .+-_");

    if ( asked->name )
        strcpy(name, asked->name);
    else
        sprintf(name, "%d", pid);

    if ( begin() )
        return -1;
    if ( asked->no_wait && !is_free(name, asked) )
        return unlock(vcat__fail(EAGAIN, "%u partitions are not free",
                                 asked->partitions));

    rc = end(enter(pid, name, asked) ?: enforce() ?: count_of(name));
    while ( !rc )
    {
        usleep(POLL_US);
        rc = begin() ?: end(enforce() ?: count_of(name));
    }

    return rc;
}

int vcat_release(pid_t pid)
{
    return begin() ?: end(move(pid ?: getpid(), NULL) ?: enforce());
}

int vcat_list(struct vcat_group groups[VCAT_MAX_GROUPS])
{
    const struct group *group;
    int nr = 0;

    if ( begin() || end(enforce()) )
        return -1;

    for_each_group ( group, &state )
        groups[nr++] = group->info;

    return nr;
}

int vcat_get_config(struct vcat_config *config)
{
    if ( begin() )
        return -1;

    *config = state.config;

    return unlock(0);
}

int vcat_set_config(const struct vcat_config *config)
{
    const struct group *group;

    if ( config->order > VCAT_BY_CRITICALITY ||
         config->flush > VCAT_FLUSH_WHOLE )
        return vcat__fail(EINVAL, "no such order or kind of flush");
    if ( begin() )
        return -1;

    if ( config->reserve < MIN_PARTITIONS ||
         config->reserve > (unsigned int)vcat__width() )
        return unlock(vcat__fail(EINVAL, "the reserve is 2 to %d partitions",
                                 vcat__width()));
    for_each_group ( group, &state )
        if ( group->info.count && group->info.first < config->reserve )
            return unlock(vcat__fail(EBUSY, "group %s has partition %u",
                                     group->info.name, group->info.first));

    state.config = *config;

    return end(enforce());
}

int vcat_partitions(void)
{
    return begin() ?: unlock(partitions);
}

int vcat_resize(unsigned int wanted)
{
    if ( begin() )
        return -1;

    /*
     * To shrink, move the tasks out of the partitions before releasing them to
     * Xen.  To grow, drop the lock first, because Xen may make us wait.
     */
    if ( wanted < (unsigned int)partitions && wanted != 1 )
    {
        partitions = wanted;
        return end(enforce() ?:
                   -(vcat__hypercall(XEN_VCAT_resize, wanted, true) < 0));
    }
    close(lock);

    return vcat__hypercall(XEN_VCAT_resize, wanted, true) < 0
           ? -1 : begin() ?: end(enforce());
}
