/* SPDX-License-Identifier: GPL-2.0-only */
/* What must hold whatever soak.c has done.  Only that file includes this. */

/* Returns the ways that guests have, and counts the vCPUs that wait for some. */
static uint32_t check_partitions(int *waiting)
{
    libxl_vcat_domain *domains, *a, *b;
    uint32_t taken = 0;
    int nr;

    assert(!libxl_vcat_list(ctx, &domains, &nr));
    for ( *waiting = 0, a = domains; a < domains + nr; a++ )
    {
        taken |= a->mask;
        *waiting += a->waiting;
        for ( b = domains; b < a; b++ )
            assert(!(a->mask & b->mask) ||
                   (a->settings.mode == b->settings.mode &&
                    a->settings.mode != LIBXL_VCAT_MODE_EXCLUSIVE));
    }
    free(domains);

    return taken;
}

/* Returns how many cores have a job, and counts the throttled ones too. */
static int check_cores(uint32_t guests_ways, int *throttled)
{
    uint32_t taken[CPUS / SOCKET_CPUS] = { };
    libxl_dna_core *cores, *core;
    int nr, busy = 0;

    assert(!libxl_dna_list_cores(ctx, &cores, &nr));
    for ( *throttled = 0, core = cores; core < cores + nr; core++ )
    {
        busy += core->domid != INVALID_DOMID;
        *throttled += core->throttled;
        if ( !core->ways )
            continue;
        assert(__builtin_popcount(core->mask) == core->ways);
        assert(!((taken[core->cpu / SOCKET_CPUS] | guests_ways) & core->mask));
        taken[core->cpu / SOCKET_CPUS] |= core->mask;
    }
    free(cores);

    return busy;
}

/*
 * No task may wait for RTDS.  Returns how many have overrun, and counts the
 * sporadic ones that have had jobs and may have more.
 */
static int check_tasks(int *sporadic)
{
    libxl_dna_task *tasks;
    int i, nr, overran = 0;

    assert(!libxl_dna_list_tasks(ctx, &tasks, &nr));
    for ( *sporadic = i = 0; i < nr; i++ )
    {
        struct xen_domctl_schedparam_vcpu params = { .vcpuid = tasks[i].vcpu };

        overran += !!tasks[i].overruns;
        *sporadic += tasks[i].binding.sporadic && tasks[i].released &&
                     !tasks[i].finished;
        assert(tasks[i].completed + tasks[i].failed <= tasks[i].released);
        assert(!tasks[i].binding.table == !tasks[i].state);
        /* The xl that reboots a domain may be between binding and reserving. */
        if ( !tasks[i].released )
            continue;

        if ( xc_sched_rtds_vcpu_get(xch, tasks[i].domid, &params, 1) )
            assert(errno == ESRCH);
        else
            assert(params.u.rtds.flags & XEN_DOMCTL_SCHEDRT_extra);
    }
    libxl_dna_task_list_free(tasks, nr);

    return overran;
}

/* A count that a change of table had got wrong would wrap, or never fall. */
static void check_tables(void)
{
    libxl_dna_table *tables;
    int i, nr;

    assert(!libxl_dna_list_tables(ctx, &tables, &nr));
    for ( i = 0; i < nr; i++ )
        assert(tables[i].tasks <= 2 * (GUESTS + 8) &&
               tables[i].drifts <= tables[i].replaced + 1);
    libxl_dna_table_list_free(tables, nr);
}

/* In a run's first jobs, no task's releases are closer than any period. */
static void check_gaps(void)
{
    libxl_dna_job *jobs, *a, *b;
    uint64_t first = 0;
    int nr;

    assert(!libxl_dna_read_jobs(ctx, &first, &jobs, &nr));
    for ( a = jobs; a < jobs + nr; a++ )
        for ( b = a + 1; b < jobs + nr && b < a + 8; b++ )
            if ( a->domid == b->domid && a->vcpu == b->vcpu )
                assert(b->release_ns >= a->release_ns + MIN_PERIOD_NS);
    free(jobs);
}

/* Whatever state the host has come to, a hung task must not stop another. */
static void check_containment(void)
{
    static const char create[] =
        "xl create -q -e /tmp/guest.cfg 'name=\"%s\"' 'pool=\"dna\"' "
        "'dna=[\"cpu=1,program=%s,period=%dms\"]'";
    libxl_dna_task *tasks;
    uint64_t completed = 0, overruns = 0;
    uint32_t domid, hung;
    int i, nr, tries;

    assert(!turn_off());
    assert(!shell(create, "hung", "spin", 10));
    assert(!shell(create, "neighbour", "read-16-1", 20));
    assert(!set_policy("none"));
    assert(!libxl_name_to_domid(ctx, "neighbour", &domid));
    assert(!libxl_name_to_domid(ctx, "hung", &hung));

    for ( tries = 0; tries < 50 && (completed < 3 || !overruns); tries++ )
    {
        /* Another guest may have shut down, which refuses a release. */
        if ( !completed && tries % 10 == 0 )
            release();
        usleep(20000);

        assert(!libxl_dna_list_tasks(ctx, &tasks, &nr));
        for ( i = 0; i < nr; i++ )
            if ( tasks[i].domid == domid )
                completed = tasks[i].completed;
            else if ( tasks[i].domid == hung )
                overruns = tasks[i].overruns;
        libxl_dna_task_list_free(tasks, nr);
    }

    assert(completed >= 3 && overruns);
    assert(!shell("xl destroy hung && xl destroy neighbour"));
}
