#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# build-pv.sh BUILD SOURCE OUT: compile a guest that has no operating system.
set -euo pipefail
base=$(dirname "$0")/../workloads/probe
mkdir -p "$(dirname "$3")"
cc -O2 -Wall -Wextra -Werror -ffreestanding -nostdlib -static -s -fno-pie -no-pie -mno-red-zone \
    -mgeneral-regs-only -fno-stack-protector -Wl,--build-id=none,-Ttext-segment=0x10000 \
    -I"$base" -isystem "$1/tools/usr/include" -o "$3" "$base/pv.c" "$2"
