# shellcheck shell=bash
# SPDX-License-Identifier: GPL-2.0-only
# What we add to each upstream tree. Paths are relative to the top of the repository.

# add_files xen|qemu TREE
add_files() {
    case $1 in
    xen) rsync -rlpR --exclude=/xen/patches --exclude=/tools/patches xen tools docs/man "$2/" ;;
    qemu) rsync -rlp emulator/qemu/ "$2/" ;;
    esac
}

# list_patches xen|qemu
list_patches() {
    case $1 in
    xen) printf '%s\n' xen/patches/*.patch tools/patches/*.patch ;;
    qemu) printf '%s\n' emulator/patches/*.patch ;;
    esac
}
