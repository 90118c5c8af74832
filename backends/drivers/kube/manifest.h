/* The Indexed Job that gpudeck submits, for a session or for a batch job. */
#ifndef GPUDECK_KUBE_MANIFEST_H
#define GPUDECK_KUBE_MANIFEST_H
#include "backends/model/session.h"

struct kube_manifest {
    const char *name, *owner;
    const struct request *request; /* planned; gpus_per_node is 0 for no GPUs */
    const cJSON *placement;        /* from kube_placement; NULL for no GPUs */
    const char *const *argv;
    const char *image;  /* NULL: the request's, else the config's */
    int64_t time_limit; /* 0: none */
};

/* `entry` is the backend's config. The caller frees the Job. */
cJSON *kube_job_manifest(const struct kube_manifest *manifest, const cJSON *entry);
/* Sets a label or annotation, as `section` says, on both a Job and its pods. */
void kube_mark(cJSON *job, const char *section, const char *key, const char *value);
/* The Job's one container, to add to. */
cJSON *kube_job_container(cJSON *job);
/* Parses JSON that is part of the program, with ' for ". */
cJSON *kube_literal(const char *json);
/* Appends {key, operator, values} to a node selector term; `values` may be NULL. */
void kube_add_rule(cJSON *term, const char *section, const char *key, const char *test, const char *const *values);
/* Refuses a cpu, memory or disk option that is no quantity. */
bool kube_check_amounts(const struct request *request, const cJSON *entry, struct error *err);

#endif
