/* SPDX-License-Identifier: LGPL-2.1-only */
/* Prints records as text for people, or as JSON for programs. */

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <libxl.h>
#include <xen-tools/common-macros.h>
#include <yajl/yajl_gen.h>

#include "xl_dna.h"

#define NS_PER_MS       1000000
#define MAX_PLAIN_COUNT 9999999

#define VALUE(type) (*(type const *)(record + field->offset))

static const char *const time_units[] = { "ns", "us", "ms", "s", NULL };
static const char *const count_units[] = { "", "k", "M", "G", "T", "P", NULL };

/* Round to four digits.  Each of @unit is 1000 times the one before it. */
static const char *format_rounded(double value, const char *const *unit,
                                  char *buffer)
{
    int decimals = 0;

    while (value >= 999.95 && unit[1]) {
        value /= 1000;
        unit++;
        decimals = value < 9.9995 ? 3 : value < 99.995 ? 2 : value < 999.95;
    }
    snprintf(buffer, DNA_VALUE_SIZE, "%.*f%s", decimals, value,
             value ? *unit : "");
    return buffer;
}

const char *dna_format_time(uint64_t ns, char *buffer)
{
    return format_rounded(ns, time_units, buffer);
}

const char *dna_format_setting(uint64_t ns, char *buffer)
{
    const char *const *unit = time_units;
    double value = ns;

    for (; value >= 1000 && unit[1]; unit++)
        value /= 1000;
    /* A setting is at most 10^15 ns, so these digits are enough. */
    snprintf(buffer, DNA_VALUE_SIZE, "%.15g%s", value, ns ? *unit : "");
    return buffer;
}

static const char *format_ms(int64_t ns, bool exact, char *buffer)
{
    uint64_t size = ns < 0 ? -(uint64_t)ns : ns;
    unsigned int fraction = size % NS_PER_MS;

    snprintf(buffer, DNA_VALUE_SIZE, "%s%"PRIu64".%0*ums", ns < 0 ? "-" : "",
             size / NS_PER_MS, exact ? 6 : 3,
             exact ? fraction : fraction / 1000);
    return buffer;
}

/* Returns the field's value as JSON has it, or NULL if it has no value. */
static const char *format_raw(const struct dna_field *field, const void *record,
                              char *buffer)
{
    switch (field->kind) {
    case DNA_TEXT:
        return VALUE(char *);
    case DNA_VCAT_MODE:
        return libxl_vcat_mode_to_string(VALUE(libxl_vcat_mode));
    case DNA_LOCK_MODE:
        return libxl_guard_lock_to_string(VALUE(libxl_guard_lock));
    case DNA_TABLE_STATE:
        if (VALUE(libxl_dna_table_state) == LIBXL_DNA_TABLE_STATE_NONE)
            return NULL;
        return libxl_dna_table_state_to_string(VALUE(libxl_dna_table_state));
    case DNA_DERIVED:
        return field->derive(record, buffer);
    case DNA_BOOL:
        return VALUE(bool) ? "yes" : "no";
    case DNA_ID:
        if (VALUE(uint32_t) == UINT32_MAX)
            return NULL;
        /* fall through */
    case DNA_U32:
    case DNA_PERCENT:
    case DNA_PERMILLE:
    case DNA_SETTING_US:
        snprintf(buffer, DNA_VALUE_SIZE, "%"PRIu32, VALUE(uint32_t));
        break;
    case DNA_U64:
    case DNA_COUNT:
    case DNA_TIME:
    case DNA_SETTING:
    case DNA_INSTANT:
    case DNA_EXACT_TIME:
    case DNA_EXACT_INSTANT:
        snprintf(buffer, DNA_VALUE_SIZE, "%"PRIu64, VALUE(uint64_t));
        break;
    case DNA_INT:
        snprintf(buffer, DNA_VALUE_SIZE, "%d", VALUE(int));
        break;
    case DNA_MASK:
        snprintf(buffer, DNA_VALUE_SIZE, "0x%"PRIx32, VALUE(uint32_t));
        break;
    }
    return buffer;
}

/* Returns the field's value as people see it. */
static const char *format(const struct dna_field *field, const void *record,
                          const struct dna_view *view, char *buffer)
{
    switch (field->kind) {
    case DNA_COUNT:
        if (view->table == DNA_WIDE || VALUE(uint64_t) <= MAX_PLAIN_COUNT)
            return format_raw(field, record, buffer);
        return format_rounded(VALUE(uint64_t), count_units, buffer);
    case DNA_PERCENT:
        snprintf(buffer, DNA_VALUE_SIZE, "%"PRIu32"%%", VALUE(uint32_t));
        return buffer;
    case DNA_PERMILLE:
        snprintf(buffer, DNA_VALUE_SIZE, "%.1f%%", VALUE(uint32_t) / 10.0);
        return buffer;
    case DNA_TIME:
        return dna_format_time(VALUE(uint64_t), buffer);
    case DNA_SETTING:
        return dna_format_setting(VALUE(uint64_t), buffer);
    case DNA_SETTING_US:
        return dna_format_setting(VALUE(uint32_t) * 1000ULL, buffer);
    case DNA_EXACT_TIME:
        return format_ms(VALUE(uint64_t), true, buffer);
    case DNA_INSTANT:
    case DNA_EXACT_INSTANT:
        /* A core with no job has no deadline, for example. */
        if (!VALUE(uint64_t) || VALUE(uint64_t) >= INT64_MAX)
            return "-";
        return format_ms(VALUE(uint64_t) - view->origin,
                         field->kind == DNA_EXACT_INSTANT, buffer);
    default:
        return format_raw(field, record, buffer) ?: "-";
    }
}

