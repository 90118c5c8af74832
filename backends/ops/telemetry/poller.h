/* A thread that keeps asking a backend's fleet source. */
#ifndef GPUDECK_OPS_TELEMETRY_POLLER_H
#define GPUDECK_OPS_TELEMETRY_POLLER_H
#include "backends/backend.h"

struct poller;

/* NULL if the backend can have no such source. The first poll asks for `past_seconds` of earlier readings.
 * `changed` is called from the poller's thread. */
struct poller *poller_start(struct backend *backend, struct snapshot *snapshot, int past_seconds,
                            void (*changed)(void *context), void *context);
void poller_set_snapshot(struct poller *poller, struct snapshot *snapshot);
/* False if no poll has ended since. Else gives its samples, with refresh_seconds set, and `problem`, to be freed. */
bool poller_take(struct poller *poller, struct gpu_samples *samples, char **problem);
void poller_cancel(struct poller *poller);
void poller_free(struct poller *poller); /* accepts NULL */

#endif
