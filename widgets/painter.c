#include "widgets/painter.h"

#include "backends/io/memory.h"

#include <string.h>

enum { FIRST_DOUBTFUL_WIDTH = 0x2600, SHORT_GAP = 4 };

static char ascii_look_alike(uint32_t codepoint)
{
    static const uint32_t glyphs[] = U"─━═│┃║░▒▓▁▂▃▄▅▆▇█·…›‹●◌○◐■□▌✓✗↑↓←→×▲▼▶◀•–—°≥≤";
    static const char look_alikes[] = "-==|||.:#01345679.~><*oo*#o|+x^v<>x^v><*--o><";
    for (size_t i = 0; glyphs[i]; i++)
        if (glyphs[i] == codepoint)
            return look_alikes[i];
    if (codepoint >= 0x2500 && codepoint < 0x2580)
        return '+';
    if (codepoint >= 0x2800 && codepoint < 0x2900) /* the Braille dots of charts */
        return codepoint == 0x2800 ? ' ' : '*';
    return codepoint >= 0x2580 && codepoint < 0x25a0 ? '#' : '?';
}

/* As "%c%u", without printf, which would be most of a frame's cost. */
static void put_number(struct strbuf *out, char before, unsigned number)
{
    char digits[12], *at = digits + sizeof digits;
    do
        *--at = (char)('0' + number % 10);
    while (number /= 10);
    *--at = before;
    strbuf_add(out, at, digits + sizeof digits - at);
}

/* `base` is 30 for the text and 40 for the background. */
static void put_colour(struct strbuf *out, char before, unsigned base, uint32_t colour)
{
    uint32_t index = colour & 0xff;
    if (colour == COLOUR_DEFAULT) {
        put_number(out, before, base + 9);
    } else if (colour == COLOUR_INDEXED(index) && index < 16) {
        put_number(out, before, index < 8 ? base + index : base + 52 + index);
    } else if (colour == COLOUR_INDEXED(index)) {
        put_number(out, before, base + 8);
        put_number(out, ';', 5);
        put_number(out, ';', index);
    } else {
        put_number(out, before, base + 8);
        put_number(out, ';', 2);
        for (int shift = 16; shift >= 0; shift -= 8)
            put_number(out, ';', colour >> shift & 0xff);
    }
}

static void set_style(struct painter *painter, struct style style, struct strbuf *out)
{
    static const unsigned codes[] = {1, 2, 3, 4, 5, 7, 8, 9};
    struct style old = painter->style;
    if (memcmp(&old, &style, sizeof style) == 0)
        return;
    painter->style = style;
    size_t start = out->length;
    char before = '[';
    strbuf_puts(out, "\033");
    if (old.attributes & ~style.attributes) {
        put_number(out, before, 0);
        old = (struct style){0};
        before = ';';
    }
    for (size_t bit = 0; bit < COUNT(codes); bit++) {
        if (style.attributes & ~old.attributes & 1U << bit) {
            put_number(out, before, codes[bit]);
            before = ';';
        }
    }
    if (painter->colours && old.fg != style.fg) {
        put_colour(out, before, 30, colour_reduce(style.fg, painter->colours));
        before = ';';
    }
    if (painter->colours && old.bg != style.bg) {
        put_colour(out, before, 40, colour_reduce(style.bg, painter->colours));
        before = ';';
    }
    if (before == '[')
        strbuf_truncate(out, start);
    else
        strbuf_puts(out, "m");
}

static void move_to(struct painter *painter, int x, int y, struct strbuf *out)
{
    if (painter->x == x && painter->y == y)
        return;
    strbuf_puts(out, "\033");
    put_number(out, '[', y + 1);
    put_number(out, ';', x + 1);
    strbuf_puts(out, "H");
    painter->x = x;
    painter->y = y;
}

static void put_cell(struct painter *painter, const struct cell *cell, struct strbuf *out)
{
    set_style(painter, cell->style, out);
    painter->x += (int)cell->width;
    if (cell->codepoint < 0x7f && !cell->marks[0] && cell->width == 1) {
        strbuf_add(out, &(char){(char)cell->codepoint}, 1);
    } else if (!painter->unicode) {
        char text[] = {cell->codepoint < 0x7f ? (char)cell->codepoint : ascii_look_alike(cell->codepoint), ' '};
        strbuf_add(out, text, MIN(cell->width, sizeof text));
    } else {
        utf8_append(out, cell->codepoint);
        for (int i = 0; i < CELL_MARKS && cell->marks[i] >= 0xa0; i++)
            utf8_append(out, cell->marks[i]);
        /* Terminals disagree on such widths, and a row must not drift. */
        if (cell->width != 1 || cell->marks[0] || cell->codepoint >= FIRST_DOUBTFUL_WIDTH)
            painter->x = -1;
    }
}

