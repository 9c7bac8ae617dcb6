/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Runs commands in the emulator's dom0 for whoever is at the other end of
 * standard input and output.  Sizes are 32 bits, little-endian.
 *
 * Request: the sizes of argv and of the input; argv, each word ending in NUL;
 *          the input.
 * Reply:   the exit status; the sizes of the output and errors; both of them.
 */

#define _GNU_SOURCE
#include <err.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <sys/mman.h>
#include <sys/wait.h>

static void receive(int from, void *data, size_t size)
{
    ssize_t got;

    for ( ; size; size -= got, data = (char *)data + got )
        if ( (got = read(from, data, size)) <= 0 )
            exit(0);
}

static void send_all(int to, const void *data, size_t size)
{
    ssize_t sent;

    for ( ; size; size -= sent, data = (const char *)data + sent )
        if ( (sent = write(to, data, size)) <= 0 )
            err(1, "write");
}

static void copy(int from, int to, size_t size)
{
    static char buffer[1 << 15];
    size_t part;

    for ( ; size; size -= part )
    {
        part = size < sizeof(buffer) ? size : sizeof(buffer);
        receive(from, buffer, part);
        send_all(to, buffer, part);
    }
}

static uint32_t run(char **argv, const int *streams)
{
    int status, fd;
    pid_t child = vfork();

    if ( !child )
    {
        for ( fd = 0; fd < 3; fd++ )
            dup2(streams[fd], fd);
        execvp(argv[0], argv);
        _exit(127);
    }
    if ( child < 0 || waitpid(child, &status, 0) < 0 )
        err(1, "%s", argv[0]);

    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static void serve_one(void)
{
    uint32_t request[2], reply[3];
    int streams[3], fd, nr = 0;
    char *text, **argv, *at;

    receive(STDIN_FILENO, request, sizeof(request));
    text = calloc(request[0] + 1UL, 1);
    argv = calloc(request[0] + 1UL, sizeof(*argv));
    if ( !text || !argv )
        err(1, "calloc");

    receive(STDIN_FILENO, text, request[0]);
    for ( at = text; at < text + request[0]; at += strlen(at) + 1 )
        argv[nr++] = at;

    for ( fd = 0; fd < 3; fd++ )
        streams[fd] = memfd_create("stream", MFD_CLOEXEC);
    copy(STDIN_FILENO, streams[0], request[1]);
    lseek(streams[0], 0, SEEK_SET);

    reply[0] = run(argv, streams);
    for ( fd = 1; fd < 3; fd++ )
        reply[fd] = lseek(streams[fd], 0, SEEK_END);

    send_all(STDOUT_FILENO, reply, sizeof(reply));
    for ( fd = 1; fd < 3; fd++ )
    {
        lseek(streams[fd], 0, SEEK_SET);
        copy(streams[fd], STDOUT_FILENO, reply[fd]);
    }

    for ( fd = 0; fd < 3; fd++ )
        close(streams[fd]);
    free(argv);
    free(text);
}

int main(void)
{
    for ( ; ; )
        serve_one();
}
