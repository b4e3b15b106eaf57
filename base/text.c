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
