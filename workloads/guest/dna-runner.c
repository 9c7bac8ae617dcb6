/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Turns an unmodified command into a periodic task: asks Xen for the next job,
 * sleeps until its release, runs the command as a fresh process or resumes it
 * (see loop.h), and reports completion.  It needs root and the xen-privcmd
 * driver, and nothing newer than Linux 4.9.  On LITMUS^RT it is a real-time task
 * too: see litmus.h.
 */

#define _GNU_SOURCE
#include <dirent.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <limits.h>
#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "clock.h"
#include "confine.h"
#include "dna.h"
#include "events.h"
#include "litmus.h"
#include "loop.h"
#include "privcmd.h"
#include "process.h"
#include "scatter.h"
#include "trace.h"

#define IDLE_POLL_NS        20000000

static const char usage[] =
    "Usage: dna-runner [--vcpu N] [--once] [--event FIFO] [--loop [--user NAME]]\n"
    "                  COMMAND [ARGUMENT...]\n"
    "       dna-runner [--scatter MIB] --serve DIR\n"
    "       dna-runner --trace REPORT [--loop] COMMAND [ARGUMENT...]\n"
    "\n"
    "Run COMMAND for each job of vCPU N (default 0). With --once, exit after\n"
    "the last job of a release. A job ends when all its processes have.\n"
    "\n"
    "With --loop, start COMMAND only once, as the user NAME if one is given. Each\n"
    "job resumes it, and ends when it next calls dna_next_job() or sleeps.\n"
    "With --event, each line written to FIFO asks for a job of a sporadic task.\n"
    "\n"
    "With --serve, run jobs on every vCPU, of the program named when the vCPU\n"
    "was bound. The file DIR/NAME holds its working directory and arguments, each\n"
    "ending in NUL. Before the arguments, @loop may mark a loop, whose first job\n"
    "is its set-up. Then <FILE may give its input, and words of the form\n"
    "+NAME=VALUE its whole environment. Its output is dropped, and its errors are\n"
    "shown if it fails. DIR/NAME may also be a folder of such files, named 0, 1, 2\n"
    "and so on, which the jobs take in turn.\n"
    "--scatter first leaves MIB of free pages scattered, as a busy guest's are.\n"
    "\n"
    "With --trace, run COMMAND once, and add to the file REPORT what it looked for\n"
    "and did not find.\n"
    "\n"
    "On LITMUS^RT, bind the vCPU with the name NAME+PERIOD or NAME+PERIOD-DEADLINE,\n"
    "in microseconds.\n";

static int privcmd;
static unsigned int own_vcpu;
static struct xen_dna_job *job;
/* When the job that has begun was released, or the last ended if later. */
static uint64_t release, last_end;

static void attach(unsigned int vcpu)
{
    cpu_set_t set;

    privcmd = open(PRIVCMD, O_RDWR | O_CLOEXEC);
    if ( privcmd < 0 )
        err(1, "cannot open /dev/xen/privcmd (run as root in a Xen guest, after "
            "modprobe xen-privcmd unrestricted=1)");

    job = locked_page();
    if ( !job )
        err(1, "cannot map a hypercall buffer");

    own_vcpu = vcpu;
    CPU_ZERO(&set);
    CPU_SET(vcpu, &set);
    if ( sched_setaffinity(0, sizeof(set), &set) )
        err(1, "cannot move to vCPU %u", vcpu);
    freeze_affinity();

    /* Adopt a job's orphaned processes, so that we can wait for them too. */
    if ( prctl(PR_SET_CHILD_SUBREAPER, 1) )
        err(1, "cannot adopt jobs' processes");

    prctl(PR_SET_TIMERSLACK, 1);
    litmus_attach(vcpu);
}

static void job_op(uint32_t op, int status)
{
    const struct xen_dna_job asked = {
        .op = op,
        .status = status,
        .vcpu = op == XEN_DNA_JOB_trigger ? own_vcpu : 0,
    };
    int rc;

    if ( op == XEN_DNA_JOB_end )
        last_end = now();
    rc = sched_op(privcmd, SCHEDOP_dna_job, job, &asked, sizeof(asked));

    /* ENOENT only means that the operator dropped the job or stopped. */
    if ( rc && errno != ENOENT )
        err(1, "%s", errno == ENOSYS ? "this Xen has no DNA" :
                     errno == EPERM ? "load xen-privcmd with unrestricted=1" :
                     "hypercall");
}

/*
 * Wait for the next job's release, and return true when it may run.  If no job
 * is scheduled, sleep briefly and return false.
 */
