/* SPDX-License-Identifier: GPL-2.0-only */
/* Every policy.  DNA_POLICY(x) names the struct dna_policy dna_policy_x. */

DNA_POLICY(static)
DNA_POLICY(even)
DNA_POLICY(vc2m)
DNA_POLICY(dna)
DNA_POLICY(dadna)
DNA_POLICY(pace)
DNA_POLICY(ucp)
