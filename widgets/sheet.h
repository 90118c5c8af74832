/* A page of headings and labelled values, which wraps, scrolls and flows into columns. */
#ifndef GPUDECK_WIDGETS_SHEET_H
#define GPUDECK_WIDGETS_SHEET_H
#include "widgets/keys.h"
#include "widgets/spans.h"

/* Starts zeroed. */
struct sheet {
    int column_width; /* if set, it flows into as many columns of at least this width as fit */
    enum role label_role;

    struct sheet_row *rows;
    size_t count, top, last_top;
    int label_width, height;
};

void sheet_heading(struct sheet *sheet, const char *text);
/* An empty value adds nothing. */
void sheet_add(struct sheet *sheet, const char *label, enum role role, const char *format, ...) PRINTF_LIKE(4);
void sheet_add_spans(struct sheet *sheet, const char *label, const struct spans *value);
void sheet_draw(struct sheet *sheet, struct surface surface);
bool sheet_input(struct sheet *sheet, const struct event *event);
/* For a border: whether there is more. Call after drawing. */
void sheet_describe(const struct sheet *sheet, struct spans *text);
/* Removes the rows and keeps the position. */
void sheet_clear(struct sheet *sheet);

#endif
