# SPDX-License-Identifier: GPL-2.0-only
# %% [markdown]
# # From an idea for a policy to a figure
#
# Run `dna example DIR`, and then this file in that folder: with `python`, or cell by cell in an
# editor that knows `# %%` cells. Every number here comes from the simulator.

# %%
import matplotlib.pyplot as plt

import dna_lab as lab

# %% [markdown]
# ## The idea
#
# Give every busy core the minimums. Then hand out the rest one partition at a time, to the job that
# speeds up most. Weight each job by its core's demand, raised to the parameter `power`.


# %%
def weighted(state: lab.State, power: int = 1) -> list[lab.Share]:
    limits = state.limits
    jobs = {number: core.job for number, core in enumerate(state.cores) if core.job}
    shares = dict.fromkeys(jobs, lab.Share(limits.min_ways, limits.min_bandwidth))

    # Ways take time to fill, so keep a decision for 10 ms unless a job starts or ends.
    is_held = state.now < state.memory.get("until", 0) and list(jobs) == state.memory["busy"]
    if is_held and not any(core.fresh for core in state.cores):
        return list(state.shares)
    state.memory.update(until=state.now + 10**7, busy=list(jobs))

    def value(number: int, more_ways: int, more_bandwidth: int) -> float:
        job, demand = jobs[number], state.cores[number].demand / lab.ONE
        gain = job.theta(*shares[number], more_ways, more_bandwidth)
        return gain / job.rate(limits.ways, limits.bandwidth) * min(demand, 1) ** power

    ways = limits.ways - len(jobs) * limits.min_ways
    bandwidth = limits.bandwidth - len(jobs) * limits.min_bandwidth
    while jobs and ways + bandwidth:
        offers = [(value(number, ways, 0), number, 1, 0) for number in jobs if ways]
        offers += [(value(number, 0, bandwidth), number, 0, 1) for number in jobs if bandwidth]
        _, best, way, unit = max(offers)
        shares[best] = lab.Share(shares[best].ways + way, shares[best].bandwidth + unit)
        ways, bandwidth = ways - way, bandwidth - unit
    return [shares.get(number, lab.Share(0, 0)) for number in range(len(state.cores))]


# %% [markdown]
# ## Run it beside two built-in policies
#
# The keywords replace those keys of `paper.toml`, and a list of values is a sweep. All variants run
# on the same task sets. These are too few and too short to conclude anything from, so raise
# `tasksets` and `duration_s` once the policy works.

# %%
results = lab.simulate(
    "paper.toml",
    policies=["even", "dadna", weighted],
    parameters={"weighted": {"power": [0, 2]}},
    utilizations=[2.6, 3.0, 3.4],
    tasksets=2,
    duration_s=0.5,
    decisions=True,
)
runs = results.runs()
print(f"Target: {results.target}")
print(runs[["policy", "power", "utilization", "taskset", "jobs", "late_jobs"]].head(8))

# %% [markdown]
# ## Compare in pairs
#
# Each row is one task set, and each number is a variant's late jobs less those under `even`.

# %%
late = runs.pivot(index=["utilization", "taskset"], columns="policy", values="late_jobs")
print(late.sub(late["even"], axis="index"))

# %% [markdown]
# ## Look at single jobs and decisions

# %%
jobs = results.jobs(base_policy="weighted")
print(jobs.groupby(["power", "program"], observed=True)["response_ns"].max() / 1e6)

decisions = results.decisions(base_policy="weighted", power=2)
print(decisions[["time_ns", "core", "task", "ways", "bandwidth"]].head(8))

# %% [markdown]
# ## Draw the miss ratio

# %%
totals = runs.groupby(["utilization", "policy"], observed=True)[["late_jobs", "jobs"]].sum()
percent = (100 * totals["late_jobs"] / totals["jobs"]).unstack()
figure, axes = plt.subplots(layout="constrained")
percent.plot(ax=axes, style=["o-", "s--", "^-.", "v:"])
axes.set(xlabel="Utilisation", ylabel="Deadlines missed (%)")
axes.set_title(f"Target: {results.target}", fontsize="small", wrap=True)
plt.show()
