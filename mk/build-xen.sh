#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# build-xen.sh TREE OBJECTS FLAVOUR JOBS: build the hypervisor with xen-FLAVOUR.config.
set -euo pipefail
mkdir -p "$2"
cat "$(dirname "$0")"/xen{,-"$3"}.config >"$2/wanted.config"
build=(make -C "$1/xen" O="$2" -j "$4" PYTHON=python3)
if ! cmp -s "$2/wanted.config" "$2/applied.config"; then
    cp "$2/wanted.config" "$2/.config"
    "${build[@]}" olddefconfig
    cp "$2/wanted.config" "$2/applied.config"
fi
"${build[@]}" build
