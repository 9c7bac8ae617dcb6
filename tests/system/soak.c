/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * soak SEED COUNT [DOMID]: random operations from dom0, while tasks run
 * throttled.  One process does them, since starting xl costs the emulator far
 * more than any of them.  DOMID is a Linux guest, which is never destroyed.
 *
 * It expects two sockets of three CPUs, the tables /tmp/t0 to t3, of which
 * the last is learnt, and /tmp/guest.cfg.  It prints how often each operation
 * was tried and accepted.
 */

#include <assert.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <sys/wait.h>

#include <libxl.h>
#include <libxl_utils.h>
#include <xenctrl.h>

#define SOCKET_CPUS 3
#define CPUS        6
#define GUESTS      3
#define MANY        100     /* operations, to be worth a check of containment */
#define MIN_PERIOD_NS 200000
#define ONE_OF(type, ...) \
    ({ type all[] = { __VA_ARGS__ }; all[below(sizeof(all) / sizeof(*all))]; })
#define PICK(...)   ONE_OF(int, __VA_ARGS__)
#define WORD(...)   ONE_OF(char *, __VA_ARGS__)

static xc_interface *xch;
static libxl_ctx *ctx;
static uint32_t linux_id;
static const char *const pools[] = { "Pool-0", "dna", "other" };

/* Chosen afresh for each operation. */
static xc_domaininfo_t guests[GUESTS + 8], *guest;
static int nr_guests, vcpu, cpu;
static uint32_t pool;
static char table[] = "t0";

static int below(int limit)
{
    return random() % limit;
}

static int shell(const char *format, ...)
{
    char command[512];
    va_list args;
    int status;

    va_start(args, format);
    vsnprintf(command, sizeof(command), format, args);
    va_end(args);

    status = system(command);
    assert(WIFEXITED(status) && WEXITSTATUS(status) != 128 + SIGSEGV);

    return status;
}

static void choose(void)
{
    nr_guests = xc_domain_getinfolist(xch, 1, GUESTS + 8, guests);
    guest = &guests[nr_guests ? below(nr_guests) : 0];
    vcpu = below(2);
    cpu = 1 + below(CPUS - 1);
    pool = 1 + below(2);
    table[1] = '0' + below(3);
}

/* Pool 1 spans the sockets, and shares the second with pool 2. */
static int home_cpu(uint32_t id)
{
    return id == 1 ? 1 + below(3) : 4 + below(2);
}

/* A guest keeps its virtual CAT, and that rules out policies with tables. */
static bool has_vcat(uint32_t domid)
{
    libxl_vcat_domain *domains;
    bool found = false;
    int nr;

    assert(!libxl_vcat_list(ctx, &domains, &nr));
    while ( nr-- )
        found |= domains[nr].domid == domid;
    free(domains);

    return found;
}

static int create(void)
{
    static int serial;
    char task[80] = "";

    if ( nr_guests >= GUESTS + !!linux_id )
        return 1;
    if ( below(2) )
        sprintf(task, "\"cpu=%d,table=%s,program=write-2048-4,period=3ms\"",
                home_cpu(pool), table);

    return shell("xl create -q /tmp/guest.cfg 'name=\"g%d-%d\"' "
                 "'pool=\"%s\"' 'dna=[%s]' %s", getpid(), serial++, pools[pool],
                 task, below(3) ? "" : "'vcat=\"partitions=3,max=6,"
                                       "mode=oversubscribed,flush-gap=10ms\"'");
}

static int destroy(void)
{
    return guest->domain == linux_id ||
           libxl_domain_destroy(ctx, guest->domain, NULL);
}

static int reboot(void)
{
    return guest->domain == linux_id ||
           xc_domain_shutdown(xch, guest->domain, SHUTDOWN_reboot);
}

static int unpause(void)
{
    return xc_domain_unpause(xch, guest->domain);
}

static int pause_guest(void)
{
    return (guest->flags & XEN_DOMINF_paused) ||
           xc_domain_pause(xch, guest->domain);
}

