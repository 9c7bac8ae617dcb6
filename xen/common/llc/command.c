/* SPDX-License-Identifier: GPL-2.0-only */
/* What the commands of XEN_SYSCTL_dna_op share, whether vCAT's or DNA's. */

#include <xen/guest_access.h>
#include <xen/llc.h>
#include <xen/param.h>
#include <public/dna.h>
#include <xsm/xsm.h>

/* Experimental: it has never run, and the guest's kernel is not counted. */
static bool __ro_after_init opt_hvm;
boolean_param("dna-experimental-hvm", opt_hvm);

/* Why the command in progress was refused.  The sysctl lock protects it. */
static char reason[XEN_DNA_REASON_SIZE];

int llc_refuse(int rc, const char *fmt, ...)
{
    va_list args;

    va_start(args, fmt);
    vsnprintf(reason, sizeof(reason), fmt, args);
    va_end(args);

    return rc;
}

int llc_copy_in(const struct xen_sysctl_dna_op *op, void *to, size_t size)
{
    if ( op->size != size )
        return -EINVAL;

    return copy_from_guest((uint8_t *)to, op->data, size) ? -EFAULT : 0;
}

int llc_copy_out(const struct xen_sysctl_dna_op *op, uint32_t *used,
                 const void *from, size_t size)
{
    if ( size > op->size - *used )
        return -ENOBUFS;
    if ( copy_to_guest_offset(op->data, *used, (const uint8_t *)from, size) )
        return -EFAULT;

    *used += size;

    return 0;
}

int llc_check_access(struct domain *d)
{
    struct xen_domctl op = { .cmd = XEN_DOMCTL_psr_alloc };
    int rc = xsm_domctl(XSM_OTHER, d, &op);

    return rc ? llc_refuse(rc, "the security policy does not give psr_alloc "
                           "over domain %u", d->domain_id) : 0;
}

int llc_lock_domain(uint32_t domid, struct domain **d)
{
    int rc;

    *d = domid < DOMID_FIRST_RESERVED ? rcu_lock_domain_by_id(domid) : NULL;
    if ( !*d )
        return llc_refuse(-ESRCH, "there is no domain %u", domid);

    rc = llc_check_access(*d);
    if ( rc )
        rcu_unlock_domain(*d);

    return rc;
}

int llc_check_domain(const struct domain *d)
{
    if ( !is_pv_domain(d) && !opt_hvm )
        return llc_refuse(-EOPNOTSUPP, "only PV guests can have tasks or "
                          "partitions, unless Xen is booted with "
                          "dna-experimental-hvm");

    return d->is_dying ? llc_refuse(-ESRCH, "the domain is being destroyed")
                       : 0;
}

int llc_run_command(struct xen_sysctl_dna_op *op,
                    int (*run)(struct xen_sysctl_dna_op *op))
{
    uint32_t allowed = op->cmd == XEN_DNA_OP_bind ? XEN_DNA_check
                                                  : XEN_DNA_force;
    int rc = -EINVAL;

    if ( op->cmd == XEN_DNA_OP_load )
        allowed |= XEN_DNA_replace | XEN_DNA_state_mask;

    reason[0] = '\0';
    if ( !(op->flags & ~allowed) && !op->pad && llc_is_terminated(op->name) )
        rc = run(op);

    if ( rc && rc != -ERESTART && !guest_handle_is_null(op->reason) &&
         copy_to_guest(op->reason, reason, strlen(reason) + 1) )
        return -EFAULT;

    return rc;
}