static const char *label(const struct dna_field *field, char *buffer)
{
    const char *unit = strrchr(field->name, '_');

    if (field->label || !unit || (strcmp(unit, "_ns") && strcmp(unit, "_us")))
        return field->label ?: field->name;

    snprintf(buffer, DNA_VALUE_SIZE, "%.*s", (int)(unit - field->name),
             field->name);
    return buffer;
}

static bool is_word(const struct dna_field *field)
{
    return field->kind == DNA_TEXT || field->kind == DNA_VCAT_MODE ||
           field->kind == DNA_LOCK_MODE || field->kind == DNA_TABLE_STATE;
}

static void to_stdout(void *unused, const char *text, size_t size)
{
    fwrite(text, 1, size, stdout);
}

static yajl_gen json_begin(void)
{
    yajl_gen json = yajl_gen_alloc(NULL);

    if (!json) {
        fprintf(stderr, "out of memory\n");
        exit(EXIT_FAILURE);
    }
    yajl_gen_config(json, yajl_gen_print_callback, to_stdout, NULL);
    return json;
}

static void json_end(yajl_gen json)
{
    yajl_gen_free(json);
    putchar('\n');
}

static void json_string(yajl_gen json, const char *text)
{
    yajl_gen_string(json, (const unsigned char *)text, strlen(text));
}

static void json_record(yajl_gen json, const struct dna_field *field,
                        const void *record)
{
    yajl_gen_map_open(json);
    for (; field->name; field++) {
        char buffer[DNA_VALUE_SIZE];
        const char *value;

        if (field->kind == DNA_DERIVED)
            continue;

        value = format_raw(field, record, buffer);
        json_string(json, field->name);
        if (!value)
            yajl_gen_null(json);
        else if (field->kind == DNA_BOOL)
            yajl_gen_bool(json, VALUE(bool));
        else if (is_word(field) || field->kind == DNA_MASK)
            json_string(json, value);
        else
            yajl_gen_number(json, value, strlen(value));
    }
    yajl_gen_map_close(json);
}

void dna_print_record(const struct dna_field *field, const void *record,
                      bool json)
{
    const struct dna_view view = { .table = DNA_WIDE };
    char name[DNA_VALUE_SIZE], value[DNA_VALUE_SIZE];

    if (json) {
        yajl_gen gen = json_begin();

        json_record(gen, field, record);
        json_end(gen);
        return;
    }

    for (; field->name; field++)
        printf("%-23s: %s\n", label(field, name),
               format(field, record, &view, value));
}

/* Returns a column's text for @record, or its heading if that is NULL. */
static const char *cell(const struct dna_printer *printer, int column,
                        const void *record, char *buffer)
{
    const struct dna_field *field = printer->columns[column].field;

    return record ? format(field, record, printer->view, buffer)
                  : label(field, buffer);
}

static void widen(struct dna_column *column, const char *text)
{
    column->width = max(column->width, (int)strlen(text));
}

static void print_line(struct dna_printer *printer, const void *record)
{
    char buffer[DNA_VALUE_SIZE];
    int i;

    for (i = 0; i < printer->nr_columns; i++) {
        struct dna_column *column = &printer->columns[i];
        const char *text = cell(printer, i, record, buffer);
        bool last = i == printer->nr_columns - 1;

        widen(column, text);
        if (is_word(column->field))
            printf("%-*s", last ? 0 : column->width, text);
        else
            printf("%*s", column->width, text);
        putchar(last ? '\n' : ' ');
    }
}

/* Fit the columns to the first batch.  A later row can still widen them. */
static void print_header(struct dna_printer *printer, const void *record,
                         size_t size, int nr)
{
    char buffer[DNA_VALUE_SIZE];
    int i;

    for (; nr--; record += size)
        for (i = 0; i < printer->nr_columns; i++)
            widen(&printer->columns[i], cell(printer, i, record, buffer));

    print_line(printer, NULL);
    printer->has_header = true;
}

void dna_print_begin(struct dna_printer *printer, const struct dna_field *field,
                     const struct dna_view *view)
{
    unsigned int wanted = view->table == DNA_WIDE ? ~DNA_JSON_ONLY
                                                  : view->table;

    *printer = (struct dna_printer){ .view = view, .fields = field };

    if (view->json) {
        printer->json = json_begin();
        yajl_gen_array_open(printer->json);
        return;
    }

    for (; field->name; field++)
        if ((field->tables ?: DNA_MAIN) & wanted) {
            assert(printer->nr_columns < DNA_MAX_COLUMNS);
            printer->columns[printer->nr_columns++].field = field;
        }
}

void dna_print_rows(struct dna_printer *printer, const void *record,
                    size_t size, int nr)
{
    if (nr && !printer->json && !printer->has_header)
        print_header(printer, record, size, nr);

    for (; nr--; record += size) {
        if (printer->json)
            json_record(printer->json, printer->fields, record);
        else
            print_line(printer, record);
    }
}

void dna_print_end(struct dna_printer *printer)
{
    if (printer->json) {
        yajl_gen_array_close(printer->json);
        json_end(printer->json);
    } else if (!printer->has_header) {
        print_header(printer, NULL, 0, 0);
    }
    fflush(stdout);
}

void dna_print_list(const struct dna_field *fields, const void *list,
                    size_t size, int nr, const struct dna_view *view)
{
    struct dna_printer printer;

    dna_print_begin(&printer, fields, view);
    dna_print_rows(&printer, list, size, nr);
    dna_print_end(&printer);
}
