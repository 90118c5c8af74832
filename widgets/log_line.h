/* One line of a program's output, reduced to text and colours. */
#ifndef GPUDECK_WIDGETS_LOG_LINE_H
#define GPUDECK_WIDGETS_LOG_LINE_H
#include "widgets/style.h"

/* Holds from the byte `start` up to the next run. */
struct log_run {
    uint32_t start;
    struct style style;
};

/* One allocation, for free(). */
struct log_line {
    int64_t added_at;
    size_t size;      /* of the allocation */
    const char *text; /* valid UTF-8 without controls */
    uint32_t length, run_count;
    struct log_run runs[]; /* at least one, which starts at 0 */
};

/* `label` goes first, dimmed, and may be NULL. Text past `limit` bytes is cut, with an ellipsis. */
struct log_line *log_line_parse(const char *label, const char *raw, size_t length, size_t limit);

#endif