static bool begin_job(void)
{
    /* An event is kept until its job begins, even over the end of a run. */
    static bool has_event;
    bool is_sporadic = false;

    release = UINT64_MAX;

    for ( ; ; )
    {
        /*
         * Between jobs this vCPU can be preempted at any point, and for a long
         * time.  Sleep until an absolute time based on a reading from before
         * the hypercall, so that a preemption cannot add to the sleep.
         */
        uint64_t asked = now(), wait;
        bool slept;

        job_op(XEN_DNA_JOB_begin, 0);
        if ( job->state == XEN_DNA_STATE_event )
        {
            /* LITMUS^RT's periodic releases cannot follow a sporadic task's. */
            is_sporadic = true;
            litmus_leave();
            has_event = has_event || take_event(IDLE_POLL_NS / NS_PER_MS);
            if ( has_event )
                job_op(XEN_DNA_JOB_trigger, 0);
            continue;
        }

        if ( job->state == XEN_DNA_STATE_wait )
            release = asked + job->wait;
        else
            release = MAX(MIN(release, now() - job->wait), last_end);

        slept = litmus.control >= 0 && !is_sporadic &&
                litmus_follow(job, asked, IDLE_POLL_NS * 2);
        if ( job->state == XEN_DNA_STATE_run )
        {
            has_event = false;
            return true;
        }
        if ( slept )
            continue;

        /* Poll during long waits too, in case the operator starts a new run. */
        wait = job->state == XEN_DNA_STATE_wait && job->wait < IDLE_POLL_NS * 2
               ? job->wait : IDLE_POLL_NS;
        sleep_until(asked + wait);

        if ( job->state == XEN_DNA_STATE_idle )
            return false;
    }
}

/* Run one job as a fresh process, and return its exit status. */
static int run(const struct command *command)
{
    pid_t child = vfork();

    if ( !child )
    {
        take_streams(command);
        if ( litmus.joined && litmus_admit_child() )
            warn("LITMUS^RT refuses the job");
        else
            execvpe(command->argv[0], command->argv, command->env);
        _exit(CANNOT_RUN);
    }

    return wait_for_all(child);
}

/* Open the file for this job in the folder of inputs @fd, and close @fd. */
static int open_input(int fd)
{
    DIR *folder = fdopendir(fd);
    const struct dirent *entry;
    unsigned long count = 0;
    char name[24];

    if ( !folder )
        err(1, "cannot list a program's inputs");

    while ( (entry = readdir(folder)) )
        count += entry->d_name[0] != '.';
    snprintf(name, sizeof(name), "%lu", count ? job->job % count : 0);
    fd = openat(fd, name, O_RDONLY | O_CLOEXEC);
    closedir(folder);

    return fd;
}

/* Run the program that the file @name describes.  usage[] has the format. */
static int run_named(int dir, const char *name, int null, int errors)
{
    static char text[1 << 16], *words[sizeof(text) + 1];
    int file = openat(dir, name, O_RDONLY | O_CLOEXEC), nr = 0;
    int input = null, status;
    ssize_t size = read(file, text, sizeof(text) - 1);
    char *at, **argv = words + 1, **env = words;
    struct command command;
    bool is_loop;

    if ( size < 0 && errno == EISDIR )
    {
        file = open_input(file);
        size = read(file, text, sizeof(text) - 1);
    }
    close(file);
    text[size > 0 ? size : 0] = '\0';
    for ( at = text; at < text + size; at += strlen(at) + 1 )
        words[nr++] = at;
    words[nr] = NULL;

    if ( nr < 2 || chdir(words[0]) )
    {
        dprintf(errors, "this guest has no such program\n");
        return CANNOT_RUN;
    }

    is_loop = !strcmp(*argv, "@loop");
    argv += is_loop;

    if ( *argv && **argv == '<' )
        input = open(*argv++ + 1, O_RDONLY | O_CLOEXEC);
    if ( input < 0 )
    {
        dprintf(errors, "cannot open its input: %m\n");
        return CANNOT_RUN;
    }

    /*
     * Build the environment at the start of words[], over entries already used.
     */
    while ( *argv && **argv == '+' )
        *env++ = *argv++ + 1;
    *env = NULL;

    command = (struct command){
        argv, *words ? words : environ, { input, null, errors },
    };
    status = !*argv ? CANNOT_RUN :
             is_loop ? loop_start(&command, NULL, true) : run(&command);
    if ( input != null )
        close(input);

    return status;
}

