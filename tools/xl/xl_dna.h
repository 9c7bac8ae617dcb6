/* SPDX-License-Identifier: LGPL-2.1-only */
/* The xl dna-*, vcat-* and guard-* commands. */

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

/* Parsing.  Each exits with a message if its input is bad. */
void dna_at_most(int operands, int argc, char **argv);
uint64_t dna_parse_number(const char *what, const char *arg, uint64_t most);
uint64_t dna_parse_time(const char *what, const char *arg);
uint32_t dna_parse_u32(const char *what, const char *arg);
uint32_t dna_parse_us(const char *what, const char *arg);
uint64_t dna_not_zero(const char *what, uint64_t value);

/* The words with spaces between.  Pass it to free(). */
char *dna_join(int nr, char **words);

/* A config key's "KEY=VALUE,..." in @spec, of which *@rest is a copy. */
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

/* Printing records, from one description, as columns or as JSON. */

enum dna_kind {
    DNA_U32, DNA_U64, DNA_INT, DNA_BOOL, DNA_TEXT, DNA_MASK, DNA_VCAT_MODE,
    DNA_LOCK_MODE,
    DNA_ID,     /* all ones is none */
};

struct dna_field {
    const char *name;   /* NULL ends a list */
    enum dna_kind kind;
    size_t offset;
    int width;          /* as for printf */
};

/* A field of the type RECORD, which each list defines. */
#define FIELD(name, kind, width) { #name, kind, offsetof(RECORD, name), width }
#define INNER(outer, name, kind, width) \
    { #name, kind, offsetof(RECORD, outer.name), width }

struct dna_printer {
    const struct dna_field *fields;
    void *json;         /* NULL for columns */
};

/* One record, a field to a line. */
void dna_print_record(const struct dna_field *fields, const void *record,
                      bool json);

/* A list, a record to a line: at once, or a part at a time. */
void dna_print_list(const struct dna_field *fields, const void *list,
                    size_t size, int nr, bool json);
void dna_print_begin(struct dna_printer *printer,
                     const struct dna_field *fields, bool json);
void dna_print_rows(struct dna_printer *printer, const void *records,
                    size_t size, int nr);
void dna_print_end(struct dna_printer *printer);

int dna_show_policy(bool json);

#endif /* XL_DNA_H */
