# SPDX-License-Identifier: GPL-2.0-only
# `make help` lists the targets. docs/building.md explains them.

BUILD := $(abspath $(or $(DNA_BUILD),build))
JOBS ?= $(shell nproc)
PYTHON ?= /usr/bin/python3
XEN_SRC ?=
QEMU_SRC ?=
export DNA_BUILD := $(BUILD)

BIN := $(BUILD)/venv/bin
STAMP := $(BUILD)/stamps
step = @mk/step.sh $(BUILD)/logs/$(1).log $(2)
done = @mkdir -p $(@D) && touch $@
files = $(shell find $(1) -type f -not -name '*.pyc')

# Each step uses every core by itself.
.NOTPARALLEL:
.DELETE_ON_ERROR:
.PHONY: help demo test check lint soak fuzz test-without bench validate build release debug without \
	without-vcat python shell tables patches clean FORCE

help:
	@echo 'make demo      profile programs and compare the policies on the emulator (out/demo/)'
	@echo 'make test      linters, type checker and all tests'
	@echo 'make check     linters, type checker and the tests that need no Xen build'
	@echo 'make soak      10,000 random operations on a debug Xen'
	@echo 'make fuzz      a million tables under the sanitizers'
	@echo 'make bench     the performance figures in the docs'
	@echo 'make validate  compare the simulator and dna check with Xen (out/validation/)'
	@echo 'make python    the dna command alone, with the allocator compiled again'
	@echo 'make build     the emulator, both hypervisors, the tools and the images'
	@echo 'make deb       the hypervisor and tools as a Debian package (out/)'
	@echo 'make test-deb  install that on a Debian disk, boot it on the emulator and purge it'
	@echo 'make shell     a shell in dom0 on the emulator'
	@echo 'make tables    measure the shipped tables again'
	@echo 'make patches   our changes as series for git am (out/patches/)'
	@echo 'make clean     remove the build folder'

demo: release
	@$(BIN)/python mk/demo.py out/demo

# A file's tests share an emulator. The quick unit tests come last, so that no worker ends alone.
test: lint debug $(STAMP)/deb-packages
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder tests/system tests/unit

check: lint
	$(BIN)/pytest -n 2 tests/unit

soak: debug
	OPERATIONS=$(or $(OPERATIONS),10000) $(BIN)/pytest -qs tests/system/test_soak.py

fuzz: python
	ROUNDS=$(or $(ROUNDS),1000000) $(BIN)/pytest -qs tests/unit/test_fuzz.py

test-without: debug without without-vcat
	$(BIN)/pytest -q tests/system/test_without.py

lint: python
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	shellcheck -x .ci/run mk/*.sh scripts/examples/*.sh emulator/dom0/init workloads/guest/init
	shellcheck -x $(DEB_SCRIPTS)

bench: release
	@$(BIN)/python bench/allocator.py
	@$(BIN)/python bench/phase_quality.py
	@$(BIN)/python bench/phase_speed.py
	@$(BIN)/python bench/adaptive.py out/adaptive
	@$(BIN)/python bench/paper.py
	@$(BIN)/python bench/policies.py
	@$(BIN)/python bench/emulator.py
	@$(BIN)/python bench/masks.py
	@$(BIN)/python bench/vcat.py
	@$(BIN)/python bench/loops.py

validate: release
	@$(BIN)/python bench/on_xen.py out/validation
	@$(BIN)/python bench/verdicts.py out/validation
	@$(BIN)/python bench/learning.py out/validation

shell: release
	@$(BIN)/dna shell

tables: release
	@$(BIN)/python mk/shipped_tables.py out/profiles workloads/tables $(PROGRAMS)

patches: $(STAMP)/xen-source $(STAMP)/qemu-source
	$(call step,patches-xen,'Writing out/patches/xen') \
		mk/export-patches.sh xen $(BUILD)/upstream/xen out/patches/xen
	$(call step,patches-qemu,'Writing out/patches/qemu') \
		mk/export-patches.sh qemu $(BUILD)/upstream/qemu out/patches/qemu

clean:
	@if [ -d $(STAMP) ]; then rm -rf $(BUILD); fi

include mk/build.mk mk/deb.mk
