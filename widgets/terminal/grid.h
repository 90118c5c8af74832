/* A screen of cells. Callers keep every position inside it. */
#ifndef GPUDECK_WIDGETS_TERMINAL_GRID_H
#define GPUDECK_WIDGETS_TERMINAL_GRID_H
#include "widgets/style.h"

#include <stdbool.h>

/* A glyph is a code point, or GLYPH_CLUSTER plus the slot of a character with combining marks. */
enum { GLYPH_RIGHT_HALF = 0, GLYPH_CLUSTER = 0x110000, GLYPH_WIDE = 1 << 22 };

struct grid_cell {
    uint32_t glyph;
    struct style style;
};

struct grid_row {
    struct grid_cell *cells;
    int used;       /* the cells from here on are blank, whatever they hold; so clearing is free */
    bool continues; /* the text wrapped into the next row */
};

/* Starts zeroed. */
struct grid {
    struct grid_row *rows;
    struct grid_cell *cells;
    int row_count, columns;
};

void grid_init(struct grid *grid, int rows, int columns);
void grid_clear(struct grid *grid);

static inline bool style_same(const struct style *a, const struct style *b)
{
    return ((a->fg ^ b->fg) | (a->bg ^ b->bg) | (a->attributes ^ b->attributes)) == 0;
}

/* Makes the columns [from, to) ready to be overwritten, and gives the first. */
struct grid_cell *row_open(struct grid_row *row, int from, int to);
/* `background` is the colour that the blanks take. */
void grid_erase(struct grid *grid, int row, int from, int to, uint32_t background);
/* Moves the cells from `column` on to the right, or with a negative count to the left. */
void grid_shift(struct grid *grid, int row, int column, int count, uint32_t background);
/* Moves the rows [top, bottom) up, or with a negative count down. */
void grid_scroll(struct grid *grid, int top, int bottom, int count, uint32_t background);
/* The columns before its trailing blanks; all of them if it continues. */
int row_length(const struct grid_row *row);

#endif
