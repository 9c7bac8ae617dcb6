/* SPDX-License-Identifier: GPL-2.0-only */
/* Two processes each hold a value in xmm0 while they sleep.  Exits 1 if either loses it. */

#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

int main(void)
{
    static const struct timespec nap = { .tv_nsec = 300000 };
    int child = fork(), status = 0;
    long mine = getpid(), found = mine, call, i;

    for ( i = 0; i < 50 && found == mine; i++ )
    {
        call = SYS_nanosleep;
        asm volatile ( "movq %[mine], %%xmm0; syscall; movq %%xmm0, %[found]"
                       : [found] "=r" (found), "+a" (call)
                       : [mine] "r" (mine), "D" (&nap), "S" (0L)
                       : "rcx", "r11", "xmm0", "memory" );
    }
    if ( child )
        wait(&status);

    return found != mine || status;
}
