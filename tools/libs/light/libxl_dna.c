/* SPDX-License-Identifier: LGPL-2.1-only */
/* The DNA calls that change Xen's state.  libxl_dna_query.c has the rest. */

#include "libxl_osdeps.h" /* must come before any other headers */
#include "libxl_internal.h"

#include <xen/vcat.h>

/* The reservation that RTDS gives a vCPU by default. */
#define RTDS_DEFAULT_PERIOD_US 10000
#define RTDS_DEFAULT_BUDGET_US 4000

int libxl__dna_failed(libxl__gc *gc, uint32_t cmd, const char *reason)
{
    int error = errno;

    if (reason[0])
        LOG(ERROR, "%s", reason);
    else if (error == ENOSYS && XEN_VCAT_IS_OP(cmd))
        LOG(ERROR, "vCAT is unavailable: Xen was built without CONFIG_VCAT");
    else if (error == ENOSYS)
        LOG(ERROR,
            "DNA is unavailable: Xen was built without CONFIG_SCHED_DNA");
    else
        LOGE(ERROR, "DNA hypercall failed");

    switch (error) {
    case ENOSYS:
    case ENODEV:
        return ERROR_NI;
    case ENOENT:
        return ERROR_NOTFOUND;
    case ENOMEM:
        return ERROR_NOMEM;
    case EINVAL:
    case ERANGE:
    case EXDEV:
        return ERROR_INVAL;
    default:
        return ERROR_FAIL;
    }
}

static int check_name(libxl__gc *gc, const char *name)
{
    if (!name || strlen(name) < XEN_DNA_NAME_SIZE)
        return 0;

    LOG(ERROR, "the name %s is longer than %d characters", name,
        XEN_DNA_NAME_SIZE - 1);
    return ERROR_INVAL;
}

static int copy_name(libxl__gc *gc, char *to, const char *name)
{
    int rc = check_name(gc, name);

    if (!rc && name)
        strcpy(to, name);
    return rc;
}

static int command(libxl__gc *gc, uint32_t cmd, uint32_t flags,
                   const char *name, const void *data, uint32_t size)
{
    char reason[XEN_DNA_REASON_SIZE];
    int rc = check_name(gc, name);

    if (!rc && xc_dna_command(CTX->xch, cmd, flags, name, data, size, reason))
        rc = libxl__dna_failed(gc, cmd, reason);
    return rc;
}

int libxl__dna_command(libxl__gc *gc, uint32_t cmd, const void *data,
                       uint32_t size)
{
    return command(gc, cmd, 0, NULL, data, size);
}

int libxl_dna_table_load(libxl_ctx *ctx, const char *path, const char *name,
                         bool force, bool replace, libxl_dna_table_state state)
{
    GC_INIT(ctx);
    uint32_t flags = (force ? XEN_DNA_force : 0) |
                     (replace ? XEN_DNA_replace : 0) |
                     MASK_INSR(state, XEN_DNA_state_mask);
    /* Read one byte more than the limit, so that Xen refuses a larger file. */
    size_t size = XEN_DNA_MAX_TABLE_SIZE + 1;
    void *data = libxl__malloc(gc, size);
    FILE *file = fopen(path, "re");
    int rc = ERROR_FAIL;

    if (file)
        size = fread(data, 1, size, file);

    if (!file || ferror(file))
        LOGE(ERROR, "cannot read %s", path);
    else
        rc = command(gc, XEN_DNA_OP_load, flags, name, data, size);

    if (file)
        fclose(file);
    GC_FREE;
    return rc;
}

int libxl_dna_table_unload(libxl_ctx *ctx, const char *name)
{
    GC_INIT(ctx);
    int rc = command(gc, XEN_DNA_OP_unload, 0, name, NULL, 0);

    GC_FREE;
    return rc;
}

/*
 * Set a vCPU's RTDS period and budget.  Extratime is on, so that a job never
 * has to wait for RTDS to replenish the budget.
 */
static int set_reservation(libxl__gc *gc, uint32_t domid, uint32_t vcpu,
                           uint32_t period_us, uint32_t budget_us)
{
    struct xen_domctl_schedparam_vcpu params = {
        .vcpuid = vcpu,
        .u.rtds = { period_us, budget_us, XEN_DOMCTL_SCHEDRT_extra },
    };

    if (!xc_sched_rtds_vcpu_set(CTX->xch, domid, &params, 1))
        return 0;

    LOGED(ERROR, domid, "Setting the RTDS parameters of vCPU %u", vcpu);
    return ERROR_FAIL;
}

