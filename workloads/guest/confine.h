/* SPDX-License-Identifier: GPL-2.0-only */
/* Keeps all of a job's threads and processes on the vCPU where Xen counts. */

#ifndef DNA_CONFINE_H
#define DNA_CONFINE_H

#include <err.h>
#include <errno.h>
#include <sched.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#define I386_SCHED_SETAFFINITY  241

/*
 * Make sched_setaffinity() succeed and do nothing, here and in all descendants.
 * A cpuset would make it fail instead, and many programs then give up.
 */
static void freeze_affinity(void)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AUDIT_ARCH_I386, 2, 0),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_sched_setaffinity, 2, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, I386_SCHED_SETAFFINITY, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = { sizeof(code) / sizeof(*code), code };

    /* On such a kernel, a trial run still reports a program that moves. */
    if ( prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) )
        warnx("this kernel lacks CONFIG_SECCOMP_FILTER, so a job can leave "
              "its vCPU");
}

#define CPUS "/sys/devices/system/cpu"

/*
 * hide_other_cpus() needs a mount namespace for each vCPU.  Call this first, so
 * that whatever else a job mounts, such as resctrl, appears in all of them.
 */
static void share_mounts(void)
{
    if ( mount("", "/", "", MS_REC | MS_SHARED, NULL) ||
         mount(CPUS, CPUS, "", MS_BIND, NULL) ||
         mount("", CPUS, "", MS_PRIVATE, NULL) )
        err(1, "cannot share mounts between the vCPUs");
}

/*
 * Show @vcpu as the only CPU that is online.  Libraries size their thread pools
 * by that count, so a program would otherwise do different work in the
 * profiler's guest and in an experiment's, which has more vCPUs.
 */
static void hide_other_cpus(unsigned int vcpu)
{
    char path[] = "/tmp/online-XXXXXX";
    int file = mkstemp(path);

    if ( file < 0 || dprintf(file, "%u\n", vcpu) < 0 || close(file) ||
         unshare(CLONE_NEWNS) || mount(path, CPUS "/online", "", MS_BIND, NULL) ||
         unlink(path) )
        err(1, "cannot hide the other vCPUs from jobs");
}

#endif /* DNA_CONFINE_H */
