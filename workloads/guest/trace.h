/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * dna-runner --trace: a trial run of a command under ptrace.  It reports what
 * the command needed and this guest did not have, even if the command ignores
 * the error.  dna_workloads/needs.py reads the report.  Each line of it is
 * "dna-trial: KIND TEXT", with TEXT escaped as in a URL.
 */

#ifndef DNA_TRACE_H
#define DNA_TRACE_H

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <search.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "clock.h"
#include "loop.h"

#define TRIAL_JOBS          3       /* of a loop, after its set-up */
#define MAX_ERROR_BYTES     2048
#define NONE                (-1)

enum use { LOOKS, OPENS, MAKES, RUNS, LISTS, KILLS, MOVES };

/*
 * The system calls to examine.  @dir and @path are the positions of the
 * arguments that hold the directory's descriptor and the path, or NONE.
 */
static const struct watched {
    unsigned int nr;
    enum use use;
    int dir, path;
} watched[] = {
    { SYS_open,              OPENS, NONE, 0 },
    { SYS_openat,            OPENS, 0,    1 },
    { SYS_openat2,           LOOKS, 0,    1 },
    { SYS_stat,              LOOKS, NONE, 0 },
    { SYS_lstat,             LOOKS, NONE, 0 },
    { SYS_newfstatat,        LOOKS, 0,    1 },
    { SYS_statx,             LOOKS, 0,    1 },
    { SYS_access,            LOOKS, NONE, 0 },
    { SYS_faccessat,         LOOKS, 0,    1 },
    { SYS_faccessat2,        LOOKS, 0,    1 },
    { SYS_readlink,          LOOKS, NONE, 0 },
    { SYS_readlinkat,        LOOKS, 0,    1 },
    { SYS_chdir,             LOOKS, NONE, 0 },
    { SYS_rename,            LOOKS, NONE, 0 },
    { SYS_renameat,          LOOKS, 0,    1 },
    { SYS_renameat2,         LOOKS, 0,    1 },
    { SYS_creat,             MAKES, NONE, 0 },
    { SYS_mkdir,             MAKES, NONE, 0 },
    { SYS_mkdirat,           MAKES, 0,    1 },
    { SYS_execve,            RUNS,  NONE, 0 },
    { SYS_execveat,          RUNS,  0,    1 },
    { SYS_getdents,          LISTS, 0,    NONE },
    { SYS_getdents64,        LISTS, 0,    NONE },
    { SYS_kill,              KILLS, NONE, NONE },
    { SYS_sched_setaffinity, MOVES, NONE, NONE },
};
#define NR_WATCHED (sizeof(watched) / sizeof(*watched))

static struct {
    FILE *console;
    void *reported;     /* a tree of the lines that were reported */
    void *present;      /* a tree of the files that the command found */
    bool kills;         /* set once the command has itself sent SIGKILL */
    int threads;        /* the most that one process has had at once */
} trial = { .threads = 1 };

/* Add @text to @tree.  Returns false if it was already there. */
static bool remember(void **tree, const char *text)
{
    int (*compare)(const void *, const void *) = (void *)strcmp;

    return !tfind(text, tree, compare) && tsearch(strdup(text), tree, compare);
}

static void report_line(const char *kind, const char *text)
{
    char *line;

    if ( asprintf(&line, "%s %s", kind, text) < 0 )
        err(1, "cannot report on the trial");

    if ( remember(&trial.reported, line) )
    {
        fprintf(trial.console, "dna-trial: %s ", kind);
        for ( ; *text; text++ )
            fprintf(trial.console,
                    *text > ' ' && *text <= '~' && *text != '%' ? "%c" : "%%%02x",
                    (unsigned char)*text);
        fputc('\n', trial.console);
        fflush(trial.console);
    }
    free(line);
}

static void report_number(const char *kind, int number)
{
    char text[16];

    snprintf(text, sizeof(text), "%d", number);
    report_line(kind, text);
}

