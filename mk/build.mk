# SPDX-License-Identifier: GPL-2.0-only
# From nothing to a bootable emulator. Each step leaves a stamp and a log under $(BUILD).

CHECK_PACKAGES := build-essential git python3-dev python3-venv shellcheck
BUILD_PACKAGES := acpica-tools bison checkpolicy debian-archive-keyring flex libbz2-dev \
	libglib2.0-dev liblzma-dev liblzo2-dev libncurses-dev libyajl-dev libzstd-dev ninja-build \
	pkg-config m4 python3-setuptools rsync uuid-dev zlib1g-dev zstd
# Real programs for the guest, and the tools that the tests and benchmarks use.
RUN_PACKAGES := dropbear-bin intel-cmt-cat linux-perf msr-tools openssh-client sqlite3 \
	libvips-tools rt-app rt-tests valgrind vpx-tools x264 xz-utils

ALLOCATOR := $(wildcard xen/common/sched/dna/alloc/*.[ch])
# With the folders, so that deleting a file is a change too.
XEN_FILES := $(call files,xen) $(shell find xen -type d)
TOOLS_FILES := $(call files,tools docs/man xen/include/public xen/patches)
QEMU_FILES := $(call files,emulator/qemu emulator/patches)

say_version = @sed 's/^/    /' $(BUILD)/upstream/$(1).version

build: release debug
release debug without without-vcat: %: python $(STAMP)/qemu $(STAMP)/xen-% $(STAMP)/images
python: $(STAMP)/python

$(STAMP)/check-packages: mk/build.mk
	@mk/packages.sh $(BUILD)/logs/packages.log $(CHECK_PACKAGES)
	$(done)

$(STAMP)/packages: mk/build.mk | $(STAMP)/check-packages
	@mk/packages.sh $(BUILD)/logs/packages.log $(BUILD_PACKAGES) $(RUN_PACKAGES)
	$(done)

$(STAMP)/venv: mk/requirements.txt pyproject.toml | $(STAMP)/check-packages
	@echo 'The Python packages in pyproject.toml and mk/requirements.txt will be installed in $(BUILD)/venv'
	$(call step,venv,'Creating the Python environment') $(PYTHON) -m venv $(BUILD)/venv
	$(call step,venv,'Installing Python tools') $(BIN)/pip install -r mk/requirements.txt
	$(done)

$(STAMP)/python: $(STAMP)/venv setup.py simulator/build_native.py \
		simulator/source_digests.py $(wildcard simulator/sim*.[ch]) $(ALLOCATOR)
	$(call step,python,'Installing dna and compiling the allocator') \
		env CFLAGS=-Werror $(BIN)/pip install -e .
	$(done)

# Rewritten only when XEN_SRC or QEMU_SRC changes. Leaving it unset keeps the last choice.
origin_xen = $(if $(XEN_SRC),$(abspath $(XEN_SRC)))
origin_qemu = $(if $(QEMU_SRC),$(abspath $(QEMU_SRC)))
$(STAMP)/xen-origin $(STAMP)/qemu-origin: $(STAMP)/%-origin: FORCE
	@test -z '$(origin_$*)' || test -e '$(origin_$*)' || \
		{ echo 'There is no $* source at $(origin_$*)' >&2; exit 1; }
	@mkdir -p $(@D) $(BUILD)/upstream
	@test -f $@ && test -z '$(origin_$*)' -o "$$(cat $@)" = '$(origin_$*)' || echo '$(origin_$*)' >$@

$(STAMP)/xen-source: $(STAMP)/xen-origin mk/fetch-source.sh | $(STAMP)/packages
	$(call step,xen-source,'Getting Xen 4.20') mk/fetch-source.sh xen 4.20 $(BUILD)/upstream/xen $<
	$(call say_version,xen)
	@rm -rf $(BUILD)/xen $(BUILD)/xen-* $(BUILD)/tools
	$(done)

$(STAMP)/qemu-source: $(STAMP)/qemu-origin mk/fetch-source.sh | $(STAMP)/packages
	$(call step,qemu-source,'Getting QEMU 10.0') \
		mk/fetch-source.sh qemu 10.0 $(BUILD)/upstream/qemu $<
	$(call say_version,qemu)
	@rm -rf $(BUILD)/qemu $(BUILD)/qemu-obj
	$(done)

$(STAMP)/root: mk/fetch-root.sh | $(STAMP)/packages
	@mkdir -p $(BUILD)/upstream
	$(call step,root,'Getting Linux and firmware') mk/fetch-root.sh $(BUILD)/upstream/root
	$(call say_version,root)
	$(done)

$(STAMP)/xen-tree: $(STAMP)/xen-source $(XEN_FILES) $(TOOLS_FILES)
	$(call step,xen-tree,'Adding DNA to Xen') mk/overlay.sh xen $(BUILD)/upstream/xen $(BUILD)/xen
	$(done)

$(STAMP)/qemu: $(STAMP)/qemu-source $(QEMU_FILES) | $(STAMP)/venv
	$(call step,qemu-tree,'Adding the Xeon model to QEMU') \
		mk/overlay.sh qemu $(BUILD)/upstream/qemu $(BUILD)/qemu
	$(call step,qemu,'Building the emulator') \
		mk/build-qemu.sh $(BUILD)/qemu $(BUILD)/qemu-obj $(BIN)/python $(JOBS)
	$(done)

$(addprefix $(STAMP)/xen-,debug release without without-vcat): $(STAMP)/xen-%: \
		$(STAMP)/xen-source $(XEN_FILES) mk/xen.config mk/xen-%.config | $(STAMP)/xen-tree
	$(call step,xen-$*,'Building the $* hypervisor') env MAKEFLAGS= \
		mk/build-xen.sh $(BUILD)/xen $(BUILD)/xen-$* $* $(JOBS)
	$(done)

$(STAMP)/tools: $(STAMP)/xen-source $(TOOLS_FILES) | $(STAMP)/xen-tree
	$(call step,tools,'Building xl and its libraries') env MAKEFLAGS= \
		mk/build-tools.sh $(BUILD)/xen $(BUILD)/tools $(JOBS)
	$(done)

$(BUILD)/lib/libdnajob.a: $(call files,workloads/dnajob) workloads/guest/clock.h \
		mk/build-dnajob.sh pyproject.toml | $(STAMP)/packages
	$(call step,dnajob,'Compiling libdnajob') mk/build-dnajob.sh $(BUILD)

$(BUILD)/bin/dna-runner: $(BUILD)/lib/dna-shim.so
$(BUILD)/lib/dna-shim.so: $(wildcard workloads/shim/*) workloads/dnajob/channel.h | $(STAMP)/packages
	$(call step,shim,'Compiling the shim') sh -c 'mkdir -p $(@D) && \
		$(CC) -O2 -Wall -Wextra -Werror -shared -fPIC -s -o $@ $(filter %.c,$^)'

# Static, so that they can be copied into any guest.
GUEST_SOURCES := $(wildcard workloads/guest/*.c workloads/programs/*.c emulator/dom0/*.c)
GUEST_PROGRAMS := $(addprefix $(BUILD)/bin/,$(basename $(notdir $(GUEST_SOURCES))))
vpath %.c $(sort $(dir $(GUEST_SOURCES)))
$(GUEST_PROGRAMS): $(BUILD)/bin/%: %.c xen/include/public/dna.h $(wildcard workloads/*/*.h) \
		emulator/qemu/target/i386/tcg/system/xeon/link-abi.h $(BUILD)/lib/libdnajob.a \
		| $(STAMP)/packages
	$(call step,$*,'Compiling $*') sh -c 'mkdir -p $(@D) && \
		$(CC) -O2 -Wall -Wextra -Werror -static -s -Ixen/include/public -Iworkloads/dnajob \
		-Wa,-I$(BUILD)/lib -o $@ $< $(BUILD)/lib/libdnajob.a'