static int migrate(void)
{
    return xc_cpupool_movedomain(xch, below(5) ? pool : 0, guest->domain);
}

static int pin(void)
{
    uint8_t map[64] = { below(3) ? 1 << home_cpu(guest->cpupool) : 0xff };

    return xc_vcpu_setaffinity(xch, guest->domain, vcpu, map, NULL,
                               XEN_VCPUAFFINITY_HARD);
}

static int reserve(void)
{
    struct xen_domctl_schedparam_vcpu params = {
        .vcpuid = vcpu,
        .u.rtds = { PICK(1000, 10000), PICK(100, 1000), below(2) },
    };

    return guest->cpupool == 0 ||
           xc_sched_rtds_vcpu_set(xch, guest->domain, &params, 1);
}

static int bind_task(void)
{
    libxl_dna_binding binding = {
        .table = below(8) ? table : NULL,
        .program = guest->domain == linux_id ? "cache-bomb"
                   : below(150) == 0 ? WORD("reboot", "crash", "spin", "escape")
                   : below(2) ? "write-2048-4"
                   : has_vcat(guest->domain) ? "churn-50"
                   : WORD("flap-50", "flap-2-11000", "forge-50", "copy-200",
                          "pry", "unplug", "flicker-200", "hoard-200",
                          "trigger-200"),
        .cpu = home_cpu(guest->cpupool),
        .period_ns = PICK(MIN_PERIOD_NS, 3000000, 20000000),
        .deadline_ns = PICK(0, 100000),
        .budget_ns = PICK(0, 0, 150000),
        .sporadic = !below(3),
    };

    return libxl_dna_bind(ctx, guest->domain, vcpu, &binding);
}

static int unbind(void)
{
    return libxl_dna_unbind(ctx, guest->domain, vcpu);
}

static int rebind(void)
{
    unbind();

    return bind_task();
}

/* With other parameters each time.  NULL keeps the policy. */
static int set_policy(char *name)
{
    libxl_dna_share shares[CPUS - 1];
    libxl_dna_policy policy;
    libxl_dna_info info;
    int i, rc = libxl_dna_get_info(ctx, &info);

    assert(!rc && !info.faults);
    policy = info.policy;
    policy.name = name ?: policy.name;
    policy.poolid = policy.poolid == XEN_DNA_NO_POOL ? pool : policy.poolid;
    policy.unit_mbps = 20;
    policy.tick_us = PICK(200, 1000, 1000, 5000);
    policy.housekeeping_us = PICK(0, 20, 100);
    policy.housekeeping_period_us = PICK(1000, 10000, 1000000000);
    policy.reserved_ways = PICK(0, 2, 5);
    policy.reserved_bandwidth = below(4);
    policy.prefetch = below(2);
    policy.count_xen = below(2);

    policy.shares = shares;
    policy.num_shares = policy.name[0] == 's' ? CPUS - 1 : 0;
    for ( i = 0; i < policy.num_shares; i++ )
        shares[i] = (libxl_dna_share){ i + 1, 2 + below(4), 1 + below(3) };

    rc = libxl_dna_policy_set(ctx, &policy);
    libxl_dna_info_dispose(&info);

    return rc;
}

static int switch_policy(void)
{
    return set_policy(WORD("dna", "dadna", "pace", "ucp", "vc2m", "even",
                           "static", "none", NULL));
}

static int turn_off(void)
{
    return set_policy("off");
}

static int unload(void)
{
    return libxl_dna_table_unload(ctx, table);
}

static int load_file(bool replace)
{
    char path[16];
    int file = below(4);

    sprintf(path, "/tmp/t%d", file);

    return libxl_dna_table_load(ctx, path, table, false, replace,
                                file == 3 && replace ? below(5) : 0);
}

static int load(void)
{
    return load_file(false);
}

static int replace(void)
{
    return load_file(true);
}

