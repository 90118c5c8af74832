/* Time. Instants are Unix seconds, where 0 means unknown; waits use the monotonic clock. */
#ifndef GPUDECK_BASE_CLOCK_H
#define GPUDECK_BASE_CLOCK_H
#include "backends/base/error.h"

#include <stdint.h>

/* Returned by value, for use within one expression: strbuf_puts(&line, duration_text(90).text). */
struct short_text {
    char text[40];
};

int64_t clock_unix(void);
int64_t clock_unix_ms(void);
int64_t clock_monotonic_ms(void);
/* How far another clock is ahead of ours, given that it read `theirs` between `asked_at` and now. 0 if that may be so
 * of ours too, which it is when we slept meanwhile. */
int64_t clock_lead(int64_t theirs, int64_t asked_at);
/* Of two instants; 0 only if both are. */
int64_t clock_earlier(int64_t a, int64_t b);
/* Between 75% and 125% of `ms`, so that clients do not retry in step. */
int64_t clock_jitter(int64_t ms);

/* 90s, 30m, 4h, 1h30m, 2d; at most a year. Fails with ERR_USAGE. */
bool duration_parse(const char *text, int64_t *seconds, struct error *err);
/* The two largest units: 45s, 12m, 2h41m, 3d4h. */
struct short_text duration_text(int64_t seconds);

int64_t rfc3339_parse(const char *text); /* 0 if it is not one */
struct short_text rfc3339_text(int64_t unix_seconds);
/* Local time: "14:32", with the date if that is not today. */
struct short_text clock_text(int64_t unix_seconds);

#endif
