/* SPDX-License-Identifier: GPL-2.0-only */
/* Fair sharing of background time, for guards that choose what a core runs. */

#ifndef __DNA_BACKGROUND_H__
#define __DNA_BACKGROUND_H__

#include "../runtime/guard.h"

#define DNA_BACKGROUND_TURN_PARAM { "turn_us", 3000, 100, 100000 }

/* A guard calls these from its hooks of the same names.  A @turn is in ns. */
void cf_check dna_background_pick_begin(struct dna_pick *pick);
void dna_background_offer(struct dna_pick *pick,
                          const struct dna_server *server, s_time_t turn);
struct sched_unit *dna_background_choose(struct dna_pick *pick, s_time_t turn);

/* Would dna_background_choose() give the core to background work? */
bool dna_background_is_next(const struct dna_pick *pick);

/* Charge `current` for @ns of background time.  Weight 0 is the default. */
void dna_background_charge(s_time_t ns, unsigned int weight);

#endif /* __DNA_BACKGROUND_H__ */
