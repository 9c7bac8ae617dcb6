/* SPDX-License-Identifier: LGPL-2.1-only */
/* Prints records as columns or JSON, with the same names and units in both. */

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <libxl.h>
#include <yajl/yajl_gen.h>

#include "xl_dna.h"

#define VALUE_SIZE 24
#define VALUE(type) (*(type const *)(record + field->offset))

/* Returns the field's value as text, or NULL if it has no value. */
static const char *format(const struct dna_field *field, const void *record,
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
    case DNA_BOOL:
        return VALUE(bool) ? "yes" : "no";
    case DNA_ID:
        if (VALUE(uint32_t) == UINT32_MAX)
            return NULL;
        /* fall through */
    case DNA_U32:
        snprintf(buffer, VALUE_SIZE, "%"PRIu32, VALUE(uint32_t));
        break;
    case DNA_U64:
        snprintf(buffer, VALUE_SIZE, "%"PRIu64, VALUE(uint64_t));
        break;
    case DNA_INT:
        snprintf(buffer, VALUE_SIZE, "%d", VALUE(int));
        break;
    case DNA_MASK:
        snprintf(buffer, VALUE_SIZE, "0x%"PRIx32, VALUE(uint32_t));
        break;
    }
    return buffer;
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
        char buffer[VALUE_SIZE];
        const char *value = format(field, record, buffer);

        json_string(json, field->name);
        if (!value)
            yajl_gen_null(json);
        else if (field->kind == DNA_BOOL)
            yajl_gen_bool(json, VALUE(bool));
        else if (field->kind == DNA_TEXT || field->kind == DNA_MASK ||
                 field->kind == DNA_VCAT_MODE || field->kind == DNA_LOCK_MODE ||
                 field->kind == DNA_TABLE_STATE)
            json_string(json, value);
        else
            yajl_gen_number(json, value, strlen(value));
    }
    yajl_gen_map_close(json);
}

void dna_print_record(const struct dna_field *field, const void *record,
                      bool json)
{
    char buffer[VALUE_SIZE];

    if (json) {
        yajl_gen gen = json_begin();

        json_record(gen, field, record);
        json_end(gen);
        return;
    }

    for (; field->name; field++)
        printf("%-23s: %s\n", field->name,
               format(field, record, buffer) ?: "-");
}

static void print_cell(const struct dna_field *field, const char *text)
{
    int width = abs(field->width), min_width = strlen(field->name);

    if (width < min_width)
        width = min_width;
    if (field->width < 0)
        width = field[1].name ? -width : 0;
    printf("%*s%c", width, text, field[1].name ? ' ' : '\n');
}

void dna_print_begin(struct dna_printer *printer, const struct dna_field *field,
                     bool json)
{
    printer->fields = field;
    printer->json = json ? json_begin() : NULL;

    if (json)
        yajl_gen_array_open(printer->json);
    for (; !json && field->name; field++)
        print_cell(field, field->name);
}

void dna_print_rows(struct dna_printer *printer, const void *record,
                    size_t size, int nr)
{
    const struct dna_field *field;
    char buffer[VALUE_SIZE];

    for (; nr--; record += size) {
        if (printer->json)
            json_record(printer->json, printer->fields, record);
        else
            for (field = printer->fields; field->name; field++)
                print_cell(field, format(field, record, buffer) ?: "-");
    }
}

void dna_print_end(struct dna_printer *printer)
{
    if (printer->json) {
        yajl_gen_array_close(printer->json);
        json_end(printer->json);
    }
    fflush(stdout);
}

void dna_print_list(const struct dna_field *fields, const void *list,
                    size_t size, int nr, bool json)
{
    struct dna_printer printer;

    dna_print_begin(&printer, fields, json);
    dna_print_rows(&printer, list, size, nr);
    dna_print_end(&printer);
}