VCAT_FILES := $(wildcard workloads/vcat/*) workloads/guest/privcmd.h xen/include/public/vcat.h
$(BUILD)/bin/vcat: $(VCAT_FILES) | $(STAMP)/packages
	$(call step,vcat,'Compiling vcat and libvcat.a') \
		mk/build-guest-library.sh $(BUILD) vcat main vcat

$(BUILD)/bin/player: $(wildcard workloads/bwlock/*) workloads/guest/privcmd.h \
		xen/include/public/guards.h | $(STAMP)/packages
	$(call step,bwlock,'Compiling libbwlock.a and player') \
		mk/build-guest-library.sh $(BUILD) bwlock player player

$(BUILD)/bin/dna-probe: $(wildcard workloads/probe/*) $(STAMP)/tools
	$(call step,dna-probe,'Compiling dna-probe') mk/build-pv.sh $(BUILD) workloads/probe/probe.c $@

$(BUILD)/bin/xl: mk/link-xl.sh $(STAMP)/tools
	$(call step,xl,'Linking xl for the emulator') mk/link-xl.sh $(BUILD)/xen $@

$(STAMP)/images: $(STAMP)/root $(STAMP)/tools $(GUEST_PROGRAMS) $(BUILD)/bin/dna-probe \
		$(BUILD)/bin/vcat $(BUILD)/bin/player $(BUILD)/bin/xl emulator/dom0/init \
		workloads/guest/init mk/images.py | $(STAMP)/python
	$(call step,images,'Making the dom0 and guest images') $(BIN)/python mk/images.py
	$(done)
