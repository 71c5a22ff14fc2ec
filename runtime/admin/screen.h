/* A block of text on standard output that is redrawn in place. It leaves no terminal mode set
 * between frames, so the process may die at any time. */
#ifndef WEIR_ADMIN_SCREEN_H
#define WEIR_ADMIN_SCREEN_H

#include <stdbool.h>
#include <stdio.h>

struct screen {
    int rows_drawn;
    FILE *frame;
    char *text;
    size_t size;
};

/* Whether standard output is a terminal that can move its cursor. */
bool screen_is_available(void);

/* Returns the stream to print the next frame to, in whole lines. */
FILE *screen_begin(struct screen *screen);
/* Replaces the last frame with as much of this one as the terminal has room for. */
void screen_show(struct screen *screen);

#endif
