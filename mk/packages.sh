#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# packages.sh LOG PACKAGE...: install the Debian packages that are missing.
set -eu
log=$1
shift

if ! command -v dpkg-query >/dev/null; then
    echo "This is not a Debian system, so nothing is installed. The build needs: $*" >&2
    exit 0
fi

missing=()
for package in "$@"; do
    state=$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) || true
    [ "$state" = installed ] || missing+=("$package")
done
[ ${#missing[@]} -gt 0 ] || exit 0

echo "These system packages are missing and will be installed: ${missing[*]}"
root=()
if [ "$(id -u)" -ne 0 ]; then
    root=(sudo)
    sudo true || { echo "Install them as root with apt-get, then run make again." >&2; exit 1; }
fi
step=$(dirname "$0")/step.sh
"$step" "$log" "Updating the package lists" "${root[@]}" apt-get update
"$step" "$log" "Installing system packages" "${root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y --no-install-recommends "${missing[@]}"
