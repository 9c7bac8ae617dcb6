/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Runs a loop: a program that is started once, and waits between its jobs.  It
 * tells us of each wait over a socket, either by calling libdnajob or through
 * the shim that we preload.  Only the runner makes hypercalls, so the program
 * needs no privileges.
 */

#ifndef DNA_LOOP_H
#define DNA_LOOP_H

#include <elf.h>
#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "../dnajob/channel.h"
#include "process.h"
#include "user.h"

#define LOOP_ENDED          125     /* a job's status, if its loop exits with 0 */
#define SET_UP_PATIENCE_S   10
#define WAYS_TO_WAIT        "A loop must call dna_next_job(), or wait with " \
                            "clock_nanosleep, nanosleep, usleep, sleep or a timerfd"

/* The shim is part of the runner, so that a guest needs only one file. */
asm ( ".pushsection .rodata\n"
      "shim_start: .incbin \"dna-shim.so\"\n"
      "shim_end:\n"
      ".popsection" );
extern const char shim_start[], shim_end[];

static struct {
    pid_t pid;          /* 0 unless a loop is alive */
    int channel, errors;
    int exit_status;    /* of the last one that ended by itself */
} loop = { .channel = -1 };

/* Open the file that execvp() would run. */
static int open_executable(const char *name)
{
    const char *folder = getenv("PATH") ?: "/bin:/usr/bin", *end;
    char path[PATH_MAX];

    if ( strchr(name, '/') )
        return open(name, O_RDONLY | O_CLOEXEC);

    for ( ; *folder; folder = end + !!*end )
    {
        end = strchrnul(folder, ':');
        snprintf(path, sizeof(path), "%.*s/%s", (int)(end - folder), folder, name);
        if ( !access(path, X_OK) )
            return open(path, O_RDONLY | O_CLOEXEC);
    }

    return -1;
}

/* Whether it can neither load the shim nor has libdnajob built in. */
static bool is_out_of_reach(const char *name)
{
    int file = open_executable(name), i;
    struct stat facts;
    Elf64_Ehdr head;
    Elf64_Phdr segment;
    const void *text;

    /* A shell only starts the real program, and busybox's is static. */
    if ( !strcmp(basename(name), "sh") || fstat(file, &facts) ||
         pread(file, &head, sizeof(head), 0) != sizeof(head) ||
         memcmp(head.e_ident, ELFMAG, SELFMAG) ||
         head.e_ident[EI_CLASS] != ELFCLASS64 )
        return false;

    for ( i = 0; i < head.e_phnum; i++ )
        if ( pread(file, &segment, sizeof(segment),
                   head.e_phoff + i * sizeof(segment)) > 0 &&
             segment.p_type == PT_INTERP )
            return false;

    text = mmap(NULL, facts.st_size, PROT_READ, MAP_PRIVATE, file, 0);

    return text != MAP_FAILED &&
           !memmem(text, facts.st_size, CHANNEL_VARIABLE, strlen(CHANNEL_VARIABLE));
}

static void __attribute__((noreturn))
become_loop(const struct command *command, const struct passwd *user, int channel)
{
    const char *name = command->argv[0];
    int shim = memfd_create("dna-shim", 0);
    char *number, *preload, *path, **env;

    take_streams(command);
    if ( is_out_of_reach(name) )
        errx(CANNOT_RUN, "%s is linked statically, so its waits cannot be seen. "
             "Link it dynamically, or have it call dna_next_job()", name);

    path = getenv("PATH") ? getenv("PATH") - strlen("PATH=") : NULL;
    environ = command->env;
    if ( write(shim, shim_start, shim_end - shim_start) < 0 ||
         asprintf(&number, "%d", dup(channel)) < 0 ||
         asprintf(&preload, "/proc/self/fd/%d %s", shim,
                  getenv("LD_PRELOAD") ?: "") < 0 ||
         setenv(CHANNEL_VARIABLE, number, true) ||
         setenv(SHIM_VARIABLE, "1", true) || setenv("LD_PRELOAD", preload, true) )
        err(CANNOT_RUN, "cannot prepare the loop");
    if ( user && become(user) )
        err(CANNOT_RUN, "cannot become %s", user->pw_name);

    /* As for any other job, it is our own PATH that is searched. */
    env = environ;
    environ = (char *[]){ path, NULL };
    execvpe(name, command->argv, env);
    err(CANNOT_RUN, "%s", name);
}

/* Close the socket, which asks the program to end, and wait until it has. */
static int loop_close(void)
{
    pid_t pid = loop.pid;

    close(loop.channel);
    loop.channel = -1;
    loop.pid = 0;

    return wait_for_all(pid);
}

/* The loop must have been started with a process group of its own. */
static void loop_kill(void)
{
    kill(-loop.pid, SIGKILL);
    loop_close();
}

/* Returns 0 at the program's next wait, or the job's status if it exits. */
static int loop_await(const char *if_it_exits)
{
    char message;

    while ( recv(loop.channel, &message, 1, 0) == 1 )
        if ( message == CHANNEL_DONE )
            return 0;

    loop.exit_status = loop_close();
    if ( !loop.exit_status )
        dprintf(loop.errors, "%s\n", if_it_exits);

    return loop.exit_status ?: LOOP_ENDED;
}

/* Run the program's set-up.  Returns as loop_await() does. */
static int loop_start(const struct command *command, const struct passwd *user,
                      bool own_group)
{
    int ends[2];

    if ( socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) ||
         (loop.pid = fork()) < 0 )
        err(1, "cannot start the loop, which needs the kernel's CONFIG_UNIX");
    if ( !loop.pid )
    {
        /* Another user must not be able to type at our terminal. */
        if ( own_group || user )
            setsid();
        become_loop(command, user, ends[1]);
    }

    close(ends[1]);
    loop.channel = ends[0];
    loop.errors = command->streams[STDERR_FILENO];

    if ( !poll(&(struct pollfd){ loop.channel, POLLIN, 0 }, 1,
               SET_UP_PATIENCE_S * 1000) )
        warnx("%s has not waited in its first %d s. " WAYS_TO_WAIT,
              command->argv[0], SET_UP_PATIENCE_S);

    return loop_await("The program ended before its first wait. " WAYS_TO_WAIT);
}

/* Run one job, which was released at @release.  Returns as loop_await() does. */
static int loop_resume(int64_t release)
{
    /* If this fails then the program has ended, which we find out next. */
    send(loop.channel, &release, sizeof(release), MSG_NOSIGNAL | MSG_DONTWAIT);

    return loop_await("The loop has ended, so it can run no more jobs");
}

#endif /* DNA_LOOP_H */
