#include "base/text.h"

void base_text_append_printable(GString *out, struct bytes raw)
{
    while (raw.size) {
        const char *next = (const char *)raw.data;
        gunichar letter = g_utf8_get_char_validated(next, (gssize)raw.size);
        bool printable = g_unichar_validate(letter) && g_unichar_isprint(letter);
        size_t size = printable ? (size_t)(g_utf8_next_char(next) - next) : 1;

        if (printable)
            bytes_append(out, bytes_at(next, size));
        else if (*next == '\n' || *next == '\t')
            g_string_append(out, *next == '\n' ? "\\n" : "\\t");
        else
            g_string_append_printf(out, "\\x%02x", raw.data[0]);
        raw = bytes_after(raw, size);
    }
}

char *base_text_printable(struct bytes raw)
{
    GString *out = g_string_new(NULL);
    base_text_append_printable(out, raw);
    return g_string_free(out, FALSE);
}

char *base_text_size(uint64_t size_bytes)
{
    /* GLib puts a no-break space before the unit, which grep and narrow locales trip over. */
    g_autofree char *size = g_format_size_full(size_bytes, G_FORMAT_SIZE_IEC_UNITS);
    return g_str_to_ascii(size, "C");
}

char *base_text_duration(double duration_s)
{
    long whole_s = (long)CLAMP(duration_s + 0.5, 0, 1e12);

    if (duration_s < 9.95)
        return g_strdup_printf("%.1fs", MAX(duration_s, 0));
    if (whole_s < 60)
        return g_strdup_printf("%lds", whole_s);
    if (whole_s < 3600)
        return g_strdup_printf("%ldm%02lds", whole_s / 60, whole_s % 60);
    if (whole_s < 86400)
        return g_strdup_printf("%ldh%02ldm", whole_s / 3600, whole_s / 60 % 60);
    return g_strdup_printf("%ldd%02ldh", whole_s / 86400, whole_s / 3600 % 24);
}

/* A positive number and its unit, one of `units`, whose factor is the one at the same index. */
static double parse_quantity(const char *text, const char *const *units, const double *factors)
{
    size_t length = strspn(text, G_CSET_DIGITS ".");
    g_autofree char *digits = g_strndup(text, length);
    const char *unit = text + length + strspn(text + length, " ");
    char *end;
    double number = g_ascii_strtod(digits, &end);

    for (size_t i = 0; units[i] && !*end; i++)
        if (g_ascii_strcasecmp(unit, units[i]) == 0 && number * factors[i] < 1e18)
            return number * factors[i];
    return 0;
}

uint64_t base_text_parse_size(const char *text)
{
    static const char *const units[] = {"k",  "kb",  "kib", "m",  "mb",  "mib", "g",
                                        "gb", "gib", "t",   "tb", "tib", "",    NULL};
    static const double factors[] = {0x1p10, 0x1p10, 0x1p10, 0x1p20, 0x1p20, 0x1p20, 0x1p30,
                                     0x1p30, 0x1p30, 0x1p40, 0x1p40, 0x1p40, 1};
    return (uint64_t)parse_quantity(text, units, factors);
}

double base_text_parse_duration(const char *text)
{
    return parse_quantity(text, (const char *[]){"", "s", "m", "min", "h", "d", NULL},
                          (double[]){1, 1, 60, 60, 3600, 86400});
}

int base_text_compare(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}
