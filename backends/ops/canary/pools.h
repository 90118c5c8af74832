/* CoreWeave NodePools, which outlive their cluster's controller and bill until they are deleted. */
#ifndef GPUDECK_OPS_CANARY_POOLS_H
#define GPUDECK_OPS_CANARY_POOLS_H
#include "backends/backend.h"

/* One call to the backend's API server. The caller frees the reply. */
cJSON *cluster_json(struct backend *backend, const char *method, const char *path, const cJSON *body,
                    const struct cancel *cancel, struct error *err);
/* The list of those that the selector, which is never empty, picks. */
cJSON *pools_list(struct backend *backend, const char *selector, const struct cancel *cancel, struct error *err);
/* Deletes exactly these, and waits until they are gone. */
bool pools_delete(struct backend *backend, const char *selector, const cJSON *pools, const struct cancel *cancel,
                  struct error *err);
/* Appends a line for each quota or capacity trouble that the backend's pools report, if it has any. */
void pools_describe_trouble(struct backend *backend, struct strlist *lines, const struct cancel *cancel);

#endif
