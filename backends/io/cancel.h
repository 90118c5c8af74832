/* Stops blocking work from another thread or a signal handler. A NULL token never fires. */
#ifndef GPUDECK_IO_CANCEL_H
#define GPUDECK_IO_CANCEL_H
#include "backends/io/error.h"

#include <stdint.h>

struct cancel;

struct cancel *cancel_new(void);
void cancel_free(struct cancel *cancel);
void cancel_fire(struct cancel *cancel); /* async-signal-safe */
/* Makes a fired token usable again, as for the clean-up after an interrupt. */
void cancel_reset(struct cancel *cancel);
bool cancel_fired(const struct cancel *cancel);
/* Readable once fired, for poll(); -1 for NULL. */
int cancel_fd(const struct cancel *cancel);
/* False, with ERR_CANCELLED, if it fired before the time was up. */
bool cancel_sleep(const struct cancel *cancel, int64_t ms, struct error *err);

#endif
