/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The events that ask for a sporadic task's jobs.  The runner takes one only
 * when Xen has no job for the task.  The rest queue at their source, since Xen
 * would merge their triggers.
 */

#ifndef DNA_EVENTS_H
#define DNA_EVENTS_H

#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <stdbool.h>
#include <unistd.h>
#include <sys/stat.h>

#include "loop.h"

static int event_fifo = -1;

static void open_events(const char *path)
{
    struct stat file;

    if ( stat(path, &file) || !S_ISFIFO(file.st_mode) )
        errx(2, "'%s' is not a FIFO: make it with mkfifo", path);

    /* Being a writer too, we see no end of file when another closes it. */
    event_fifo = open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if ( event_fifo < 0 )
        err(1, "%s", path);
}

/* Take one event, which is a line in the FIFO or a message from the loop. */
static bool take_event(int timeout_ms)
{
    struct pollfd fds[] = {
        { event_fifo, POLLIN, 0 }, { loop.channel, POLLIN, 0 },
    };
    char byte;

    if ( poll(fds, 2, timeout_ms) < 1 )
        return false;

    /* A loop that has ended gets a job too, whose status says so. */
    if ( fds[1].revents )
        return recv(loop.channel, &byte, 1, 0) < 1 || byte == CHANNEL_EVENT;

    while ( read(event_fifo, &byte, 1) == 1 )
        if ( byte == '\n' )
            return true;

    return false;
}

#endif /* DNA_EVENTS_H */
