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

/* Like SWITCH_FOREACH_OPT, but its errors can name a long option. */
#define DNA_FOREACH_OPT(opt, opts, longopts, command, operands)             \
    while (((opt) = dna_getopt(argc, argv, "h" opts, longopts, command,     \
                               operands)) != -1)                            \
        switch (opt)

/* The parsers print a message and exit if their input is bad. */
int dna_getopt(int argc, char **argv, const char *letters,
               const struct option *options, const char *command, int operands);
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
void dna_warn_if_too_short(const libxl_dna_binding *binding);
void dna_parse_config(XLU_Config *config, libxl_domain_build_info *b_info);
void vcat_parse_config(XLU_Config *config, libxl_domain_build_info *b_info);
void guard_parse_config(XLU_Config *config, libxl_domain_build_info *b_info);

/*
 * One list of fields describes a record.  JSON has each field under its name,
 * as libxl gives it.  Text is for people: it has units, and a choice of fields.
 */

enum dna_kind {
    DNA_U32, DNA_U64, DNA_INT, DNA_BOOL, DNA_TEXT, DNA_MASK, DNA_VCAT_MODE,
    DNA_LOCK_MODE, DNA_TABLE_STATE,
    DNA_ID,             /* a 32-bit ID, where UINT32_MAX means none */
    /* These are plain numbers in JSON.  The comments show them as text. */
    DNA_COUNT,          /* 12.35M, if it is long and the table is not wide */
    DNA_PERCENT,        /* 85% */
    DNA_PERMILLE,       /* 12.5% */
    DNA_TIME,           /* 28.86ms or 398.8us: a measurement, to four digits */
    DNA_SETTING,        /* 2.5ms or 10s: a time that the user gave, in full */
    DNA_SETTING_US,     /* the same, from 32 bits of microseconds */
    DNA_INSTANT,        /* 60.000ms, counted from the view's origin */
    DNA_EXACT_TIME,     /* 28.860569ms */
    DNA_EXACT_INSTANT,  /* the same, counted from the view's origin */
    DNA_DERIVED,        /* computed by .derive, and left out of JSON */
};

/* The tables in which a field can be a column. */
#define DNA_MAIN        (1U << 0)   /* the default, for a terminal's width */
#define DNA_SECOND      (1U << 1)   /* a command's other narrow table */
#define DNA_WIDE        (1U << 2)   /* has the columns of those two as well */
#define DNA_JSON_ONLY   (1U << 3)

#define DNA_VALUE_SIZE  32
#define DNA_MAX_COLUMNS 32

struct dna_field {
    const char *name;       /* NULL ends a list */
    enum dna_kind kind;
    size_t offset;
    unsigned int tables;    /* 0 means DNA_MAIN */
    const char *label;      /* by default, the name without its _ns or _us */
    /* Returns text, which may be in @buffer, or NULL if there is no value. */
    const char *(*derive)(const void *record, char *buffer);
};

/* Describe a field of RECORD.  Define RECORD as the type before each list. */
#define FIELD(name, kind, ...) \
    { #name, kind, offsetof(RECORD, name), __VA_ARGS__ }
#define SUBFIELD(outer, name, kind, ...) \
    { #name, kind, offsetof(RECORD, outer.name), __VA_ARGS__ }
#define DERIVED(name, function, tables) \
    { #name, DNA_DERIVED, 0, tables, .derive = function }

/* What a command that prints was asked for. */
struct dna_view {
    bool json;
    unsigned int table;     /* DNA_MAIN, DNA_SECOND or DNA_WIDE */
    uint64_t origin;        /* the system time that is printed as 0 */
    bool late;              /* print only the jobs that were late */
    uint64_t first;         /* the first record of a log to print */
    uint64_t watch;         /* nanoseconds between repeats */
    const char *every;      /* the time between samples, if it is to be set */
};

/* @extra has the letters of the options that @command takes besides -j. */
struct dna_view dna_parse_view(int argc, char **argv, const char *command,
                               const char *extra, int operands);

/* Write a time as DNA_TIME or DNA_SETTING does, and return @buffer. */
const char *dna_format_time(uint64_t ns, char *buffer);
const char *dna_format_setting(uint64_t ns, char *buffer);

struct dna_printer {
    const struct dna_view *view;
    const struct dna_field *fields;
    void *json;             /* NULL for columns */
    int nr_columns;
    struct dna_column {
        const struct dna_field *field;
        int width;
    } columns[DNA_MAX_COLUMNS];
    bool has_header;        /* set once the header has been printed */
};

/* Print one record, with each field on a line of its own. */
void dna_print_record(const struct dna_field *fields, const void *record,
                      bool json);

/*
 * Print a list, with each record on a line of its own.  dna_print_list() does
 * it in one call, and the other three do it a batch at a time.
 */
void dna_print_list(const struct dna_field *fields, const void *list,
                    size_t size, int nr, const struct dna_view *view);
void dna_print_begin(struct dna_printer *printer,
                     const struct dna_field *fields,
                     const struct dna_view *view);
void dna_print_rows(struct dna_printer *printer, const void *records,
                    size_t size, int nr);
void dna_print_end(struct dna_printer *printer);

int dna_show_policy(bool json);

#endif /* XL_DNA_H */
