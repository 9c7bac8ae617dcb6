/* SPDX-License-Identifier: GPL-2.0-only */
/* on-event FIFO: a sporadic loop, each of whose jobs prints one byte of FIFO. */

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "dnajob.h"

int main(int argc, char **argv)
{
    int fifo = open(argv[1], O_RDWR | O_NONBLOCK);
    char byte;

    printf("user %d %s privcmd\n", getuid(),
           system("ls -l /proc/self/fd | grep -q privcmd") ? "lacks" : "has");
    while ( !dna_next_event(fifo, 0) )
        printf("event %c\n", read(fifo, &byte, 1) == 1 ? byte : '?');
    printf("no more jobs: %m\n");

    return 0;
}
