#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# build-dnajob.sh BUILD: compile libdnajob, and lay it out in BUILD as the package does in /usr.
set -euo pipefail
top=$(realpath "$(dirname "$0")/..")
source=$top/workloads/dnajob python=lib/python3/dist-packages/dnajob
version=$(sed -n 's/^version = "\(.*\)"/\1/p' "$top/pyproject.toml")
cd "$1"
mkdir -p include lib/pkgconfig $python
cp "$source/dnajob.h" include
sed "s/@VERSION@/$version/" "$source/dnajob.pc" >lib/pkgconfig/dnajob.pc
cp "$source/dnajob.py" $python/__init__.py
cc -O2 -Wall -Wextra -Werror -fPIC -c -o lib/dnajob.o "$source/dnajob.c"
cc -shared -s -o $python/libdnajob.so lib/dnajob.o
ar rcsD lib/libdnajob.a lib/dnajob.o
