#include "backends/ops/job_tree.h"

#include "backends/ops/jobs.h"

#include <stdlib.h>

static bool read_branch(struct backend *backend, const char *job_id, int depth, struct job_tree *tree,
                        const struct cancel *cancel, struct error *err)
{
    struct job_status status = {0};
    if (!job_inspect(backend, job_id, &status, cancel, err)) {
        job_status_clear(&status);
        return depth > 0 && err->kind == ERR_NOT_FOUND; /* a child may be pruned meanwhile */
    }
    if (text_empty(status.job_id))
        text_assign(&status.job_id, job_id);
    *ARRAY_PUSH(tree->items, tree->count) = (struct job_branch){depth, status};
    for (size_t i = 0; i < status.children.count && !tree->cut; i++) {
        tree->cut = tree->count >= JOB_TREE_LIMIT;
        if (!tree->cut && !read_branch(backend, status.children.items[i], depth + 1, tree, cancel, err))
            return false;
    }
    return true;
}

bool job_tree_read(struct backend *backend, const char *job_id, struct job_tree *tree, const struct cancel *cancel,
                   struct error *err)
{
    struct error problem = {0};
    return read_branch(backend, job_id, 0, tree, cancel, &problem) ||
           error_set(err, problem.kind, "%s", problem.message);
}

void job_tree_clear(struct job_tree *tree)
{
    for (size_t i = 0; i < tree->count; i++)
        job_status_clear(&tree->items[i].status);
    free(tree->items);
    *tree = (struct job_tree){0};
}

const char *job_branch_state(const struct job_branch *branch)
{
    static const char *const OUTCOMES[] = {
        [OUTCOME_NONE] = "ended",      [OUTCOME_SUCCEEDED] = "succeeded", [OUTCOME_CANCELLED] = "cancelled",
        [OUTCOME_EXPIRED] = "expired", [OUTCOME_PREEMPTED] = "preempted", [OUTCOME_FAILED] = "failed",
    };
    const struct job_status *status = &branch->status;
    return status->phase == PHASE_ENDED ? OUTCOMES[status->outcome] : job_phase_name(status->phase);
}

void job_branch_describe(const struct job_branch *branch, struct strlist *cells)
{
    const struct job_status *status = &branch->status;
    strlist_add(cells, "State");
    strlist_addf(cells, "%s, attempt %d%s%s", job_branch_state(branch), status->attempt,
                 text_empty(status->reason) ? "" : ": ", text_or(status->reason, ""));
    for (size_t i = 0; i < status->places.count; i++) {
        const struct place *place = &status->places.items[i];
        strlist_addf(cells, "Task %zu", i);
        strlist_addf(cells, "%s%s%s%s%s", place->running ? "running" : "not running",
                     text_empty(place->node) ? "" : " on ", text_or(place->node, ""),
                     text_empty(place->pod) ? "" : " as ", text_or(place->pod, ""));
    }
    for (size_t i = 0; i < status->history.count; i++)
        STRLIST_ADD(cells, "Ended", status->history.items[i]);
}