static int set_table(void)
{
    return libxl_dna_set_table(ctx, guest->domain, vcpu,
                               below(3) ? table : NULL);
}

static int sample(void)
{
    return libxl_dna_set_sampling(ctx, PICK(0, 50, 100, 2000));
}

/* Unbind the tasks that use @name, or with NULL all of them. */
static void unbind_users(const char *name)
{
    libxl_dna_task *tasks;
    int i, nr;

    assert(!libxl_dna_list_tasks(ctx, &tasks, &nr));
    for ( i = 0; i < nr; i++ )
        if ( !name || !strcmp(name, tasks[i].binding.table ?: "") )
            libxl_dna_unbind(ctx, tasks[i].domid, tasks[i].vcpu);
    libxl_dna_task_list_free(tasks, nr);
}

/* DNA keeps its CPUs, so these are refused unless it lets go first. */
static void perhaps_let_go(void)
{
    if ( below(3) )
        return;

    turn_off();
    unbind_users(NULL);
}

static int remove_cpu(void)
{
    perhaps_let_go();

    return xc_cpupool_removecpu(xch, pool, cpu);
}

static int add_cpu(void)
{
    perhaps_let_go();
    xc_cpupool_removecpu(xch, 3 - pool, cpu);

    return xc_cpupool_addcpu(xch, pool, cpu);
}

static int unplug_cpu(void)
{
    perhaps_let_go();
    xc_cpupool_removecpu(xch, pool, cpu);

    return xc_cpu_offline(xch, cpu) ?: xc_cpu_online(xch, cpu);
}

static int reload(void)
{
    unbind_users(table);

    return unload() ?: load();
}

static int stop(void)
{
    return libxl_dna_stop(ctx, below(2));
}

static int release_sampling(uint32_t sample_us)
{
    libxl_dna_release_params params = {
        .sample_us = sample_us, .cold = !below(20), .log_decisions = true,
    };

    libxl_dna_stop(ctx, true);

    return libxl_dna_release(ctx, &params);
}

static int release(void)
{
    return release_sampling(PICK(0, 100, 5000));
}

static int read_logs(void)
{
    uint64_t first = below(100);
    libxl_dna_decision *records;
    int nr, rc = libxl_dna_read_decisions(ctx, &first, &records, &nr);

    free(records);

    return rc;
}

/* Accepted if the oldest samples were overwritten within three seconds. */
static int overflow(void)
{
    libxl_dna_sample *records;
    uint64_t first = 0;
    int tries, nr;

    if ( release_sampling(100) )
        return 1;
    for ( tries = 0; tries < 10 && !first; tries++ )
    {
        usleep(300000);
        libxl_dna_read_samples(ctx, &first, &records, &nr);
        free(records);
    }

    return !first;
}

static int dump(void)
{
    return xc_send_debug_keys(xch, WORD("y", "r"));
}

static int destroy_pool(void)
{
    int i;

    for ( i = 0; i < nr_guests; i++ )
        if ( guests[i].cpupool == pool )
            xc_cpupool_movedomain(xch, 0, guests[i].domain);
    if ( below(2) )
        turn_off();

    return libxl_cpupool_destroy(ctx, pool);
}

static void restore_pools(void)
{
    libxl_bitmap none;
    libxl_uuid uuid;
    uint32_t id, home;
    int i;

    turn_off();
    unbind_users(NULL);

    libxl_bitmap_init(&none);
    libxl_cpu_bitmap_alloc(ctx, &none, 0);
    for ( id = 1; id <= 2; id++ )
    {
        libxl_uuid_generate(&uuid);
        home = id;
        if ( !libxl_cpupoolid_is_valid(ctx, id) )
            libxl_cpupool_create(ctx, pools[id], LIBXL_SCHEDULER_RTDS, none,
                                 &uuid, &home);
    }
    libxl_bitmap_dispose(&none);

    for ( i = 1; i < CPUS; i++ )
    {
        home = i <= 3 ? 1 : 2;
        xc_cpupool_removecpu(xch, 0, i);
        xc_cpupool_removecpu(xch, 3 - home, i);
        xc_cpupool_addcpu(xch, home, i);
    }
}