/* Put the absolute path that a call names in @path.  Returns false if none. */
static bool path_of(pid_t pid, const struct watched *call,
                    const unsigned long long *args, char path[2 * PATH_MAX])
{
    char name[PATH_MAX] = "", link[64];
    int dir = call->dir == NONE ? AT_FDCWD : (int)args[call->dir];
    ssize_t size = 0;
    size_t at;

    for ( at = 0; call->path != NONE && !memchr(name, 0, at);
          at += sizeof(long) )
    {
        long word;

        errno = 0;
        word = ptrace(PTRACE_PEEKDATA, pid, args[call->path] + at, 0);
        if ( errno || at == sizeof(name) )
            return false;
        memcpy(name + at, &word, sizeof(word));
    }
    if ( call->path != NONE && !*name )
        return false;

    if ( *name != '/' )
    {
        snprintf(link, sizeof(link),
                 dir == AT_FDCWD ? "/proc/%d/cwd" : "/proc/%d/fd/%d", pid, dir);
        size = readlink(link, path, PATH_MAX - 1);
        if ( size < 0 )
            return false;
        path[size++] = '/';
    }
    strcpy(path + size, name);

    return true;
}

static void examine_path(enum use use, char *path)
{
    struct stat file, busybox;
    char *last = strrchr(path, '/');

    /* To create a file, the command needs only its folder to exist. */
    if ( use == MAKES && last && last != path )
        *last = '\0';

    if ( stat(path, &file) )
    {
        if ( errno == ENOENT )
            report_line("lacks", path);
    }
    /*
     * The sticky bit marks an empty placeholder, which exists only so that a
     * listing of its folder is complete.
     */
    else if ( S_ISREG(file.st_mode) && (file.st_mode & S_ISVTX) )
        report_line("lacks", path);
    else if ( use == LISTS )
        report_line("lists", path);
    else if ( use == RUNS && !stat("/bin/busybox", &busybox) &&
              file.st_ino == busybox.st_ino && file.st_dev == busybox.st_dev )
        report_line("busybox", path);
    else if ( S_ISREG(file.st_mode) )
        remember(&trial.present, path);
}

static void examine_call(pid_t pid, const struct watched *call,
                         const unsigned long long *args)
{
    char path[2 * PATH_MAX];
    enum use use = call->use;

    if ( use == KILLS )
        trial.kills |= args[1] == SIGKILL;
    else if ( use == MOVES )
    {
        /* We see this call only where freeze_affinity() could not work. */
        unsigned long mask = ptrace(PTRACE_PEEKDATA, pid, args[2], 0);

        if ( !(mask >> sched_getcpu() & 1) )
            report_line("moves", "");
    }
    else if ( path_of(pid, call, args, path) )
    {
        int flags = use == OPENS ? args[call->path + 1] : 0;

        if ( flags & O_CREAT )
        {
            if ( !(flags & (O_TRUNC | O_EXCL)) )
                examine_path(use, path);
            use = MAKES;
        }
        examine_path(use, path);
    }
}

static void examine_stop(pid_t pid)
{
    struct user_regs_struct regs;
    unsigned int i;

    /* Look only at entries to calls, where Linux has set RAX to -ENOSYS. */
    if ( ptrace(PTRACE_GETREGS, pid, 0, &regs) || (long)regs.rax != -ENOSYS )
        return;

    for ( i = 0; i < NR_WATCHED; i++ )
        if ( watched[i].nr == regs.orig_rax )
            examine_call(pid, &watched[i],
                         (unsigned long long[]){ regs.rdi, regs.rsi, regs.rdx });
}

/*
 * Install a seccomp filter, so that the command stops only at the watched
 * calls.  Returns false if this kernel cannot do that.
 */
static bool filter_calls(void)
{
    struct sock_filter code[NR_WATCHED + 3] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        [NR_WATCHED + 1] = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRACE),
    };
    struct sock_fprog program = { NR_WATCHED + 3, code };
    unsigned int i;

    for ( i = 0; i < NR_WATCHED; i++ )
        code[i + 1] = (struct sock_filter)
            BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, watched[i].nr, NR_WATCHED - i, 0);

    return !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
           !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
}

static void examine_end(bool is_command, int status)
{
    int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;

    if ( is_command )
        report_number("status", signal ? 128 + signal : WEXITSTATUS(status));
    else if ( signal == SIGSEGV || signal == SIGBUS || signal == SIGILL ||
              signal == SIGFPE || signal == SIGABRT ||
              (signal == SIGKILL && !trial.kills) )
        report_number("crash", signal);
    else if ( !signal && WEXITSTATUS(status) )
        report_line("failure", "");
}

