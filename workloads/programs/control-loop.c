/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * control-loop [KIB [PASSES]]: a predictive controller that sets up once and
 * then takes a step every 10 ms.  A step refines its command in several passes
 * over a model of the plant, so it is quick only while that stays in the cache.
 */

#include "dnajob.h"
#include "workload.h"

#define PERIOD_NS       10000000
#define FRACTION_BITS   30
#define SET_POINT       1000000
#define STEPS_PER_SWING 100

/* The plant's response to a command, at one instant of the horizon. */
struct stage {
    int64_t response;
} __attribute__((aligned(LINE_BYTES)));

/* The responses fall in a straight line, and add up to about one. */
static void identify(struct stage *model, size_t nr)
{
    size_t i;

    for ( i = 0; i < nr; i++ )
        model[i].response = (2ULL << FRACTION_BITS) * (nr - i) / nr / nr;
}

static int64_t predict(const volatile struct stage *model, size_t nr,
                       int64_t command)
{
    const volatile struct stage *end = model + nr;
    int64_t output = 0;

    for ( ; model < end; model++ )
        output += model->response * command;

    return output >> FRACTION_BITS;
}

int main(int argc, char **argv)
{
    size_t nr = argument(argc, argv, 1, 2000) * 1024 / LINE_BYTES, step, pass;
    size_t passes = argument(argc, argv, 2, 5);
    struct stage *model = memory(nr * sizeof(*model));
    int64_t command = 0, position = 0;

    identify(model, nr);

    for ( step = 0; !dna_next_job(PERIOD_NS); step++ )
    {
        int64_t target = step / STEPS_PER_SWING % 2 ? -SET_POINT : SET_POINT;

        for ( pass = 0; pass < passes; pass++ )
            command += (target - position - predict(model, nr, command)) / 2;
        position += command / 4;
    }

    return 0;
}
