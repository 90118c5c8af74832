/* A table that asks only for the rows on screen, and whose cursor follows a row's id. */
#ifndef GPUDECK_WIDGETS_TABLE_H
#define GPUDECK_WIDGETS_TABLE_H
#include "widgets/keys.h"
#include "widgets/spans.h"

enum { TABLE_MAX_COLUMNS = 16, TABLE_LUXURY = 5 };

/* A column is as wide as its content. When room is short, columns shrink to `min_width`, then go. */
struct table_column {
    const char *title;
    enum align align;
    int min_width; /* 0: it never shrinks */
    int drop;      /* the highest goes first; 0 stays; from TABLE_LUXURY on it goes before others shrink much */
};

struct table {
    /* The owner sets these, and leaves the rest zeroed. */
    const struct table_column *columns; /* ends with a zeroed row */
    void (*cell)(void *context, size_t row, int column, struct spans *text);
    void (*id)(void *context, size_t row, struct strbuf *id); /* NULL: the cursor keeps its position */
    void *context;
    bool no_heading;
    int sort_column; /* from 1, for the mark in its heading; 0: none */
    bool sort_descending;

    size_t count, cursor, top;
    struct strbuf cursor_id;
    struct surface area; /* as last drawn */
    int widest[TABLE_MAX_COLUMNS], column_x[TABLE_MAX_COLUMNS], column_width[TABLE_MAX_COLUMNS];
};

/* Call whenever the rows changed. If the cursor's row is gone, it moves to a neighbour. */
void table_set_count(struct table *table, size_t count);
void table_move_to(struct table *table, size_t row);
bool table_move_to_id(struct table *table, const char *id);
void table_draw(struct table *table, struct surface surface, bool focused);
/* Arrows, pages, ends, clicks and the wheel. False if the event is not for it. */
bool table_input(struct table *table, const struct event *event);
/* The column whose heading was clicked, or -1. */
int table_heading_at(const struct table *table, const struct event *event);
/* Adds "+7 more" or "12 of 5000" if some rows are off screen. Call after drawing. */
void table_describe_position(const struct table *table, struct spans *text);
void table_clear(struct table *table);

/* Moves a position among `count` by arrows, pages, ends and the wheel. False for any other event. */
bool scroll_input(size_t *position, size_t count, int page, const struct event *event);

#endif
