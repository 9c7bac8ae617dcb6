/* SPDX-License-Identifier: GPL-2.0-only */
/* CAT as a guest sees it. */

#ifndef __ASM_X86_VCAT_H__
#define __ASM_X86_VCAT_H__

#include <xen/vcat.h>

#include <asm/psr.h>
#include <asm/x86_emulate.h>

#define VCAT_LAST_MSR MSR_IA32_PSR_L3_MASK(XEN_VCAT_CLASSES - 1)

#ifdef CONFIG_VCAT

/* Amend what the domain's policy says. */
void vcat_cpuid(const struct vcpu *v, uint32_t leaf, uint32_t subleaf,
                struct cpuid_leaf *res);

/* From MSR_IA32_PSR_ASSOC to VCAT_LAST_MSR.  False if the access must fault. */
bool vcat_rdmsr(const struct vcpu *v, uint32_t msr, uint64_t *val);
bool vcat_wrmsr(struct vcpu *v, uint32_t msr, uint64_t val);

#else

static inline void vcat_cpuid(const struct vcpu *v, uint32_t leaf,
                              uint32_t subleaf, struct cpuid_leaf *res) {}
static inline bool vcat_rdmsr(const struct vcpu *v, uint32_t msr, uint64_t *val)
{
    return false;
}
static inline bool vcat_wrmsr(struct vcpu *v, uint32_t msr, uint64_t val)
{
    return false;
}

#endif /* CONFIG_VCAT */

#endif /* __ASM_X86_VCAT_H__ */
