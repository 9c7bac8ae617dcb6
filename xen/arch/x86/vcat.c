/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * CAT's CPUID leaf and registers, for guests.  None of it is in a domain's CPU
 * policy or saved state, so the migration stream is as it was.
 */

#include <asm/cpufeature.h>
#include <asm/msr.h>
#include <asm/vcat.h>

#define CPUID_CACHES    4
#define CPUID_FEATURES  7
#define L3_SUBLEAF      1

void vcat_cpuid(const struct domain *d, uint32_t leaf, uint32_t subleaf,
                struct cpuid_leaf *res)
{
    unsigned int width = vcat_width(d);

    if ( !width )
        return;

    switch ( leaf )
    {
    case 0:
        res->a = max_t(uint32_t, res->a, PSR_CPUID_LEVEL_CAT);
        break;

    /* Software takes a partition's size from the cache's, over the width. */
    case CPUID_CACHES:
        if ( (res->a & 0x1f) && MASK_EXTR(res->a, 0xe0) == 3 )
            res->b = (res->b & 0x3fffff) | (width - 1) << 22;
        break;

    case CPUID_FEATURES:
        if ( !subleaf )
            res->b |= cpufeat_mask(X86_FEATURE_PQE);
        break;

    case PSR_CPUID_LEVEL_CAT:
        if ( !subleaf )
            res->b = PSR_RESOURCE_TYPE_L3;
        else if ( subleaf == L3_SUBLEAF )
            *res = (struct cpuid_leaf){
                .a = width - 1, .d = XEN_VCAT_CLASSES - 1,
            };
        break;
    }
}

bool vcat_rdmsr(const struct vcpu *v, uint32_t msr, uint64_t *val)
{
    uint32_t class;

    if ( msr != MSR_IA32_PSR_ASSOC )
        return vcat_get_mask(v->domain, msr - MSR_IA32_PSR_L3_MASK(0), val);
    if ( !vcat_get_class(v, &class) )
        return false;

    *val = (uint64_t)class << 32;

    return true;
}

bool vcat_wrmsr(struct vcpu *v, uint32_t msr, uint64_t val)
{
    if ( msr != MSR_IA32_PSR_ASSOC )
        return vcat_set_mask(v->domain, msr - MSR_IA32_PSR_L3_MASK(0), val);

    /* There is no monitoring, so the only RMID is zero. */
    return !(uint32_t)val && vcat_set_class(v, val >> 32);
}
