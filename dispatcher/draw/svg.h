/* Pictures as SVG files. Callers append shapes of their own to the string. */
#pragma once

#include <glib.h>

/* A white picture, to be ended by disp_svg_save(). */
GString *disp_svg_new(double width, double height);

/* `attributes` are SVG, or ""; the text may hold anything. */
void disp_svg_text(GString *svg, double x, double y, const char *attributes, const char *format, ...)
    G_GNUC_PRINTF(5, 6);
void disp_svg_box(GString *svg, double x, double y, double width, double height, const char *colour);

/* Writes and frees it, or ends the process with a message about --svg. */
void disp_svg_save(GString *svg, const char *path);
