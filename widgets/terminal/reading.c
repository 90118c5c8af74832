/* What a terminal holds, as cells and as text. */
#include "widgets/terminal/emulator.h"

#include <stdlib.h>

struct terminal_extent terminal_extent(const struct terminal *terminal)
{
    return (struct terminal_extent){
        .first = terminal->history.first,
        .top = terminal->history.end,
        .rows = terminal->rows,
        .columns = terminal->columns,
        .cursor_row = terminal->cursor.row,
        .cursor_column = MIN(terminal->cursor.column, terminal->columns - 1),
    };
}

static struct cell expand(const struct terminal *terminal, const struct grid_cell *packed)
{
    struct cell cell = {.codepoint = packed->glyph & ~(uint32_t)GLYPH_WIDE, .style = packed->style};
    cell.width = packed->glyph & GLYPH_WIDE ? 2 : packed->glyph != GLYPH_RIGHT_HALF;
    if (cell.codepoint >= GLYPH_CLUSTER) {
        const struct cluster *cluster = &terminal->clusters[cell.codepoint - GLYPH_CLUSTER];
        cell.codepoint = cluster->base;
        for (size_t i = 0; i < CELL_MARKS; i++)
            cell.marks[i] = cluster->marks[i];
    }
    return cell;
}

bool terminal_line_continues(const struct terminal *terminal, int64_t line)
{
    const struct history *history = &terminal->history;
    if (line < history->end)
        return line >= history->first && history_continues(history, line);
    return line < history->end + terminal->rows && terminal->grid->rows[line - history->end].continues;
}

int terminal_line(struct terminal *terminal, int64_t line, struct cell *cells)
{
    const struct history *history = &terminal->history;
    const struct grid_row *row = &(struct grid_row){0};
    if (line >= history->end && line < history->end + terminal->rows) {
        row = &terminal->grid->rows[line - history->end];
    } else if (line >= history->first && line < history->end) {
        history_read(history, line, terminal->scratch.rows);
        row = terminal->scratch.rows;
    }
    for (int column = 0; column < terminal->columns; column++)
        cells[column] =
            column < row->used ? expand(terminal, &row->cells[column]) : (struct cell){.codepoint = ' ', .width = 1};
    return row_length(row);
}

static void draw_row(const struct terminal *terminal, int y, struct surface surface, bool with_cursor)
{
    const struct grid_row *row = &terminal->grid->rows[y];
    for (int x = 0; x < row->used; x++) {
        struct cell cell = expand(terminal, &row->cells[x]);
        draw_cell(surface, x, 0, &cell);
    }
    if (with_cursor && terminal->cursor_visible && y == terminal->cursor.row)
        draw_cursor(surface, terminal_extent(terminal).cursor_column, 0, terminal->cursor_shape);
}

void terminal_draw(struct terminal *terminal, struct surface surface, bool with_cursor)
{
    for (int y = 0; y < MIN(terminal->rows, surface.height); y++)
        draw_row(terminal, y, surface_row(surface, y), with_cursor);
}

void terminal_draw_cursor_row(struct terminal *terminal, struct surface row)
{
    draw_row(terminal, terminal->cursor.row, row, true);
}

static void trim_end(struct strbuf *text, size_t floor, char unwanted)
{
    size_t length = text->length;
    while (length > floor && text->data[length - 1] == unwanted)
        length--;
    if (length < text->length)
        strbuf_truncate(text, length);
}

void terminal_text(struct terminal *terminal, struct terminal_spot from, struct terminal_spot to, struct strbuf *text)
{
    struct cell *cells = xcalloc((size_t)terminal->columns, sizeof(*cells));
    for (int64_t line = MAX(from.line, terminal->history.first); line <= to.line; line++) {
        bool continues = terminal_line_continues(terminal, line);
        int end = terminal_line(terminal, line, cells);
        int column = line == from.line ? MAX(from.column, 0) : 0;
        if (line == to.line && to.column < end)
            end = to.column + 1;
        if (column < end && cells[column].width == 0)
            column--;
        size_t start = text->length;
        for (; column < end; column += (int)cells[column].width) {
            utf8_append(text, cells[column].codepoint);
            for (size_t i = 0; i < CELL_MARKS && cells[column].marks[i]; i++)
                utf8_append(text, cells[column].marks[i]);
        }
        if (!continues)
            trim_end(text, start, ' ');
        if (!continues && line < to.line)
            strbuf_puts(text, "\n");
    }
    free(cells);
}

void terminal_all_text(struct terminal *terminal, struct strbuf *text)
{
    size_t start = text->length;
    struct terminal_spot end = {terminal->history.end + terminal->rows - 1, terminal->columns};
    terminal_text(terminal, (struct terminal_spot){terminal->history.first, 0}, end, text);
    trim_end(text, start, '\n');
    strbuf_puts(text, "\n");
}
