#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# in-disk.sh DISK COMMAND...: as root, run a command in a chroot of a disk from make-disk.sh.
# Its /dev has no other disk, so GRUB cannot touch this machine's. $DISK names the device.
set -euo pipefail
if [ $$ -ne 1 ]; then
    # The mounts and any stray processes end with the namespaces.
    exec unshare --mount --pid --mount-proc --fork --kill-child "$0" "$@"
fi

loop=$(losetup --find --show --partscan "$1")
shift
work=$(mktemp -d)
root=$work/root dev=$work/dev
trap 'umount -R "$work" || true; losetup -d "$loop"; rmdir "$work"' EXIT
mount -t tmpfs tmpfs "$work"
mkdir -p "$root" "$dev/disk/by-uuid"

# There may be no udev to make these.
partx --update "$loop"
for device in "$loop" "${loop}p3"; do
    IFS=: read -r major minor <"/sys/class/block/${device#/dev/}/dev"
    mknod "$work$device" b "$major" "$minor"
done
cp -a /dev/{null,zero,full,random,urandom,tty} "$dev"
ln -s /proc/self/fd "$dev/fd"
ln -s "${loop}p3" "$dev/disk/by-uuid/$(blkid -p -s UUID -o value "$work${loop}p3")"

# GRUB finds the root's device by the name that it was mounted under.
mount --bind "$dev" /dev
mount "${loop}p3" "$root"
mount --bind "$dev" "$root/dev"
mount -t proc proc "$root/proc"
mount -t sysfs -o ro sysfs "$root/sys"
mount -t tmpfs tmpfs "$root/run"
mount -t tmpfs tmpfs "$root/tmp"

env -i PATH=/usr/sbin:/usr/bin LC_ALL=C DEBIAN_FRONTEND=noninteractive DISK="$loop" \
    ${http_proxy:+"http_proxy=$http_proxy"} chroot "$root" "$@"
