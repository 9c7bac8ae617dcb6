# shellcheck shell=sh
# SPDX-License-Identifier: GPL-2.0-only

# Debian's Xen has the same version number as ours, so our boot entry leaves a mark.
xen_dna_booted() {
    [ -r /sys/hypervisor/type ] && read -r xen_dna_options </proc/cmdline || return 1
    case " $xen_dna_options " in
    *" xen_dna.booted=1 "*) return 0 ;;
    *) return 1 ;;
    esac
}