static void serve_vcpu(int dir, unsigned int vcpu)
{
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    int errors = memfd_create("errors", MFD_CLOEXEC);
    char last[XEN_DNA_NAME_SIZE] = "";

    hide_other_cpus(vcpu);
    attach(vcpu);
    /*
     * Fail now if the hypercall does not work.  Repeating it later does not
     * begin an extra job.
     */
    job_op(XEN_DNA_JOB_begin, 0);
    dprintf(STDOUT_FILENO, "dna-runner: vCPU %u is ready%s\n", vcpu,
            litmus.control >= 0 ? ", on LITMUS^RT" : "");

    for ( ; ; )
    {
        char name[XEN_DNA_NAME_SIZE], text[512];
        int status;

        if ( !begin_job() )
            continue;

        memcpy(name, job->program, sizeof(name));
        if ( litmus.joined )
            *strrchr(name, '+') = '\0';
        if ( loop.pid && strcmp(name, last) )
            loop_kill();
        strcpy(last, name);

        status = loop.pid ? loop_resume(release)
                          : run_named(dir, name, null, errors);
        if ( status )
        {
            ssize_t size = pread(errors, text, sizeof(text), 0);

            warnx("'%s' ended with status %d: %.*s", name, status,
                  size > 0 ? (int)size : 0, text);
        }
        if ( ftruncate(errors, 0) || lseek(errors, 0, SEEK_SET) )
            err(1, "cannot clear the job's errors");

        job_op(XEN_DNA_JOB_end, status);
    }
}

static int serve(const char *path)
{
    int dir = open(path, O_DIRECTORY | O_CLOEXEC);
    long vcpu, nr = sysconf(_SC_NPROCESSORS_ONLN);

    if ( dir < 0 )
        err(1, "%s", path);

    share_mounts();
    for ( vcpu = 0; vcpu < nr; vcpu++ )
    {
        pid_t child = fork();

        if ( child < 0 )
            err(1, "fork");
        if ( !child )
        {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            serve_vcpu(dir, vcpu);
        }
    }

    wait(NULL);
    errx(1, "a vCPU's runner has ended");
}

/*
 * A process that exec'd the runner may have left it children, for which
 * wait_for_all() would wait as if they were part of a job.  In that case
 * continue in a new process, which has none.
 */
static void leave_children(void)
{
    int status;
    pid_t runner;

    if ( waitpid(-1, NULL, WNOHANG) < 0 )
        return;

    runner = fork();
    if ( runner < 0 || (runner && waitpid(runner, &status, 0) < 0) )
        err(1, "fork");
    if ( runner )
        exit(shell_status(status));
    prctl(PR_SET_PDEATHSIG, SIGKILL);
}

/* Run @command for each job.  Returns the runner's exit status. */
static int run_jobs(const struct command *command, bool once)
{
    bool is_loop = loop.pid, ran = false;

    for ( ; ; )
        if ( begin_job() )
        {
            job_op(XEN_DNA_JOB_end,
                   is_loop ? loop_resume(release) : run(command));
            if ( is_loop && !loop.pid )
                return loop.exit_status;
            ran = true;
        }
        else if ( once && ran )
        {
            if ( is_loop )
                loop_close();
            return 0;
        }
}

int main(int argc, char **argv)
{
    static const struct option options[] = {
        { "vcpu", required_argument, NULL, 'v' },
        { "serve", required_argument, NULL, 's' },
        { "scatter", required_argument, NULL, 'S' },
        { "trace", required_argument, NULL, 't' },
        { "once", no_argument, NULL, 'o' },
        { "event", required_argument, NULL, 'e' },
        { "loop", no_argument, NULL, 'l' },
        { "user", required_argument, NULL, 'u' },
        { "help", no_argument, NULL, 'h' },
        { },
    };
    unsigned long vcpu = 0, mib;
    struct command command = { .env = environ, .streams = OUR_STREAMS };
    const struct passwd *user = NULL;
    bool once = false, is_loop = false;
    char *end, *report = NULL;
    int opt, status;

    while ( (opt = getopt_long(argc, argv, "+v:s:S:t:oh", options, NULL)) != -1 )
        switch ( opt )
        {
        case 'v':
            vcpu = strtoul(optarg, &end, 10);
            if ( *end || end == optarg || vcpu >= CPU_SETSIZE )
                errx(2, "'%s' is not a vCPU number", optarg);
            break;
        case 'S':
            mib = strtoul(optarg, &end, 10);
            if ( *end || end == optarg || mib > MAX_SCATTERED_MIB )
                errx(2, "--scatter takes 0 to %d MiB", MAX_SCATTERED_MIB);
            if ( mib )
                scatter(mib);
            break;
        case 's':
            return serve(optarg);
        case 't':
            report = optarg;
            break;
        case 'o':
            once = true;
            break;
        case 'e':
            open_events(optarg);
            break;
        case 'l':
            is_loop = true;
            break;
        case 'u':
            user = find_user(optarg);
            break;
        default:
            fputs(usage, opt == 'h' ? stdout : stderr);
            return opt == 'h' ? 0 : 2;
        }

    if ( optind == argc )
    {
        fputs(usage, stderr);
        return 2;
    }

    if ( user && (!is_loop || report) )
        errx(2, "--user needs --loop, and does not work with --trace");

    command.argv = argv + optind;
    if ( report )
        return trace(report, &command, is_loop);

    leave_children();
    attach(vcpu);
    if ( is_loop && (status = loop_start(&command, user, false)) )
        return status;

    return run_jobs(&command, once);
}
