/* A job and its descendants, each with its tasks and attempts. */
#ifndef GPUDECK_OPS_JOB_TREE_H
#define GPUDECK_OPS_JOB_TREE_H
#include "backends/backend.h"

enum { JOB_TREE_LIMIT = 200 };

struct job_branch {
    int depth;
    struct job_status status;
};

/* Parents come before their children. Starts zeroed. */
struct job_tree {
    struct job_branch *items;
    size_t count;
    bool cut; /* at JOB_TREE_LIMIT jobs */
};

/* ERR_NOT_FOUND if the backend has no such job. */
bool job_tree_read(struct backend *backend, const char *job_id, struct job_tree *tree, const struct cancel *cancel,
                   struct error *err);
void job_tree_clear(struct job_tree *tree);
/* "running", "queued", or how it ended. Static. */
const char *job_branch_state(const struct job_branch *branch);
/* Appends a label and a value for each thing worth telling of one job. */
void job_branch_describe(const struct job_branch *branch, struct strlist *cells);

#endif
