/* SPDX-License-Identifier: MIT */
/*
 * A thermostat that takes a step every 10 ms.
 *
 *     cc example.c $(pkg-config --cflags --libs dnajob) -o example
 *     ./example                                           # on a timer
 *     dna-runner --vcpu 1 --loop --user nobody ./example  # as a task of Xen's
 */

#include <stdio.h>

#include <dnajob.h>

#define PERIOD_NS   10000000
#define STEPS       20

int main(void)
{
    /* Everything before the first call is set-up. */
    double temperature = 12, target = 20;

    for ( int step = 0; step < STEPS; step++ )
    {
        if ( dna_next_job(PERIOD_NS) )
        {
            perror("dna_next_job");
            return 1;
        }

        temperature += 0.25 * (target - temperature);
        printf("step %d: %.1f degrees\n", step, temperature);
    }

    return 0;
}
