/* Going back to a frame's first row needs its exact height. So the terminal's own wrapping is off
 * while a frame is drawn, and lines are broken here. */
#include "admin/screen.h"

#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/invariant.h"

#define CURSOR_UP "\033[%dA"
#define ERASE_ROW "\033[2K"
#define ERASE_BELOW "\033[J"
#define WRAP_OFF "\033[?7l"
#define WRAP_ON "\033[?7h"

bool screen_is_available(void) {
    const char *terminal = getenv("TERM");
    return isatty(STDOUT_FILENO) && terminal != NULL && strcmp(terminal, "dumb") != 0;
}

FILE *screen_begin(struct screen *screen) {
    screen->frame = open_memstream(&screen->text, &screen->size);
    INVARIANT(screen->frame != NULL);
    return screen->frame;
}

/* The bytes of `text` that go on one row. */
static int row_length(const char *text, int columns) {
    int length = 0;
    for (; text[length] != '\0' && text[length] != '\n'; length++) {
        bool starts_character = (text[length] & 0xc0) != 0x80;
        if (starts_character && columns-- == 0) {
            break;
        }
    }
    return length;
}

void screen_show(struct screen *screen) {
    struct winsize window = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &window);
    int columns = window.ws_col > 0 ? window.ws_col : 80;
    int rows = (window.ws_row > 2 ? window.ws_row : 24) - 1; /* the cursor needs one */

    fclose(screen->frame);
    char *frame = screen->text;
    FILE *out = screen_begin(screen);
    if (screen->rows_drawn > 0) {
        fprintf(out, CURSOR_UP, screen->rows_drawn);
    }
    fputs("\r" WRAP_OFF, out);
    const char *rest = frame;
    for (screen->rows_drawn = 0; *rest != '\0' && screen->rows_drawn < rows; screen->rows_drawn++) {
        int length = row_length(rest, columns);
        const char *next = rest + length + (rest[length] == '\n');
        if (screen->rows_drawn == rows - 1 && *next != '\0') {
            fputs(ERASE_ROW "(more than this window has room for)\n", out);
        } else {
            fprintf(out, ERASE_ROW "%.*s\n", length, rest);
        }
        rest = next;
    }
    fputs(WRAP_ON ERASE_BELOW, out);
    fclose(out);

    /* In one write, so that neither flicker nor a signal can come between the two modes. */
    fflush(stdout);
    if (write(STDOUT_FILENO, screen->text, screen->size) < 0) {
        screen->rows_drawn = 0;
    }
    free(screen->text);
    free(frame);
}
