# SPDX-License-Identifier: GPL-2.0-only
"""What the Debian package holds. `make test-deb` installs and boots it."""

import gzip
import platform
import re
import subprocess
import sys
from importlib.metadata import version

from helpers import ROOT


def run(*argv):
    return subprocess.check_output(argv, text=True)


def test_the_package_is_whole_and_keeps_out_of_debians_way(build, tmp_path):
    run(ROOT / "packaging/build-deb.sh", build.root, "debug", tmp_path)
    release = f"{version('xen-dna')}+deb{platform.freedesktop_os_release()['VERSION_ID']}"
    package, root = tmp_path / f"xen-dna_{release}_amd64.deb", tmp_path / "root"
    run("dpkg-deb", "--raw-extract", package, root)

    assert gzip.decompress((root / "boot/dna-xen.gz").read_bytes()) == build.xen.read_bytes()
    assert not list(root.glob("boot/xen*")), "20_linux_xen would list it, perhaps as the default"
    assert "/etc/default/xen-dna" in (root / "DEBIAN/conffiles").read_text().split()
    depends = run("dpkg-deb", "--field", package, "Depends")
    assert "libyajl2" in depends and "libxen" not in depends

    private = root / "usr/lib/xen-dna"
    loaded = re.findall(r"lib(?:xen|xl)\S+ => (\S+)", run("ldd", *private.glob("bin/*")))
    assert loaded and all(path.startswith(str(private)) for path in loaded)
    assert all(link.exists() for link in root.rglob("*") if link.is_symlink())

    script = 'cc "$0" $(pkg-config --cflags --libs dnajob) -o "$1" && "$1"'
    example = root / "usr/share/doc/xen-dna/examples/dnajob.c"
    search = f"PKG_CONFIG_PATH={root}/usr/lib/pkgconfig"
    assert "step 19" in run("env", search, "sh", "-c", script, example, tmp_path / "example")
    search = f"PYTHONPATH={root}/usr/lib/python3/dist-packages"
    run("env", search, sys.executable, "-c", "import dnajob; dnajob.next_job(0)")

    known = (build.root / "xen/docs/misc/xen-command-line.pandoc").read_text().replace("\\", "")
    options = run("sh", "-ec", '. "$0"; echo $XEN_DNA_OPTIONS', root / "etc/default/xen-dna")
    for name in (option.partition("=")[0] for option in options.split()):
        assert re.search(rf"^### {name}\b", known, re.MULTILINE), name