static void count_threads(pid_t pid)
{
    struct stat folder;
    char path[32];

    /* The folder has a link for each thread, and two of its own. */
    snprintf(path, sizeof(path), "/proc/%d/task", pid);
    if ( !stat(path, &folder) && (int)folder.st_nlink - 2 > trial.threads )
        trial.threads = folder.st_nlink - 2;
}

/* Trace the command until it and all its descendants have ended. */
static void follow(pid_t command, const volatile bool *filtered)
{
    int status;
    pid_t pid;

    while ( (pid = waitpid(-1, &status, __WALL)) > 0 )
    {
        int signal = WSTOPSIG(status), event = status >> 16;

        if ( !WIFSTOPPED(status) )
        {
            examine_end(pid == command, status);
            continue;
        }

        if ( event == PTRACE_EVENT_SECCOMP || signal == (SIGTRAP | 0x80) )
            examine_stop(pid);
        if ( event == PTRACE_EVENT_CLONE )
            count_threads(pid);
        if ( event || signal == (SIGTRAP | 0x80) )
            signal = 0;
        ptrace(*filtered ? PTRACE_CONT : PTRACE_SYSCALL, pid, 0, signal);
    }
}

static void report_if_removed(const void *node, VISIT visit, int depth)
{
    const char *path = *(char *const *)node;

    (void)depth;
    if ( (visit == postorder || visit == leaf) && access(path, F_OK) )
        report_line("removed", path);
}

/* Report the command's standard error, or its start and end if it is long. */
static void report_errors(int errors)
{
    char text[2 * MAX_ERROR_BYTES + 1] = "";
    off_t tail = lseek(errors, 0, SEEK_END) - MAX_ERROR_BYTES;

    if ( pread(errors, text, MAX_ERROR_BYTES, 0) > 0 &&
         pread(errors, text + strlen(text), MAX_ERROR_BYTES,
               tail > MAX_ERROR_BYTES ? tail : MAX_ERROR_BYTES) >= 0 )
        report_line("said", text);
}

/* A loop never ends by itself, so run a few of its jobs and then end it. */
static int try_loop(const struct command *command)
{
    int status = loop_start(command, NULL, true), jobs;

    for ( jobs = 0; jobs < TRIAL_JOBS && !status; jobs++ )
        status = loop_resume(now());
    if ( status )
        return status;

    report_line("looped", "");
    loop_kill();

    return 0;
}

static int trace(const char *report, const struct command *tried, bool is_loop)
{
    char **argv = tried->argv;
    /*
     * Zero the access time of the empty input file.  Any read updates it, which
     * shows that the command wanted input.
     */
    const struct timespec never[2] = { };
    int empty = memfd_create("input", MFD_CLOEXEC);
    int errors = memfd_create("errors", MFD_CLOEXEC);
    bool *filtered = mmap(NULL, 1, PROT_READ | PROT_WRITE,
                          MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    struct stat input;
    int seized[2];
    pid_t command;

    trial.console = fopen(report, "ae");
    if ( !trial.console || empty < 0 || errors < 0 || filtered == MAP_FAILED ||
         futimens(empty, never) || fstat(STDIN_FILENO, &input) ||
         pipe2(seized, O_CLOEXEC) || (command = fork()) < 0 )
        err(1, "cannot begin the trial");

    if ( !command )
    {
        char byte;

        close(seized[1]);
        if ( read(seized[0], &byte, 1) != 1 )
            _exit(1);
        if ( !S_ISREG(input.st_mode) )
            dup2(empty, STDIN_FILENO);
        dup2(errors, STDERR_FILENO);
        *filtered = filter_calls();
        if ( is_loop )
            _exit(try_loop(tried));
        execvp(argv[0], argv);
        err(127, "%s", argv[0]);
    }

    if ( ptrace(PTRACE_SEIZE, command, 0,
                PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACESECCOMP |
                PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE |
                PTRACE_O_TRACEEXEC | PTRACE_O_EXITKILL) ||
         write(seized[1], "", 1) != 1 )
        err(1, "cannot trace %s", argv[0]);
    follow(command, filtered);

    if ( !fstat(empty, &input) && input.st_atime )
        report_line("input", "");
    twalk(trial.present, report_if_removed);
    report_errors(errors);
    report_number("threads", trial.threads);
    report_line("end", "");

    return 0;
}

#endif /* DNA_TRACE_H */
