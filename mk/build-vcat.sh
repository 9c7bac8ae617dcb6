#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# build-vcat.sh BUILD: compile the guests' library into BUILD/lib, and their command into BUILD/bin.
set -euo pipefail
top=$(realpath "$(dirname "$0")/..")
flags=(-O2 -Wall -Wextra -Werror -fPIC "-I$top/xen/include/public")
mkdir -p "$1/lib/vcat" "$1/bin"
cd "$1/lib/vcat"
cc "${flags[@]}" -c "$top"/workloads/vcat/{flush,groups,resctrl,rules,xen}.c
rm -f ../libvcat.a
ar rcsD ../libvcat.a ./*.o
cc "${flags[@]}" -static -s -o ../../bin/vcat "$top/workloads/vcat/main.c" ../libvcat.a
