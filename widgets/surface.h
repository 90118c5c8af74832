/* Drawing into a grid of cells, which needs no terminal. Coordinates are relative to the surface, and
 * nothing lands outside it, so any size down to 0x0 is safe. Text may be raw: controls and invalid
 * UTF-8 are shown as U+FFFD. Draw in Unicode: a terminal without it gets ASCII look-alikes. */
#ifndef GPUDECK_WIDGETS_SURFACE_H
#define GPUDECK_WIDGETS_SURFACE_H
#include "widgets/theme.h"

enum { CELL_MARKS = 2 };

struct cell {
    uint32_t codepoint;
    uint32_t marks[CELL_MARKS]; /* combining characters, or 0 */
    uint32_t width;             /* 1 or 2; 0 for the right half of a wide character */
    struct style style;
};

enum cursor_shape { CURSOR_HIDDEN, CURSOR_DEFAULT, CURSOR_BLOCK, CURSOR_UNDERLINE, CURSOR_BAR };

/* Starts zeroed. */
struct canvas {
    int width, height;
    struct cell *cells;
    const struct theme *theme;
    int cursor_x, cursor_y;
    enum cursor_shape cursor;
};

/* A rectangle of a canvas. `x` and `y` are screen coordinates, as in mouse events. */
struct surface {
    struct canvas *canvas;
    int x, y, width, height;
};

/* Sizes and blanks the canvas for a new frame, and gives all of it. */
struct surface canvas_begin(struct canvas *canvas, int width, int height, const struct theme *theme);
/* Appends one row's characters, without trailing blanks. */
void canvas_row_text(const struct canvas *canvas, int y, struct strbuf *text);
void canvas_clear(struct canvas *canvas);

struct surface surface_part(struct surface surface, int x, int y, int width, int height);
struct surface surface_row(struct surface surface, int y);
struct surface surface_inset(struct surface surface, int columns, int rows);
bool surface_contains(struct surface surface, int screen_x, int screen_y);
struct style surface_style(struct surface surface, enum role role);

/* Puts one cell, both halves of a wide one; a cell of width 0 is skipped. Default colours become the theme's. */
void draw_cell(struct surface surface, int x, int y, const struct cell *cell);
void draw_cursor(struct surface surface, int x, int y, enum cursor_shape shape);
void draw_fill(struct surface surface, enum role role, uint32_t codepoint);
/* Gives what is already drawn the role's background and attributes, as for a selected row. */
void draw_highlight(struct surface surface, enum role role);
/* Gives what is already drawn the role's whole style, as for stale data. */
void draw_recolour(struct surface surface, enum role role);

/* Each returns the x after what it drew. */
int draw_glyph(struct surface surface, int x, int y, enum role role, uint32_t codepoint);
int draw_styled(struct surface surface, int x, int y, struct style style, const char *text, size_t length);
int draw_text(struct surface surface, int x, int y, enum role role, const char *text);
int draw_textf(struct surface surface, int x, int y, enum role role, const char *format, ...) PRINTF_LIKE(5);
/* Breaks at spaces and newlines from row `y` on; returns the row after. A height of 0 only measures. */
int draw_wrapped(struct surface surface, int y, enum role role, const char *text);

/* The bytes that go on one row: whole words where possible, and at least one character. */
size_t wrapped_row_length(const char *text, size_t length, int width);
/* The columns that one character takes when drawn: 0, 1 or 2. Replaces one that cannot be shown. */
int glyph_width(uint32_t *codepoint);
/* The columns that draw_text takes. */
int drawn_width(const char *text);

#endif
