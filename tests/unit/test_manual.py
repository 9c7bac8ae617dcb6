# SPDX-License-Identifier: GPL-2.0-only
"""The manual's links and listings, and the references to it from elsewhere."""

import re
import shutil
import subprocess

import pytest

from dna_experiments.experiment_file import read_experiment
from dna_experiments.scenario_file import read_scenarios
from helpers import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)

# Two busy cores, of which the second has the higher demand, and an idle one.
DECIDE_ONCE = r"""
#include <stdio.h>
#include "jobs.h"
#include "policy.h"

int main(int argc, char **argv)
{
    static struct dna_cursor job;
    static struct dna_state state = {
        .limits = { 20, 20, 3, 1 },
        .nr_cores = 3,
        .cores = { { .job = &job, .busy = true, .demand = DNA_ONE / 3 },
                   { .job = &job, .busy = true, .demand = DNA_ONE / 2 } },
    };
    const struct dna_policy *policy = dna_policy_find("mine");
    struct dna_share shares[DNA_MAX_CORES] = { };

    if ( dna_set_params(policy, argv[1], &state) || dna_decide(policy, &state, shares) )
        return 1;
    for ( unsigned int i = 0; i < state.nr_cores; i++ )
        printf("%ux%u ", shares[i].ways, shares[i].bandwidth);
}
"""


def prose(page):
    return FENCED.sub("", page.read_text())


def listings(name, language):
    blocks = FENCED.findall((ROOT / "docs" / name).read_text())
    return [text for kind, text in blocks if kind == language]


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Each relative link, as a file and an anchor."""
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        yield (page.parent / path).resolve() if path else page.resolve(), anchor


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    broken = [
        f"{path}#{anchor}"
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert broken == []


def test_the_readme_links_to_every_page():
    assert {page.resolve() for page in PAGES[1:]} <= {path for path, _ in links(PAGES[0])}


def test_every_page_that_another_file_names_exists():
    skipped = [f"--exclude-dir={name}" for name in ("build", "out", ".?*", "*.egg-info")]
    # Upstream Xen's own manual pages, which our patches edit, do not begin with xl-dna.
    named = r"docs/([\w-]+\.md|man/xl-dna[\w.]*\.pod)"
    found = subprocess.check_output(["grep", "-rIoP", *skipped, named], cwd=ROOT, text=True)
    assert "greedy.c:docs/paper.md" in found
    assert [line for line in found.splitlines() if not (ROOT / line.split(":")[-1]).exists()] == []


def test_the_example_policy_compiles_and_does_what_the_page_says(tmp_path):
    folder = shutil.copytree(ROOT / "xen/common/sched/dna/alloc", tmp_path / "alloc")
    [listing] = listings("policies.md", "c")
    (folder / "mine.c").write_text(listing)
    with (folder / "policies.h").open("a") as header:
        header.write("DNA_POLICY(mine)\n")
    (folder / "main.c").write_text(DECIDE_ONCE)
    program = tmp_path / "decide"
    subprocess.run(["cc", "-Wall", "-Werror", "-o", program, *folder.glob("*.c")], check=True)

    def decide(parameters):
        return subprocess.check_output([program, parameters], text=True).split()

    assert decide("") == ["3x1", "17x19", "0x0"]
    assert decide("threshold=60") == ["3x1", "3x1", "0x0"]


def test_the_example_experiment_and_scenario_files_are_valid(tmp_path):
    experiment, sweep, scenarios = listings("experiments.md", "toml")
    (path := tmp_path / "example.toml").write_text(experiment)
    assert read_experiment(path).tasksets == 15
    path.write_text(sweep)
    assert list(read_experiment(path).variants)[2] == "pace urgency=1 tick_ms=0.5"
    path.write_text(scenarios)
    assert list(read_scenarios(path).scenarios) == ["alone", "polluted", "protected"]
