/* A cancel token that fires when another does, when its time is up, or when told to. */
#ifndef GPUDECK_IO_TIME_LIMIT_H
#define GPUDECK_IO_TIME_LIMIT_H
#include "backends/io/cancel.h"

struct time_limit;

/* `outer` may be NULL; 0 seconds is no limit. */
struct time_limit *time_limit_start(const struct cancel *outer, int64_t seconds);
struct cancel *time_limit_cancel(const struct time_limit *limit);
bool time_limit_expired(const struct time_limit *limit);
void time_limit_stop(struct time_limit *limit);

#endif
