/* SPDX-License-Identifier: LGPL-2.1-only */
/* The dna-*, vcat-* and guard-* entries of xl_cmdtable.c's cmd_table[]. */

#define DNA_JSON_HELP \
    "-j, --json                Print every field as JSON, unrounded\n"
#define DNA_TABLE_HELP DNA_JSON_HELP \
    "-v, --verbose             Print every column, however wide the table gets\n"
#define DNA_LOG_HELP DNA_TABLE_HELP \
    "-f, --first=N             Start at record N, counting from 0\n"
#define DNA_TIME_HELP \
    "\nA TIME is microseconds, or has a unit: ns, us, ms or s.\n"

    { "dna-info",
      &main_dna_info, 0, 0,
      "Show the cache that DNA can manage, or why DNA is unavailable",
      "[-j]",
      DNA_JSON_HELP
    },
    { "dna-load",
      &main_dna_load, 0, 1,
      "Load a phase table",
      "[options] <File>",
      "-n, --name=NAME           Load it under another name than its own\n"
      "-f, --force               Accept a table from another platform\n"
      "-r, --replace             Replace any table of that name, even while its tasks run\n"
      "-s, --state=STATE         For a learnt table: learning, learnt or drifted (learnt)\n"
    },
    { "dna-unload",
      &main_dna_unload, 0, 1,
      "Unload a phase table that no task uses",
      "<Table>",
    },
    { "dna-tables",
      &main_dna_tables, 0, 0,
      "List the loaded phase tables",
      "[options]",
      DNA_TABLE_HELP
    },
    { "dna-bind",
      &main_dna_bind, 0, 1,
      "Make a vCPU a periodic or sporadic task",
      "-p TIME [options] <Domain> <VCPU>",
      "-p, --period=TIME         Time between releases\n"
      "-s, --sporadic            The guest triggers each job, at least a period apart\n"
      "-t, --table=NAME          Its phase table\n"
      "-c, --cpu=CPU             Pin it here first; it must be pinned to one CPU\n"
      "-d, --deadline=TIME       After each release (default: the period)\n"
      "-b, --budget=TIME         Maximum time in a period at job priority\n"
      "-o, --offset=TIME         Delay its first release\n"
      "-u, --until=TIME          Release no job this late in the run, or later\n"
      "-P, --program=NAME        What the guest should run (default: the table's name)\n"
      DNA_TIME_HELP
    },
    { "dna-unbind",
      &main_dna_unbind, 0, 1,
      "Make a task an ordinary vCPU again, dropping its jobs",
      "<Domain> <VCPU|all>",
    },
    { "dna-set-table",
      &main_dna_set_table, 0, 1,
      "Give a task another table or none, even while its jobs run",
      "<Domain> <VCPU> <Table|none>",
    },
    { "dna-list",
      &main_dna_list, 0, 0,
      "List the tasks and their progress",
      "[options]",
      DNA_TABLE_HELP
    },
    { "dna-policy",
      &main_dna_policy, 0, 1,
      "Show or set how cache and bandwidth are allocated",
      "[options] [<Policy> [<Name>=<Value>...]|static <CPU>=<Ways>,<Bandwidth>...]",
      DNA_JSON_HELP
      "-c, --cpupool=POOL        The RTDS pool to manage (default: the only one)\n"
      "-w, --min-ways=N          Minimum ways for a running task (3, or 2 on a small cache)\n"
      "-b, --min-bandwidth=N     Minimum bandwidth partitions for a core (1)\n"
      "-B, --bandwidth=N         Bandwidth partitions in all (20)\n"
      "-u, --unit=MBPS           Size of a partition in MB/s (70)\n"
      "-t, --tick=TIME           Time between decisions and refills (1ms)\n"
      "-r, --reserve-ways=N      Top ways to keep for dom0 and other pools (0)\n"
      "-R, --reserve-bandwidth=N Partitions to keep for them (0)\n"
      "-x, --exclusive=0|1       The same as --reserve-ways=0 or 2\n"
      "-p, --prefetch=0|1        0 stops the tasks' CPUs from prefetching (0)\n"
      "-X, --count-xen=0|1       Charge Xen's cache misses to the budget too (1)\n"
      "-k, --housekeeping=TIME   Budget above all jobs for a task's siblings (50us)\n"
      "-K, --housekeeping-period=TIME   How often they get it (10ms)\n"
      "\ndna-info lists the policies. Options keep their values until they are set again."
      DNA_TIME_HELP
    },
    { "dna-release",
      &main_dna_release, 0, 1,
      "Start all tasks together, clearing the logs and statistics",
      "[options]",
      "-d, --duration=TIME       Release jobs for this long (default: until dna-stop)\n"
      "-n, --jobs=N              Release at most N jobs of each task\n"
      "-D, --delay=TIME          Time until the first release (50ms)\n"
      "-s, --sample=TIME         Time between counter samples, or 0 for none (5ms)\n"
      "-C, --cold                Empty the caches first\n"
      "-l, --log-decisions       Log every decision with its inputs\n"
      "-w, --wait                Return when every job has completed\n"
      "-t, --timeout=TIME        The same, but give up waiting with exit status 3\n"
      DNA_TIME_HELP
    },
    { "dna-stop",
      &main_dna_stop, 0, 1,
      "Release no more jobs",
      "[-d]",
      "-d, --drop                Also drop the jobs that are already released\n"
    },
    { "dna-wait",
      &main_dna_wait, 0, 0,
      "Wait until every job has completed",
      "[-t TIME]",
      "-t, --timeout=TIME        Give up after this long, with exit status 3\n"
      DNA_TIME_HELP
    },
    { "dna-show",
      &main_dna_show, 0, 0,
      "Show each core's job, ways and bandwidth",
      "[options]",
      DNA_TABLE_HELP
      "-w, --watch=TIME          Print again this often, until interrupted\n"
      DNA_TIME_HELP
    },
    { "dna-stats",
      &main_dna_stats, 0, 0,
      "Show the cost of decisions, mask writes and throttles",
      "[-j]",
      DNA_JSON_HELP
    },
    { "dna-jobs",
      &main_dna_jobs, 0, 0,
      "Print the completed jobs, with their response times",
      "[options]",
      DNA_LOG_HELP
      "-l, --late                Print only the jobs that ended after their deadlines\n"
      "-p, --parts               Show where each job's response time went\n"
    },
    { "dna-samples",
      &main_dna_samples, 0, 1,
      "Print the log of counter samples, or set how often they are taken",
      "[options]",
      DNA_LOG_HELP
      "-e, --every=TIME          Sample this often until the next release, or with 0 stop\n"
      DNA_TIME_HELP
    },
    { "dna-decisions",
      &main_dna_decisions, 0, 0,
      "Print the log of decisions",
      "[options]",
      DNA_LOG_HELP
    },
    { "vcat-set",
      &main_vcat_set, 0, 1,
      "Give a domain cache partitions to manage by itself, or with 0 none",
      "[options] <Domain> <Partitions>",
      "-m, --mode=MODE           exclusive, oversubscribed or shared (exclusive)\n"
      "-c, --criticality=N       Higher is more critical (0)\n"
      "-p, --preempt=0|1         Take oversubscribed ways from less critical domains (0)\n"
      "-M, --max=N               How many it may request (default: <Partitions>)\n"
      "-f, --first=WAY           The physical way of partition 0 (default: any)\n"
      "-F, --flush-gap=TIME      Minimum time between flushes that it causes; 0 for none (0)\n"
      "\nAll but --first keep their values until they are set again."
      DNA_TIME_HELP
    },
    { "vcat-list",
      &main_vcat_list, 0, 0,
      "List the domains that have cache partitions",
      "[options]",
      DNA_TABLE_HELP
    },
    { "vcat-defrag",
      &main_vcat_defrag, 0, 1,
      "Close the gaps between domains' partitions, and give the rest to DNA",
      "",
    },
    { "guard-set",
      &main_guard_set, 0, 1,
      "Turn a guard against unprofiled neighbours on or off",
      "<bwlock|reclaim|maracas|mcfs> [on|<Name>=<Value>...|off] | off",
      "bwlock                    Throttle other cores while a holder of the lock runs\n"
      "reclaim                   Lend unused bandwidth, under static, even or vc2m\n"
      "maracas                   Cut background time while memory is slow\n"
      "mcfs                      Share background time by weight, and spare QoS vCPUs\n"
      "\nbwlock and maracas need policy none, static or even.\n"
      "guard-list shows each one's parameters. Those not given return to their defaults.\n"
    },
    { "guard-list",
      &main_guard_list, 0, 0,
      "List the guards and their parameters",
      "[-j]",
      DNA_JSON_HELP
    },
    { "guard-show",
      &main_guard_show, 0, 0,
      "Show what the guards are doing on each core",
      "[-j]",
      DNA_JSON_HELP
    },
    { "guard-vcpu-set",
      &main_guard_vcpu_set, 0, 1,
      "Set what a vCPU is allowed under the guards",
      "[options] <Domain> <VCPU|all>",
      "-l, --lock=MODE           bwlock: off, fine, coarse or auto (off)\n"
      "-L, --lock-percent=N      bwlock: maximum per cent of the time with the lock (50)\n"
      "-c, --ways=N              maracas: minimum ways of the core that it is put on (0)\n"
      "-w, --weight=N            mcfs: its share of background time (1024)\n"
      "-q, --qos=PERCENT|off     mcfs: spare it stalls beyond this rate, which\n"
      "                          dna profile measures (off)\n"
      "\nOptions keep their values until they are set again.\n"
    },
    { "guard-vcpu-list",
      &main_guard_vcpu_list, 0, 0,
      "List a domain's vCPUs with their settings and use under the guards",
      "[-j] <Domain>",
      DNA_JSON_HELP
    },
