/* One line of text in several roles, as for a table cell or a border. */
#ifndef GPUDECK_WIDGETS_SPANS_H
#define GPUDECK_WIDGETS_SPANS_H
#include "widgets/surface.h"

enum { SPANS_BYTES = 1024 };

/* Starts zeroed and owns nothing. What does not fit is dropped. */
struct spans {
    size_t length;
    char text[SPANS_BYTES];
    uint8_t roles[SPANS_BYTES]; /* of each byte */
};

void spans_add(struct spans *spans, enum role role, const char *format, ...) PRINTF_LIKE(3);
/* As spans_add, after a gap unless it is the first. */
void spans_item(struct spans *spans, enum role role, const char *format, ...) PRINTF_LIKE(3);
void spans_glyph(struct spans *spans, enum role role, uint32_t codepoint);
void spans_append(struct spans *spans, const struct spans *more);
int spans_width(const struct spans *spans);

enum align {
    ALIGN_LEFT,
    ALIGN_RIGHT,
    ALIGN_CENTRE,
    ALIGN_NAME, /* left, and shortened in the middle, since suffixes tell names apart */
};

/* Within `width` columns from `x`, shortened with an ellipsis if need be. Returns the x after it. */
int draw_spans(struct surface surface, int x, int y, int width, enum align align, const struct spans *spans);
/* As draw_wrapped. */
int draw_spans_wrapped(struct surface surface, int y, const struct spans *spans);
int draw_fitted(struct surface surface, int x, int y, int width, enum align align, enum role role, const char *text);

#endif
