#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# fetch-root.sh DEST: unpack Debian's kernel, busybox and firmware into DEST without installing them.
set -euo pipefail
dest=$1
# shellcheck source=mk/debian.sh
. "$(dirname "$0")/debian.sh"

work=$(mktemp -d "$dest.XXXXXX")
trap 'rm -rf "$work"' EXIT
private_apt "$work/apt" deb bookworm
kernel=$(apt-cache "${apt_options[@]}" depends linux-image-amd64 |
    awk '$1 == "Depends:" { print $2; exit }')
cd "$work"
apt-get "${apt_options[@]}" download "$kernel" busybox-static seabios qemu-system-data
for deb in *.deb; do
    dpkg-deb -x "$deb" root
done

# Decompressing the kernel here saves doing it in the emulator at every boot.
mv root/boot/vmlinuz-* root/boot/vmlinuz
# The boot header gives the number of set-up sectors and the payload's offset after them.
sectors=$(od -An -tu1 -j 497 -N 1 root/boot/vmlinuz)
offset=$(od -An -tu4 -j 584 -N 4 root/boot/vmlinuz)
tail -c "+$(((sectors + 1) * 512 + offset + 1))" root/boot/vmlinuz >payload
xz -dc --single-stream payload >root/boot/vmlinux

rm -rf "$dest"
mv root "$dest"
