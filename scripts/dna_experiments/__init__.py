# SPDX-License-Identifier: GPL-2.0-only
"""The engine behind `dna run`, for both experiment files and scenario files.

A file (experiment_file.py, scenario_file.py) and its tables make a plan (plan.py), which describes
each run as a RunSpec (spec.py). The runner (runner.py) gives those to the simulator
(simulation.py) or to Xen (testbed.py, scenario_testbed.py, driver.py), and stores their outcomes
(results.py).
"""
