/* SPDX-License-Identifier: GPL-2.0-only */
/* Starting DNA, and what the cache layer and CPU hotplug ask of it. */

#include <xen/cpu.h>
#include <xen/init.h>

#include "control.h"

static void cf_check get_claim(struct llc_claim *claim)
{
    const struct dna_policy *policy = ACCESS_ONCE(dna.policy);
    const struct dna_cache *cache;

    claim->active = policy;
    claim->partitioned = policy && policy->decide;
    claim->reserved_ways = dna.params.reserved_ways;
    for_each_dna_cache ( cache )
        claim->cores[cache->id] = cache->nr_cores;
}

static int cf_check check_guest(const struct domain *d)
{
    if ( d->dna && d->dna->nr_bound && dna_reads_tables(dna.policy) )
        return llc_refuse(-EBUSY, "policy %s already gives %pd's tasks their "
                          "ways", dna.policy->name, d);

    return 0;
}

static void dump_core(struct dna_core *core)
{
    const struct dna_task *task;
    struct xen_dna_core now;

    spin_lock(&core->cache->lock);
    dna_get_core(core, &now);
    spin_unlock(&core->cache->lock);

    printk("core %u: pool %u socket %u ways %u bandwidth %u mask %#x budget "
           "%"PRIu64"%s\n", now.cpu, core->pool->cpupool_id,
           arch_llc_cache_id(now.cpu), now.ways, now.bandwidth, now.mask,
           now.budget, now.throttled ? " throttled" : "");

    for_each_dna_task ( task, core )
        printk("  %pv: table %s period %"PRIu64" completed %"PRIu64" late "
               "%"PRIu64"%s\n", task->vcpu,
               task->table ? task->binding.table : "-", task->binding.period,
               task->jobs.completed, task->missed,
               task->head.begun ? " begun" : "");
}

static void cf_check dump(void)
{
    struct dna_core *core;

    printk("DNA: policy %s, %u tasks, %u faults, %u preemptions, guards %#x\n",
           dna.params.name, dna.nr_tasks, arch_llc_faults(), llc_nr_preemptions,
           dna.guards_on);
    for_each_dna_core ( core )
        dump_core(core);
}

static const struct llc_allocator allocator = {
    .get_claim     = get_claim,
    .check_guest   = check_guest,
    .set_first_way = dna_set_first_way,
    .dump          = dump,
    .dump_cpu      = arch_dna_dump,
};

static void unbind_all(void)
{
    const struct dna_core *core;

    dna_turn_off();
    for ( core = dna.cores; core < dna.cores + DNA_MAX_CORES; core++ )
        while ( core->nr_tasks )
            dna_unbind(list_first_entry(&core->tasks, struct dna_task,
                                        on_core)->vcpu);
    dna_detach_unused();
}

/*
 * Powering off and suspending take all CPUs down and must not be refused, so
 * DNA gives up its CPUs.  At other times they must stay up, and their sibling
 * threads down.  The error is not -EBUSY, which xen-hptool retries without end.
 */
static int cf_check cpu_down_callback(struct notifier_block *nfb,
                                      unsigned long action, void *hcpu)
{
    bool refuse = false;

    if ( action != CPU_DOWN_PREPARE )
        return NOTIFY_DONE;

    spin_lock(&llc.lock);
    if ( system_state > SYS_STATE_active )
        unbind_all();
    else
        refuse = dna_owns_cpu((unsigned long)hcpu);
    spin_unlock(&llc.lock);

    return refuse ? notifier_from_errno(-EPERM) : NOTIFY_DONE;
}

static int cf_check cpu_up_callback(struct notifier_block *nfb,
                                    unsigned long action, void *hcpu)
{
    bool refuse;

    if ( action != CPU_UP_PREPARE )
        return NOTIFY_DONE;

    spin_lock(&llc.lock);
    refuse = dna_sibling_among(&dna.cpus, (unsigned long)hcpu) < nr_cpu_ids;
    spin_unlock(&llc.lock);

    return refuse ? notifier_from_errno(-EPERM) : NOTIFY_DONE;
}

/*
 * Each must refuse before any other notifier has prepared anything, because
 * smpboot cannot undo preparing an unparked CPU.  The chain runs backwards when
 * a CPU goes down, so the two need different priorities.
 */
static struct notifier_block cpu_down_nfb = {
    .notifier_call = cpu_down_callback,
}, cpu_up_nfb = {
    .notifier_call = cpu_up_callback,
    .priority = 1,
};

static int __init cf_check dna_init(void)
{
    unsigned int i;

    BUILD_BUG_ON(XEN_DNA_MAX_CORES != DNA_MAX_CORES);
    BUILD_BUG_ON(XEN_DNA_COUNTED_guest != DNA_COUNTED_GUEST);
    BUILD_BUG_ON(XEN_DNA_COUNTED_streaming * 2 - 1 != DNA_COUNTED_ALL);
    BUILD_BUG_ON(XEN_DNA_NAME_SIZE != DNA_NAME_SIZE);
    BUILD_BUG_ON(XEN_DNA_MAX_TABLE_SIZE != DNA_MAX_FILE_SIZE);

    for ( i = 0; i < DNA_MAX_CORES; i++ )
    {
        dna.cores[i].id = i;
        spin_lock_init(&dna.cores[i].lock);
        INIT_LIST_HEAD(&dna.cores[i].tasks);
    }
    for ( i = 0; i < LLC_MAX_CACHES; i++ )
        spin_lock_init(&dna.caches[i].lock);

    dna.platform.unavailable = llc_init();
    if ( !dna.platform.unavailable )
        arch_dna_probe(&dna.platform, llc.platform.model);
    if ( dna.platform.unavailable )
    {
        printk(XENLOG_INFO "DNA: unavailable: %s\n", dna.platform.unavailable);
        return 0;
    }

    printk(XENLOG_INFO "DNA: %u ways of %u KiB, %u classes\n",
           llc.platform.ways, llc.platform.way_kib, llc.platform.classes);
    dna.platform.cache_lines = llc.platform.ways * llc.platform.way_kib *
                               (1024 / DNA_LINE_BYTES);
    dna.params.min_ways = dna_default_min_ways(llc.platform.ways);
    if ( dna.platform.flags & XEN_DNA_INFO_knows_prefetch )
        dna.params.flags |= XEN_DNA_POLICY_no_prefetch;
    arch_dna_init(dna_throttle_alarm);
    open_softirq(DNA_SOFTIRQ, dna_softirq);
    register_cpu_notifier(&cpu_down_nfb);
    register_cpu_notifier(&cpu_up_nfb);
    llc.allocator = &allocator;

    return 0;
}
__initcall(dna_init);
