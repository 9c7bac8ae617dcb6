/* SPDX-License-Identifier: GPL-2.0-only */
/* A command, and waiting for the processes that it makes. */

#ifndef DNA_PROCESS_H
#define DNA_PROCESS_H

#include <unistd.h>
#include <sys/wait.h>

#define CANNOT_RUN          127

struct command {
    char **argv, **env;
    int streams[3];     /* its input, output and errors */
};

#define OUR_STREAMS { STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO }

static void take_streams(const struct command *command)
{
    int fd;

    for ( fd = 0; fd < 3; fd++ )
        if ( command->streams[fd] != fd )
            dup2(command->streams[fd], fd);
}

static int shell_status(int status)
{
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

/* Wait for @command and all its descendants, and return its exit status. */
static int wait_for_all(pid_t command)
{
    int status, result = CANNOT_RUN;
    pid_t ended;

    while ( (ended = waitpid(-1, &status, __WALL)) > 0 )
        if ( ended == command )
            result = shell_status(status);

    return result;
}

#endif /* DNA_PROCESS_H */
