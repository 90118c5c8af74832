/* Borders, with facts set into them. */
#ifndef GPUDECK_WIDGETS_BOX_H
#define GPUDECK_WIDGETS_BOX_H
#include "widgets/spans.h"

/* Starts zeroed; every text is optional. A focused border is heavier, so it shows without colour. */
struct box {
    const char *title;
    const struct spans *top_left, *top_right, *bottom_left, *bottom_right; /* top_left follows the title */
    bool focused;
    enum role role; /* of the lines, if not the usual */
    /* Joins it to a box whose last row is this one's first. Draw them from the top down. */
    bool joins_above, joins_below;
};

/* Blanks the surface, draws the border and gives the inside. */
struct surface draw_box(struct surface surface, const struct box *box);
/* Only the border, as when its texts depend on what was drawn inside. */
void draw_border(struct surface surface, const struct box *box);
/* A focused box in the middle, whose inside, with a column of padding, has this size if there is room. */
struct surface draw_dialog(struct surface surface, int width, int height, const struct box *box);
/* What an empty panel says, in its middle. */
void draw_placeholder(struct surface surface, const char *text);

#endif
