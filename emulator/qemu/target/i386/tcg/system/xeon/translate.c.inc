/* SPDX-License-Identifier: GPL-2.0-only */
/* The calls that translated code makes to the Xeon model. */

#ifdef CONFIG_USER_ONLY
#define gen_helper_xeon_clflush(...) qemu_build_not_reached()
#define gen_helper_xeon_repeat(...) qemu_build_not_reached()
#define gen_helper_xeon_step(...) qemu_build_not_reached()
#define gen_helper_xeon_wbinvd(...) qemu_build_not_reached()
#define gen_xeon_access NULL
#else
#include "exec/tlb-common.h"
#include "tcg/tcg-temp-internal.h"

/* Follows a load or store, which has left its page in the soft TLB. */
static void gen_xeon_access(TCGv_i64 addr, unsigned mmu_idx)
{
    int tlb = (int)offsetof(X86CPU, parent_obj.neg.tlb.f[mmu_idx]) -
              (int)offsetof(X86CPU, env);
    TCGv_i64 index = tcg_temp_ebb_new_i64(), word = tcg_temp_ebb_new_i64();
    TCGv_ptr at = tcg_temp_ebb_new_ptr();
    TCGv_i32 state = tcg_temp_ebb_new_i32();

    QEMU_BUILD_BUG_ON(sizeof(uintptr_t) != sizeof(uint64_t));

    /* From the guest's address to the host's. */
    tcg_gen_shri_i64(index, addr, TARGET_PAGE_BITS - CPU_TLB_ENTRY_BITS);
    tcg_gen_ld_i64(word, tcg_env, tlb + (int)offsetof(CPUTLBDescFast, mask));
    tcg_gen_and_i64(index, index, word);
    tcg_gen_ld_ptr(at, tcg_env, tlb + (int)offsetof(CPUTLBDescFast, table));
    tcg_gen_add_ptr(at, at, (TCGv_ptr)index);
    tcg_gen_ld_i64(word, at, offsetof(CPUTLBEntry, addend));
    tcg_gen_add_i64(addr, addr, word);

    tcg_gen_shri_i64(index, addr, XEON_LINE_BITS);
    tcg_gen_andi_i64(index, index, xeon_line_mask);
    tcg_gen_ld_ptr(at, tcg_env, offsetof(CPUX86State, xeon_lines));
    tcg_gen_add_ptr(at, at, (TCGv_ptr)index);
    tcg_gen_ld8u_i32(state, at, 0);
    gen_helper_xeon_access(state, tcg_env, addr);

    tcg_temp_free_i32(state);
    tcg_temp_free_ptr(at);
    tcg_temp_free_i64(word);
    tcg_temp_free_i64(index);
}
#endif

/*
 * icount restarts a REP instruction for every step, which is slow.  The model
 * charges steps by itself, so it can take this many, plus one, in a go.
 */
#define XEON_REP_MAX 63

static void gen_xeon_step(void)
{
    if (xeon_enabled) {
        gen_helper_xeon_step(tcg_env);
    }
}

static void gen_xeon_repeat(void)
{
    if (xeon_enabled) {
        gen_helper_xeon_repeat(tcg_env);
    }
}

static void gen_xeon_wbinvd(void)
{
    if (xeon_enabled) {
        gen_helper_xeon_wbinvd(tcg_env);
    }
}

static void gen_xeon_clflush(TCGv addr)
{
    if (xeon_enabled) {
        gen_helper_xeon_clflush(tcg_env, addr);
    }
}