/* Pin a vCPU, leaving its former affinity in @before. */
static int pin(libxl__gc *gc, uint32_t domid, uint32_t vcpu, int cpu,
               uint8_t *before, int size)
{
    uint8_t *wanted = libxl__zalloc(gc, size);

    if (xc_vcpu_getaffinity(CTX->xch, domid, vcpu, before, NULL,
                            XEN_VCPUAFFINITY_HARD)) {
        LOGD(ERROR, domid, "There is no vCPU %u", vcpu);
        return ERROR_INVAL;
    }

    if (cpu / 8 < size)
        wanted[cpu / 8] = 1 << cpu % 8;
    if (xc_vcpu_setaffinity(CTX->xch, domid, vcpu, wanted, NULL,
                            XEN_VCPUAFFINITY_HARD)) {
        LOGD(ERROR, domid, "CPU %d is not in the domain's cpupool", cpu);
        return ERROR_INVAL;
    }

    return 0;
}

int libxl_dna_bind(libxl_ctx *ctx, uint32_t domid, uint32_t vcpu,
                   const libxl_dna_binding *b)
{
    GC_INIT(ctx);
    struct xen_dna_binding binding = {
        .domid = domid,
        .vcpu = vcpu,
        .flags = b->sporadic ? XEN_DNA_BIND_sporadic : 0,
        .period = b->period_ns,
        .deadline = b->deadline_ns ?: b->period_ns,
        .budget = b->budget_ns,
        .offset = b->offset_ns,
        .until = b->until_ns,
    };
    uint32_t period_us = min_t(uint64_t, b->period_ns / 1000, UINT32_MAX);
    uint32_t budget_us = min_t(uint64_t, b->budget_ns / 1000, UINT32_MAX);
    int size = xc_get_cpumap_size(ctx->xch);
    uint8_t *before = NULL;
    int rc = copy_name(gc, binding.table, b->table) ?:
             copy_name(gc, binding.program, b->program ?: b->table);

    if (rc)
        goto out;
    if (binding.domid != domid || binding.vcpu != vcpu || size <= 0) {
        LOGD(ERROR, domid, "There is no vCPU %u", vcpu);
        rc = ERROR_INVAL;
        goto out;
    }

    if (b->cpu >= 0) {
        before = libxl__zalloc(gc, size);
        /* Check first, so that a refused binding never moves a running task. */
        rc = command(gc, XEN_DNA_OP_bind, XEN_DNA_check, NULL, &binding,
                     sizeof(binding)) ?:
             pin(gc, domid, vcpu, b->cpu, before, size);
        if (rc)
            goto out;
    }

    rc = command(gc, XEN_DNA_OP_bind, 0, NULL, &binding, sizeof(binding));
    if (!rc)
        rc = set_reservation(gc, domid, vcpu, period_us,
                             budget_us ?: period_us);
    else if (before)
        xc_vcpu_setaffinity(ctx->xch, domid, vcpu, before, NULL,
                            XEN_VCPUAFFINITY_HARD);

out:
    GC_FREE;
    return rc;
}

int libxl__dna_bind_vcpus(libxl__gc *gc, uint32_t domid,
                          const libxl_domain_build_info *info)
{
    libxl_dna_info dna;
    int i, rc = 0;

    for (i = 0; !rc && i < info->num_dna_vcpus; i++)
        rc = libxl_dna_bind(CTX, domid, info->dna_vcpus[i].vcpu,
                            &info->dna_vcpus[i].binding);

    /*
     * Unlike xl dna-bind, only warn if a release is in progress.  Refusing
     * would destroy a domain that reboots during one.
     */
    if (i && !rc && !libxl_dna_get_info(CTX, &dna)) {
        if (dna.unfinished)
            LOGD(WARN, domid, "Its tasks get no jobs until the next release");
        libxl_dna_info_dispose(&dna);
    }
    return rc;
}

int libxl_dna_unbind(libxl_ctx *ctx, uint32_t domid, uint32_t vcpu)
{
    GC_INIT(ctx);
    struct xen_dna_binding binding = {
        .domid = min_t(uint32_t, domid, UINT16_MAX),
        .vcpu = min_t(uint32_t, vcpu, UINT16_MAX),
    };
    int rc = command(gc, XEN_DNA_OP_unbind, 0, NULL, &binding,
                     sizeof(binding)) ?:
             set_reservation(gc, domid, vcpu, RTDS_DEFAULT_PERIOD_US,
                             RTDS_DEFAULT_BUDGET_US);

    GC_FREE;
    return rc;
}

