/* SPDX-License-Identifier: GPL-2.0-only */
/* The calls that translated code makes to the Xeon model. */

#ifdef CONFIG_USER_ONLY
#define gen_helper_xeon_access(...) qemu_build_not_reached()
#define gen_helper_xeon_repeat(...) qemu_build_not_reached()
#define gen_helper_xeon_step(...) qemu_build_not_reached()
#define gen_helper_xeon_wbinvd(...) qemu_build_not_reached()
#endif

static inline void gen_xeon_access(TCGv_i64 addr, unsigned mmu_idx)
{
    if (xeon_enabled) {
        gen_helper_xeon_access(tcg_env, addr, tcg_constant_i32(mmu_idx));
    }
}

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
