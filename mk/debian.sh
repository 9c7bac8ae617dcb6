# shellcheck shell=bash
# SPDX-License-Identifier: GPL-2.0-only
# Private apt state, so that downloads need no root and leave the machine's set-up alone.

# The machine's own Debian mirror.
debian_mirror() {
    local mirror
    # shellcheck disable=SC2016 # apt expands these, not the shell
    mirror=$(apt-get indextargets --no-release-info --format '$(RELEASE) $(REPO_URI)' |
        awk '$1 ~ /^(bookworm|trixie|stable|oldstable)$/ && $2 ~ /\/debian(\.list)?\/?$/ {
            sub(/\/$/, "", $2); print $2; exit }')
    mirror=${DEBIAN_MIRROR:-$mirror}
    if [ -z "$mirror" ]; then
        echo "apt names no Debian mirror here. Set DEBIAN_MIRROR to one." >&2
        return 1
    fi
    echo "$mirror"
}

# private_apt DIR deb|deb-src SUITE: fetch that index into DIR and set apt_options to use it.
private_apt() {
    local dir=$1 mirror
    mirror=$(debian_mirror)
    mkdir -p "$dir/lists/partial" "$dir/cache" "$dir/parts"
    echo "$2 [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $3 main" \
        >"$dir/sources.list"
    apt_options=(-o "Dir::Etc::SourceList=$dir/sources.list" -o "Dir::Etc::SourceParts=$dir/parts"
        -o "Dir::State::Lists=$dir/lists" -o "Dir::Cache=$dir/cache" -o Dir::State::status=/dev/null)
    apt-get "${apt_options[@]}" --error-on=any update
}