static int partition(void)
{
    libxl_vcat_settings settings = {
        .partitions = PICK(0, 2, 2, 3, 4, 6),
        .max_partitions = PICK(0, 6, 6),
        .mode = PICK(0, 1, 1, 1, 2),
        .criticality = below(3),
        .first = PICK(-1, -1, -1, 0, 2),
        .flush_gap_ns = PICK(0, 10000000),
    };

    settings.preempt = settings.mode == LIBXL_VCAT_MODE_OVERSUBSCRIBED &&
                       below(2);

    return guest->domain == linux_id ||
           (!has_vcat(guest->domain) && below(8)) ||
           libxl_vcat_set(ctx, guest->domain, &settings);
}

static int defragment(void)
{
    return libxl_vcat_defragment(ctx);
}

static int guard(void)
{
    libxl_guard asked = ONE_OF(libxl_guard,
        { "bwlock", true, WORD("", "window_ms=2 min_mbps=1") },
        { "reclaim", true, WORD("", "chunk_mbps=1") },
        { "maracas", true, WORD("latency=1 balance_ms=10", "rate_mbps=1") },
        { "mcfs", true, WORD("turn_us=100", "per_work=1") },
        { WORD("bwlock", "reclaim", "maracas", "mcfs", NULL), false });

    return libxl_guard_set(ctx, &asked);
}

static int allow(void)
{
    libxl_guard_settings settings = {
        .lock = below(4),
        .lock_percent = PICK(0, 1, 100),
        .ways = PICK(0, 3, 20),
        .weight = PICK(0, 1, 65536),
        .qos = below(2),
        .stall_permille = PICK(0, 500, 990),
    };

    return libxl_guard_vcpu_set(ctx, guest->domain, vcpu, &settings);
}

static bool is_guarded(void)
{
    libxl_guard *guards;
    int i, nr, on = 0;

    assert(!libxl_guard_list(ctx, &guards, &nr));
    for ( i = 0; i < nr; i++ )
        on += guards[i].on;
    libxl_guard_list_free(guards, nr);

    return on;
}

static int unplug_vcpu(void)
{
    return shell("xl vcpu-set %u %d", linux_id, 1 + below(2));
}

static int save(void)
{
    xc_domain_unpause(xch, linux_id);
    if ( shell("xl save linux /var/lib/xen/s") )
        return 1;
    restore_pools();
    assert(!shell("xl restore -e /var/lib/xen/s && rm /var/lib/xen/s"));

    return libxl_name_to_domid(ctx, "linux", &linux_id);
}

static struct operation {
    const char *name;
    int (*run)(void);
    int weight;
    bool is_slow;       /* and only for runs with a Linux guest */
    int tried, accepted;
} operations[] = {
#define OP(name, ...) { #name, name, __VA_ARGS__ }
    OP(create, 30), OP(destroy, 8), OP(reboot, 8), OP(pause_guest, 80),
    OP(unpause, 200), OP(migrate, 80), OP(pin, 150), OP(reserve, 120),
    OP(remove_cpu, 60), OP(add_cpu, 60), OP(unplug_cpu, 20),
    OP(destroy_pool, 15), OP(bind_task, 100), OP(rebind, 200), OP(unbind, 60),
    OP(switch_policy, 400), OP(turn_off, 20), OP(unload, 50), OP(load, 50),
    OP(replace, 200), OP(set_table, 200), OP(sample, 60),
    OP(reload, 30), OP(stop, 20), OP(release, 150), OP(read_logs, 60),
    OP(partition, 200), OP(defragment, 30), OP(dump, 5),
    OP(guard, 300), OP(allow, 150),
    OP(unplug_vcpu, 10, true), OP(save, 1, true), OP(overflow, 1, true), { }
};

