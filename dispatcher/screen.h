/* The progress line on a terminal, which shares the screen with tasks' output. Safe from any thread. */
#pragma once

#include "wire/format/message.h"

/* Whether stderr is a terminal that can show the line. */
bool disp_screen_is_live(void);

/* Draws a bar that is `fraction` full, with `text` after it. */
void disp_screen_draw(double fraction, const char *text);
void disp_screen_clear(void);

/* Writes a task's output to stdout or stderr, clear of the line. */
int disp_screen_write(int fd, struct bytes data);

/* base_log(), clear of the line. */
void disp_screen_log(const char *format, ...) G_GNUC_PRINTF(1, 2);
