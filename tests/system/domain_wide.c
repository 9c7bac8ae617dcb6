/* SPDX-License-Identifier: GPL-2.0-only */
/* domain_wide DOMID PERIOD BUDGET: set RTDS's parameters, below libxl's checks. */

#include <stdlib.h>
#include <xenctrl.h>

int main(int argc, char **argv)
{
    struct xen_domctl_sched_rtds params = { atoi(argv[2]), atoi(argv[3]) };

    return !!xc_sched_rtds_domain_set(xc_interface_open(NULL, NULL, 0),
                                      atoi(argv[1]), &params);
}
