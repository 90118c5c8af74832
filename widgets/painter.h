/* Turns the difference between two frames into bytes for an ANSI terminal. Curses' own refresh has no
 * true colour on the usual terminal descriptions, which programs in panes need. */
#ifndef GPUDECK_WIDGETS_PAINTER_H
#define GPUDECK_WIDGETS_PAINTER_H
#include "widgets/surface.h"

/* Starts zeroed, but for what the terminal can do. */
struct painter {
    int colours; /* 0, 8, 16, 256 or 1 << 24 */
    bool unicode;
    bool erases_in_colour, hides_cursor;

    struct canvas shown;
    struct style style;
    int x, y; /* of the terminal's cursor; x is -1 when in doubt */
};

/* Appends nothing if the frame is as the last one. */
void painter_paint(struct painter *painter, const struct canvas *frame, struct strbuf *out);
void painter_paint_rows(struct painter *painter, const struct canvas *frame, int top, int count, struct strbuf *out);
/* The next frame is painted whole. Also frees all that it holds. */
void painter_forget(struct painter *painter);

#endif
