/* What can be done to any job, by its id in a snapshot. */
#ifndef GPUDECK_OPS_JOBS_H
#define GPUDECK_OPS_JOBS_H
#include "backends/backend.h"

/* Fails with ERR_NOT_FOUND if the backend has no such job. */
bool job_inspect(struct backend *backend, const char *job_id, struct job_status *status, const struct cancel *cancel,
                 struct error *err);
/* As driver.logs, with known secrets hidden. */
bool job_logs(struct backend *backend, const char *job_id, const struct log_query *query, log_fn *on_line,
              void *context, const struct cancel *cancel, struct error *err);
/* Cancels the job only if it still is the one that the user agreed to: `owner`'s. */
bool job_cancel(struct backend *backend, const char *job_id, const char *owner, const struct cancel *cancel,
                struct error *err);

#endif
