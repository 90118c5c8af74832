/* Looking back through a terminal's history, with a cursor, a selection and a search. The lines on
 * display stay where they are while output goes on. */
#ifndef GPUDECK_WIDGETS_TERMINAL_SCROLLER_H
#define GPUDECK_WIDGETS_TERMINAL_SCROLLER_H
#include "widgets/terminal/terminal.h"

enum { SCROLLER_MAX_SEARCH = 256 }; /* characters */

enum scroller_selection { SELECT_NOTHING, SELECT_CHARACTERS, SELECT_LINES };

/* Owns nothing. */
struct scroller {
    struct terminal *terminal; /* NULL while it is not in use */
    int64_t top;
    struct terminal_spot cursor, anchor;
    enum scroller_selection selection;
    uint32_t sought[SCROLLER_MAX_SEARCH];
    size_t sought_length;
    bool match_case;
};

/* Starts at the live screen and its cursor. */
void scroller_start(struct scroller *scroller, struct terminal *terminal);
void scroller_draw(struct scroller *scroller, struct surface surface, bool with_cursor);
/* How far back it is from the live screen. */
int64_t scroller_distance(const struct scroller *scroller);

/* Arrows, pages, Home and End, and vi's h l 0 $ w b. False for any other key. */
bool scroller_move(struct scroller *scroller, int key);
void scroller_scroll(struct scroller *scroller, int64_t lines);
/* Puts the cursor on a cell of the display; beyond its top or bottom, it scrolls. */
void scroller_point(struct scroller *scroller, int column, int row);

/* Starts a selection at the cursor, changes its kind, or, if it is of this kind, ends it. */
void scroller_select(struct scroller *scroller, enum scroller_selection kind);
/* Appends the selection, or with none the cursor's whole line. */
void scroller_text(const struct scroller *scroller, struct strbuf *text);

/* Letter case matters only if `text` has a capital. "" ends the search. */
void scroller_seek(struct scroller *scroller, const char *text);
/* Goes to the next match, round the ends. False if there is none at all. */
bool scroller_next_match(struct scroller *scroller, bool backwards);

#endif
