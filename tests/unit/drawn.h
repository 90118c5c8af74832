/* A canvas for tests of widgets, and its rows as text. */
#ifndef GPUDECK_TESTS_DRAWN_H
#define GPUDECK_TESTS_DRAWN_H
#include "tests/unit/checks.h"
#include "widgets/keys.h"
#include "widgets/surface.h"

#include <locale.h>

static struct canvas canvas;

static inline struct surface blank_canvas(int width, int height)
{
    static struct theme theme;
    if (!*theme.name) {
        assert_non_null(setlocale(LC_CTYPE, "C.UTF-8"));
        assert_true(theme_load(&theme, "dark", NULL, NULL));
    }
    return canvas_begin(&canvas, width, height, &theme);
}

/* Rows joined by newlines. Lasts until the next call. */
static inline const char *drawn(void)
{
    static struct strbuf text;
    strbuf_truncate(&text, 0);
    for (int y = 0; y < canvas.height; y++) {
        strbuf_puts(&text, y ? "\n" : "");
        canvas_row_text(&canvas, y, &text);
    }
    return strbuf_text(&text);
}

#define PRESS(key) (&(struct event){EVENT_KEY, key, ""})

#endif