static struct operation *draw(void)
{
    struct operation *op, *drawn = NULL;
    int total = 0;

    for ( op = operations; op->name; op++ )
        if ( (linux_id || !op->is_slow) &&
             below(total += op->weight) < op->weight )
            drawn = op;

    return drawn;
}

/* Chance alone can leave every guest without partitions for a whole run. */
static void keep_partitions(void)
{
    const libxl_vcat_settings settings = {
        .partitions = 3,
        .max_partitions = 6,
        .mode = LIBXL_VCAT_MODE_OVERSUBSCRIBED,
        .flush_gap_ns = 10000000,
    };
    bool granted = false;
    int i;

    libxl_vcat_defragment(ctx);
    for ( i = 0; i < nr_guests; i++ )
        if ( has_vcat(guests[i].domain) )
            granted |= !libxl_vcat_set(ctx, guests[i].domain, &settings);
    while ( !granted && i-- )
        granted = guests[i].domain != linux_id &&
                  !libxl_vcat_set(ctx, guests[i].domain, &settings);
}

/* Undo enough of the damage to have tasks running again. */
static void revive(void)
{
    bool by_tables = below(2);
    int i;

    restore_pools();
    for ( table[1] = '0'; table[1] < '3'; table[1]++ )
        load();

    for ( choose(), i = nr_guests; i < 2; i++, choose() )
        create();
    keep_partitions();

    for ( i = 0; i < nr_guests; i++ )
    {
        guest = &guests[i];
        guest->cpupool = 1 + i % 2;
        xc_cpupool_movedomain(xch, guest->cpupool, guest->domain);
        unpause();
        for ( vcpu = 0; vcpu < 2; vcpu++ )
            if ( !by_tables || !has_vcat(guest->domain) )
                bind_task();
    }
    if ( set_policy(WORD("dna", "dadna", "pace", "static")) )
        set_policy("even");
    release();
}

#include "soak-checks.h"

int main(int argc, char **argv)
{
    xentoollog_logger *quiet = (void *)xtl_createlogger_stdiostream(
        stderr, XTL_CRITICAL, 0);
    int left, idle = 99, throttled, nr_busy = 0, nr_throttled = 0;
    int waiting, nr_partitioned = 0, nr_waiting = 0;
    int nr_guarded = 0, nr_guarded_busy = 0, nr_overran = 0;
    int sporadic, nr_sporadic = 0;
    uint32_t ways;
    struct operation *op;

    srandom(atoi(argv[1]));
    if ( argc > 3 )
        linux_id = atoi(argv[3]);
    xch = xc_interface_open(quiet, quiet, 0);
    assert(xch && !libxl_ctx_alloc(&ctx, LIBXL_VERSION, 0, quiet));

    for ( left = atoi(argv[2]); left; left-- )
    {
        if ( idle > 1 )
            revive(), idle = 0;
        usleep(below(1000));

        ways = check_partitions(&waiting);
        nr_partitioned += !!ways;
        nr_waiting += !!waiting;
        idle = check_cores(ways, &throttled) ? 0 : idle + 1;
        nr_busy += !idle;
        nr_throttled += !!throttled;
        if ( is_guarded() )
            nr_guarded++, nr_guarded_busy += !idle;

        nr_overran += !!check_tasks(&sporadic);
        nr_sporadic += !!sporadic;
        check_tables();
        check_gaps();

        choose();
        op = draw();
        op->tried++;
        op->accepted += !op->run();
    }
    revive();
    if ( atoi(argv[2]) >= MANY )
        check_containment();

    for ( op = operations; op->name; op++ )
        printf("%s %d %d\n", op->name, op->tried, op->accepted);
    printf("busy %d %d\n", nr_busy, nr_throttled);
    printf("partitioned %d %d\n", nr_partitioned, nr_waiting);
    printf("overran %d %d\n", nr_overran, nr_sporadic);
    printf("guarded %d %d\n", nr_guarded, nr_guarded_busy);

    return 0;
}
