/* SPDX-License-Identifier: LGPL-2.1-only */
/* Declarations shared by the xl dna-*, vcat-* and guard-* commands. */

#ifndef XL_DNA_H
#define XL_DNA_H

#include <getopt.h>
#include <stddef.h>
#include <stdint.h>

#include <libxl.h>
#include <libxlutil.h>

#define EXIT_USAGE 2

int main_dna_load(int argc, char **argv);
int main_dna_unload(int argc, char **argv);
int main_dna_bind(int argc, char **argv);
int main_dna_unbind(int argc, char **argv);
int main_dna_set_table(int argc, char **argv);
int main_dna_policy(int argc, char **argv);
int main_dna_release(int argc, char **argv);
int main_dna_stop(int argc, char **argv);
int main_dna_wait(int argc, char **argv);

int main_dna_info(int argc, char **argv);
int main_dna_tables(int argc, char **argv);
int main_dna_list(int argc, char **argv);
int main_dna_show(int argc, char **argv);
int main_dna_stats(int argc, char **argv);
int main_dna_jobs(int argc, char **argv);
int main_dna_samples(int argc, char **argv);
int main_dna_decisions(int argc, char **argv);

int main_vcat_set(int argc, char **argv);
int main_vcat_defrag(int argc, char **argv);
int main_vcat_list(int argc, char **argv);

int main_guard_set(int argc, char **argv);
int main_guard_list(int argc, char **argv);
int main_guard_show(int argc, char **argv);
int main_guard_vcpu_set(int argc, char **argv);
int main_guard_vcpu_list(int argc, char **argv);

/* The parsers print a message and exit if their input is bad. */
void dna_max_operands(int operands, int argc, char **argv);
uint64_t dna_parse_number(const char *what, const char *arg, uint64_t max);
uint64_t dna_parse_time(const char *what, const char *arg);
uint32_t dna_parse_u32(const char *what, const char *arg);
uint32_t dna_parse_us(const char *what, const char *arg);
uint64_t dna_not_zero(const char *what, uint64_t value);

/* Join @words with spaces.  The caller must free() the result. */
char *dna_join(int nr, char **words);

/*
 * Take the next pair from a config value of the form "KEY=VALUE,...".  *@rest
 * starts as a writable copy of @spec, which is used only in error messages.
 * Returns false when no pair is left.
 */
bool dna_next_pair(const char *what, const char *spec, char **rest,
                   const char **key, const char **value);
int dna_option_named(const struct option *options, const char *name);
void dna_bad_spec(const char *what, const char *spec, const char *why)
    __attribute__((noreturn));

extern const struct option dna_bind_options[];
void dna_parse_binding(libxl_dna_binding *binding, int opt, const char *arg);
void dna_parse_config(XLU_Config *config, libxl_domain_build_info *b_info);
void vcat_parse_config(XLU_Config *config, libxl_domain_build_info *b_info);
void guard_parse_config(XLU_Config *config, libxl_domain_build_info *b_info);

/* One list of fields describes a record, to print as columns or as JSON. */

enum dna_kind {
    DNA_U32, DNA_U64, DNA_INT, DNA_BOOL, DNA_TEXT, DNA_MASK, DNA_VCAT_MODE,
    DNA_LOCK_MODE, DNA_TABLE_STATE,
    DNA_ID,     /* a 32-bit ID, where UINT32_MAX means none */
};

struct dna_field {
    const char *name;   /* NULL ends a list */
    enum dna_kind kind;
    size_t offset;
    int width;          /* as for printf: negative aligns to the left */
};

/* Describe a field of RECORD.  Define RECORD as the type before each list. */
#define FIELD(name, kind, width) { #name, kind, offsetof(RECORD, name), width }
#define SUBFIELD(outer, name, kind, width) \
    { #name, kind, offsetof(RECORD, outer.name), width }

struct dna_printer {
    const struct dna_field *fields;
    void *json;         /* NULL for columns */
};

/* Print one record, with each field on a line of its own. */
void dna_print_record(const struct dna_field *fields, const void *record,
                      bool json);

/*
 * Print a list, with each record on a line of its own.  dna_print_list() does
 * it in one call, and the other three do it a batch at a time.
 */
void dna_print_list(const struct dna_field *fields, const void *list,
                    size_t size, int nr, bool json);
void dna_print_begin(struct dna_printer *printer,
                     const struct dna_field *fields, bool json);
void dna_print_rows(struct dna_printer *printer, const void *records,
                    size_t size, int nr);
void dna_print_end(struct dna_printer *printer);

int dna_show_policy(bool json);

#endif /* XL_DNA_H */
