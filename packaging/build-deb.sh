#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# build-deb.sh BUILD release|debug OUT: write OUT/xen-dna_VERSION_amd64.deb from a finished build.
set -euo pipefail
umask 022
here=$(dirname "$(realpath "$0")") build=$(realpath "$1") flavour=$2 out=$(realpath -m "$3")
tools=$build/tools/usr
version=$(/usr/bin/python3 -c 'import sys, tomllib
print(tomllib.load(sys.stdin.buffer)["project"]["version"])' <"$here/../pyproject.toml")
# The programs are linked with this Debian release's libraries, so the release is part of the
# package's version. dpkg then treats 0.2.0+deb13 as an upgrade from 0.2.0+deb12.
# shellcheck disable=SC1091 # the system's own
release=$(. /etc/os-release && echo "${ID/debian/deb}${VERSION_ID:-}")
# The series, such as 4.20, is the only version of Xen that these tools can talk to.
series=$(readlink -v "$tools/lib/libxenctrl.so")
series=${series#libxenctrl.so.}

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
root=debian/xen-dna
private=$root/usr/lib/xen-dna doc=$root/usr/share/doc/xen-dna
python=lib/python3/dist-packages/dnajob
mkdir -p $root/{DEBIAN,usr/lib/xen/bin,usr/share/man/man1} $private/{bin,lib} $doc
cp -r "$here/root/." $root
install -Dm644 "$build/xen-$flavour/xen.gz" $root/boot/dna-xen.gz
install -Dt $root/usr/bin "$build"/bin/{dna-runner,vcat}
install -Dm644 -t $root/usr/lib "$build"/lib/lib{bwlock,dnajob}.a
install -Dm644 -t $root/usr/include "$here"/../workloads/bwlock/bwlock.h "$build/include/dnajob.h"
install -Dm644 -t $root/usr/lib/pkgconfig "$build/lib/pkgconfig/dnajob.pc"
install -Dm644 -t $root/usr/$python "$build/$python"/{__init__.py,libdnajob.so}
install -Dm644 "$here/../workloads/dnajob/example.c" $doc/examples/dnajob.c
install -Dm644 "$build/bin/dna-probe" $root/usr/lib/xen-dna/probe

# Our libraries have the same names as Debian's, so they go in a private folder that only our own
# programs search.
install -t $private/bin "$tools"/bin/{xenalyze,xen-cpuid} \
    "$tools"/sbin/{xl,xenstored,xenconsoled,xenpm,xentop,xentrace,xen-diag,xen-hptool,xen-ucode} \
    "$tools"/lib/xen/bin/{xen-init-dom0,xenconsole,xenctx,libxl-save-helper}
cp -P "$tools"/lib/lib*.so.* $private/lib
rm $private/lib/libxenvchan.*
chmod 644 $private/lib/*
mapfile -t binaries < <(find $private/bin $private/lib -type f)
strip --strip-unneeded --remove-section=.comment "${binaries[@]}"
# shellcheck disable=SC2016 # the loader expands it
patchelf --set-rpath '$ORIGIN/../lib' "${binaries[@]}"
# libxl runs these two from the folder that it was configured with.
ln -sr $private/bin/{xenconsole,libxl-save-helper} $root/usr/lib/xen/bin

cp "$here/debian/control" debian
cat >debian/changelog <<END
xen-dna ($version+$release) unstable; urgency=medium

  * The $flavour build of DNA for Xen $version.

 -- $(sed -n 's/^Maintainer: //p' debian/control)  $(date -Rr "$build/xen-$flavour/xen.gz")
END
cp "$here/debian/copyright" $doc
gzip -9n <debian/changelog >$doc/changelog.gz
(cd "$build/xen" && tail -n +1 COPYING xen/COPYING LICENSES/{BSD,MIT}*) | gzip -9n >$doc/xen-licences.gz
gzip -9n <"$tools/share/man/man1/xl-dna.1" >$root/usr/share/man/man1/xl-dna.1.gz
ln -s xl-dna.1.gz $root/usr/share/man/man1/dna-runner.1.gz
ln -s xl-dna.1.gz $root/usr/share/man/man1/vcat.1.gz
install -Dm644 "$here/debian/lintian-overrides" $root/usr/share/lintian/overrides/xen-dna

install -t $root/DEBIAN "$here"/debian/{preinst,postinst,prerm,postrm}
sed -i "s/@SERIES@/$series/" $root/DEBIAN/preinst $private/booted.sh
find $root/etc -type f -printf '/etc/%P\n' | sort >$root/DEBIAN/conffiles
(cd $root && find boot usr -type f | sort | xargs md5sum >DEBIAN/md5sums)
dpkg-shlibdeps "${binaries[@]}"
# shellcheck disable=SC2016 # dpkg-query expands these
dpkg-gencontrol -P$root \
    -Vlibc:Source="$(dpkg-query -Wf '${source:Package} (= ${source:Version})' libc6-dev:amd64)"
chmod -R u=rwX,go=rX $root
mkdir -p "$out"
dpkg-deb --root-owner-group --build $root "$out"
