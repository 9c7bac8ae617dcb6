/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A PV guest with no operating system, which boots at once and serves jobs.
 * Given a program as its command line, it runs that without end instead, and so
 * needs nothing of DNA.
 */

#ifndef PV_H
#define PV_H

#include <stddef.h>
#include <stdint.h>

#define __XEN_INTERFACE_VERSION__ __XEN_LATEST_INTERFACE_VERSION__
#include <xen/xen.h>
#include <xen/dna.h>
#include <xen/guards.h>
#include <xen/sched.h>
#include <xen/vcat.h>
#include <xen/vcpu.h>

#define PAGE_BYTES 4096UL
#define LINE_BYTES 64UL

/* A vCPU, and its equal share of the memory above the first 8 MiB. */
struct pv_vcpu {
    unsigned int id;
    volatile uint8_t *memory;
    size_t bytes;
};

/* Run one job and return its status.  Each guest defines this function. */
int run(const struct pv_vcpu *vcpu, const char *program);

long hypercall(long number, long a, long b, long c, long d);
/* Xen's system time. */
uint64_t now(const struct pv_vcpu *vcpu);
void sleep_ns(const struct pv_vcpu *vcpu, uint64_t ns);
unsigned long frame_of(const volatile uint8_t *memory);

/*
 * Is @program NAME, NAME-A or NAME-A-B?  If so, put A and B in @numbers, with
 * zero for any that is missing.
 */
int matches(const char *program, const char *name, unsigned long numbers[2]);

/* Read or write every line of @kib KiB, in a scattered order, @passes times. */
int walk(const struct pv_vcpu *vcpu, unsigned long kib, unsigned long passes,
         int write);

/* Fill @kib KiB with non-temporal stores, which go to memory, @passes times. */
int stream(const struct pv_vcpu *vcpu, unsigned long kib, unsigned long passes);

#endif
