/* A followed log in bounded memory. It keeps colours, folds carriage-return progress bars into their
 * last state and drops every other escape. Any thread may add to it while the UI thread uses it. */
#ifndef GPUDECK_WIDGETS_LOG_VIEW_H
#define GPUDECK_WIDGETS_LOG_VIEW_H
#include "widgets/keys.h"
#include "widgets/spans.h"

/* The oldest lines go first; a longer line is cut. */
enum { LOG_MAX_BYTES = 8 << 20, LOG_MAX_LINES = 50000, LOG_MAX_LINE_BYTES = 8192 };

enum log_option { LOG_FOLLOW, LOG_WRAP, LOG_TIMES };

struct log_view;

struct log_view *log_view_new(void); /* following, not wrapped */
void log_view_free(struct log_view *log);
/* One line of raw output. `label`, such as a rank, is shown dimmed before it; it may be NULL. */
void log_view_add(struct log_view *log, const char *label, const char *line, size_t length);
/* Each line of `text`. */
void log_view_add_text(struct log_view *log, const char *text);
void log_view_reset(struct log_view *log);
size_t log_view_count(struct log_view *log);

void log_view_draw(struct log_view *log, struct surface surface);
/* For a border: "following", or the position, and the search. */
void log_view_describe(struct log_view *log, struct spans *text);
/* Arrows, pages, ends and the wheel. Scrolling up pauses following, and End resumes it. */
bool log_view_input(struct log_view *log, const struct event *event);
void log_view_toggle(struct log_view *log, enum log_option option);
/* Marks `text`, in any letter case, and shows its nearest match; "" ends the search. False if none. */
bool log_view_search(struct log_view *log, const char *text);
bool log_view_next_match(struct log_view *log, bool backwards);
/* Appends what is kept, as plain text. */
void log_view_text(struct log_view *log, struct strbuf *text);

#endif
