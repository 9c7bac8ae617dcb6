#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# fetch-source.sh PACKAGE SUITE SERIES DEST ORIGIN_FILE
# Put upstream's source in DEST: the tree or tarball named in ORIGIN_FILE, or else Debian's.
set -euo pipefail
package=$1 suite=$2 series=$3 dest=$4 from=$(<"$5")
# shellcheck source=mk/debian.sh
. "$(dirname "$0")/debian.sh"

work=$(mktemp -d "$dest.XXXXXX")
trap 'rm -rf "$work"' EXIT
if [ -z "$from" ]; then
    private_apt "$work/apt" deb-src "$suite"
    (cd "$work" && apt-get "${apt_options[@]}" source --download-only --only-source "$package")
    # Debian's own patches only change packaging, and ours are written against upstream.
    from=$(echo "$work/$package"_*.orig.tar.?z)
fi

mkdir "$work/tree"
if [ -d "$from" ]; then
    rsync -a --exclude=/.git "$from/" "$work/tree/"
else
    tar -xf "$from" -C "$work/tree" --strip-components=1 --no-same-owner
fi

case $package in
xen) found=$(make -s -C "$work/tree/xen" xenversion --no-print-directory) || found=unknown ;;
qemu) found=$(cat "$work/tree/VERSION") || found=unknown ;;
esac
if [[ $found != "$series".* ]]; then
    echo "The patches are for $package $series, but the version in $from is $found." >&2
    exit 1
fi
rm -rf "$dest"
mv "$work/tree" "$dest"
