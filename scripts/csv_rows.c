/* SPDX-License-Identifier: GPL-2.0-only */
/* Formats jobs.csv, whose millions of rows would take Python many seconds. */

#include <stdint.h>
#include <stddef.h>

static char *put_number(char *out, int64_t number)
{
    uint64_t rest = number < 0 ? -(uint64_t)number : (uint64_t)number;
    char digits[20], *end = digits + sizeof(digits), *first = end;

    do {
        *--first = '0' + rest % 10;
    } while ( rest /= 10 );

    if ( number < 0 )
        *out++ = '-';
    while ( first < end )
        *out++ = *first++;

    return out;
}

static char *put_text(char *out, const char *text)
{
    while ( *text )
        *out++ = *text++;

    return out;
}

/*
 * Each row has a number from each of the @nr columns.  One of the @nr + 1
 * texts comes before each number, and the last ends the row.  @out needs room
 * for the texts and for 20 bytes a number.  Returns the bytes that were used.
 */
static size_t csv_rows(char *out, size_t rows, const int64_t **columns,
                       const char **texts, size_t nr)
{
    char *at = out;

    for ( size_t row = 0; row < rows; row++ )
    {
        for ( size_t i = 0; i < nr; i++ )
            at = put_number(put_text(at, texts[i]), columns[i][row]);
        at = put_text(at, texts[nr]);
    }

    return at - out;
}