int libxl_dna_set_table(libxl_ctx *ctx, uint32_t domid, uint32_t vcpu,
                        const char *table)
{
    GC_INIT(ctx);
    struct xen_dna_binding binding = {
        .domid = min_t(uint32_t, domid, UINT16_MAX),
        .vcpu = min_t(uint32_t, vcpu, UINT16_MAX),
    };
    int rc = copy_name(gc, binding.table, table) ?:
             libxl__dna_command(gc, XEN_DNA_OP_set_table, &binding,
                                sizeof(binding));

    GC_FREE;
    return rc;
}

static int only_rtds_pool(libxl__gc *gc, uint32_t *poolid)
{
    int i, nr, found = 0;
    libxl_cpupoolinfo *pools = libxl_list_cpupool(CTX, &nr);

    if (!pools)
        return ERROR_FAIL;

    for (i = 0; i < nr; i++) {
        /* Pool 0 holds dom0, so choose it only if no other pool uses RTDS. */
        if (pools[i].sched != LIBXL_SCHEDULER_RTDS)
            continue;
        found = found && *poolid ? found + 1 : 1;
        *poolid = pools[i].poolid;
    }
    libxl_cpupoolinfo_list_free(pools, nr);

    if (found == 1)
        return 0;

    LOG(ERROR, "%s", found ? "several cpupools use rtds: name one"
                           : "no cpupool uses the rtds scheduler: create one");
    return ERROR_INVAL;
}

int libxl_dna_policy_set(libxl_ctx *ctx, const libxl_dna_policy *p)
{
    GC_INIT(ctx);
    struct xen_dna_policy policy = {
        .pool = p->poolid,
        .min_ways = p->min_ways,
        .min_bandwidth = p->min_bandwidth,
        .bandwidth = p->bandwidth,
        .unit_mbps = p->unit_mbps,
        .tick_us = p->tick_us,
        .housekeeping_us = p->housekeeping_us,
        .housekeeping_period_us = p->housekeeping_period_us,
        .reserved_ways = p->reserved_ways,
        .reserved_bandwidth = p->reserved_bandwidth,
        .flags = (p->prefetch ? 0 : XEN_DNA_POLICY_no_prefetch) |
                 (p->count_xen ? XEN_DNA_POLICY_count_xen : 0),
        .nr_shares = p->num_shares,
    };
    int i, rc = copy_name(gc, policy.name, p->name);

    if (snprintf(policy.parameters, sizeof(policy.parameters), "%s",
                 p->parameters ?: "") >= sizeof(policy.parameters)) {
        LOG(ERROR, "the policy's parameters are too long");
        rc = ERROR_INVAL;
    }
    if (!rc && policy.nr_shares > XEN_DNA_MAX_CORES) {
        LOG(ERROR, "there can be at most %d shares", XEN_DNA_MAX_CORES);
        rc = ERROR_INVAL;
    }
    if (!rc && p->poolid == LIBXL_CPUPOOL_POOLID_ANY &&
        strcmp(policy.name, "off"))
        rc = only_rtds_pool(gc, &policy.pool);

    /* Saturate rather than truncate, so that Xen refuses oversized values. */
    for (i = 0; !rc && i < p->num_shares; i++)
        policy.shares[i] = (struct xen_dna_share){
            min_t(uint32_t, p->shares[i].cpu, UINT16_MAX),
            min_t(uint32_t, p->shares[i].ways, UINT16_MAX),
            min_t(uint32_t, p->shares[i].bandwidth, UINT16_MAX),
        };

    if (!rc)
        rc = command(gc, XEN_DNA_OP_set_policy, 0, NULL, &policy,
                     sizeof(policy));

    GC_FREE;
    return rc;
}

int libxl_dna_release(libxl_ctx *ctx, const libxl_dna_release_params *p)
{
    GC_INIT(ctx);
    struct xen_dna_release release = {
        .delay = p->delay_ns,
        .duration = p->duration_ns,
        .jobs = p->jobs,
        .sample_us = p->sample_us,
        .flags = (p->cold ? XEN_DNA_RELEASE_cold : 0) |
                 (p->log_decisions ? XEN_DNA_RELEASE_decisions : 0),
    };
    int rc = command(gc, XEN_DNA_OP_release, 0, NULL, &release,
                     sizeof(release));

    GC_FREE;
    return rc;
}

int libxl_dna_set_sampling(libxl_ctx *ctx, uint32_t sample_us)
{
    GC_INIT(ctx);
    int rc = libxl__dna_command(gc, XEN_DNA_OP_set_sampling, &sample_us,
                                sizeof(sample_us));

    GC_FREE;
    return rc;
}

int libxl_dna_stop(libxl_ctx *ctx, bool drop)
{
    GC_INIT(ctx);
    int rc = command(gc, XEN_DNA_OP_stop, drop ? XEN_DNA_force : 0, NULL, NULL,
                     0);

    GC_FREE;
    return rc;
}
