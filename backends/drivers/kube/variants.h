/* Where a GPU variant is found: on nodes that were listed, by the config, or by labels in common use. */
#ifndef GPUDECK_KUBE_VARIANTS_H
#define GPUDECK_KUBE_VARIANTS_H
#include "backends/drivers/kube/records.h"

/* A placement is {resource, terms, gpus_per_node}, where `terms` are node selector terms. The caller frees it. */
cJSON *kube_placement_on(const struct node_record *const *nodes, size_t count);
/* By the entry's `variants`, or NULL. */
cJSON *kube_configured_placement(const cJSON *entry, const char *variant);
/* For a well-known variant, or NULL. */
cJSON *kube_usual_placement(const char *variant);

#endif
