/* SPDX-License-Identifier: LGPL-2.1-only */
/*
 * How a long-lived program talks to dna-runner, over a socket that it inherits.
 * The program sends single bytes.  When a job may run, the runner sends the
 * time of its release, as an int64_t in nanoseconds of CLOCK_MONOTONIC.
 *
 * Programs are linked statically with this, so later runners must accept it.
 */

#ifndef DNA_CHANNEL_H
#define DNA_CHANNEL_H

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/socket.h>

/* The variable that holds the socket's descriptor. */
#define CHANNEL_VARIABLE    "DNA_JOB_FD"
/* The shim takes sleeps for the ends of jobs only while this one is set. */
#define SHIM_VARIABLE       "DNA_JOB_SHIM"

#define CHANNEL_DONE        'd'     /* the job or the set-up has ended */
#define CHANNEL_EVENT       'e'     /* an event asks for a sporadic job */

/* Returns -1 if @number is not our socket, as when a parent has closed that. */
static inline int channel_find(const char *number)
{
    int fd = atoi(number), type;
    socklen_t size = sizeof(type);

    return !getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &size) &&
           type == SOCK_SEQPACKET ? fd : -1;
}

static inline int channel_send(int fd, char message)
{
    return send(fd, &message, 1, MSG_NOSIGNAL) == 1 ? 0 : -1;
}

static inline int channel_await(int fd, int64_t *release)
{
    ssize_t size = recv(fd, release, sizeof(*release), 0);

    if ( !size || (size < 0 && errno == ECONNRESET) )
        errno = EPIPE;

    return size > 0 ? 0 : -1;
}

#endif /* DNA_CHANNEL_H */