static bool same_cell(const struct cell *a, const struct cell *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

/* Where the blanks start that one erase to the end of the line can draw. */
static int erasable_from(const struct painter *painter, const struct cell *row, int width)
{
    const struct cell *last = &row[width - 1];
    bool coloured = painter->colours && last->style.bg != COLOUR_DEFAULT;
    if (last->codepoint != ' ' || last->marks[0] || last->style.attributes || (coloured && !painter->erases_in_colour))
        return width;
    int x = width;
    while (x > 0 && same_cell(&row[x - 1], last))
        x--;
    return x;
}

/* Writing a few unchanged characters again is shorter than moving over them. */
static void bridge_gap(struct painter *painter, const struct cell *row, int x, int y, struct strbuf *out)
{
    if (painter->y != y || painter->x < 0 || x - painter->x > SHORT_GAP)
        return;
    while (painter->x < x && row[painter->x].codepoint < 0x7f && row[painter->x].width == 1 &&
           !row[painter->x].marks[0] && memcmp(&row[painter->x].style, &painter->style, sizeof painter->style) == 0)
        put_cell(painter, &row[painter->x], out);
}

static void paint_row(struct painter *painter, const struct cell *row, const struct cell *old, int y,
                      struct strbuf *out)
{
    int width = painter->shown.width, blank = erasable_from(painter, row, width);
    for (int x = 0; x < width; x++) {
        if (!row[x].width || same_cell(&row[x], &old[x]))
            continue;
        bridge_gap(painter, row, x, y, out);
        move_to(painter, x, y, out);
        if (x >= blank) {
            set_style(painter, row[x].style, out);
            strbuf_puts(out, "\033[K");
            return;
        }
        put_cell(painter, &row[x], out);
    }
}

static void place_cursor(struct painter *painter, const struct canvas *frame, bool visible, struct strbuf *out)
{
    static const char *const shapes[] = {"", "\033[0 q", "\033[2 q", "\033[4 q", "\033[6 q"};
    enum cursor_shape old = painter->shown.cursor;
    if (frame->cursor)
        move_to(painter, frame->cursor_x, frame->cursor_y, out);
    else if (!painter->hides_cursor)
        move_to(painter, frame->width - 1, frame->height - 1, out);
    if (painter->hides_cursor && frame->cursor != old && MAX(frame->cursor, old) > CURSOR_DEFAULT)
        strbuf_puts(out, shapes[MAX(frame->cursor, CURSOR_DEFAULT)]);
    if (painter->hides_cursor && visible != (frame->cursor != CURSOR_HIDDEN))
        strbuf_puts(out, visible ? "\033[?25l" : "\033[?25h");
    painter->shown.cursor = frame->cursor;
}

void painter_paint(struct painter *painter, const struct canvas *frame, struct strbuf *out)
{
    painter_paint_rows(painter, frame, 0, frame->height, out);
}

void painter_paint_rows(struct painter *painter, const struct canvas *frame, int top, int count, struct strbuf *out)
{
    struct canvas *shown = &painter->shown;
    if (!frame->width || !frame->height)
        return;
    if (shown->width != frame->width || shown->height != frame->height) {
        canvas_clear(shown);
        /* Zeroed cells equal no drawn one. */
        *shown = (struct canvas){frame->width, frame->height,
                                 xcalloc((size_t)frame->width * frame->height, sizeof *shown->cells)};
        painter->style = (struct style){0};
        painter->x = -1;
        strbuf_puts(out, painter->hides_cursor ? "\033[0m\033[?25l" : "\033[0m");
    }
    bool visible = shown->cursor != CURSOR_HIDDEN;
    size_t row_size = frame->width * sizeof *frame->cells;
    for (int y = top, painted = 0; y < MIN(top + count, frame->height); y++) {
        const struct cell *row = &frame->cells[y * frame->width];
        struct cell *old = &shown->cells[y * frame->width];
        if (memcmp(row, old, row_size) == 0)
            continue;
        if (++painted == 2 && visible && painter->hides_cursor) { /* or it would be seen to wander */
            strbuf_puts(out, "\033[?25l");
            visible = false;
        }
        paint_row(painter, row, old, y, out);
        memcpy(old, row, row_size);
    }
    place_cursor(painter, frame, visible, out);
}

void painter_forget(struct painter *painter)
{
    canvas_clear(&painter->shown);
}
