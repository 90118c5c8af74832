#include "backends/ops/job_tree.h"
#include "tui/cli/cli.h"

enum { INDENT = 4 };

static void add_json(cJSON *list, const struct job_branch *branch)
{
    const struct job_status *status = &branch->status;
    cJSON *json = json_push_object(list);
    json_set_text(json, "id", status->job_id);
    json_set_count(json, "depth", branch->depth);
    json_set_text(json, "user", status->owner);
    json_set_text(json, "state", job_branch_state(branch));
    json_set_text(json, "reason", status->reason);
    json_set_count(json, "attempt", status->attempt);
    cJSON *tasks = cJSON_AddArrayToObject(json, "tasks");
    for (size_t i = 0; i < status->places.count; i++) {
        cJSON *task = json_push_object(tasks);
        json_set_text(task, "node", status->places.items[i].node);
        json_set_text(task, "pod", status->places.items[i].pod);
        cJSON_AddBoolToObject(task, "running", status->places.items[i].running);
    }
    json_set_strings(json, "ended_attempts", &status->history);
    json_set_strings(json, "children", &status->children);
}

static void print_branch(const struct job_branch *branch)
{
    struct strlist cells = {0};
    job_branch_describe(branch, &cells);
    cli_print("%*s%s", branch->depth * INDENT, "", branch->status.job_id);
    for (size_t i = 0; i < cells.count; i += 2)
        cli_print("%*s  %s: %s", branch->depth * INDENT, "", cells.items[i], cells.items[i + 1]);
    strlist_clear(&cells);
}

static bool run(struct cli *cli, struct error *err)
{
    struct backend *backend = cli_job_backend(cli, cli->arguments.items[0], err);
    struct job_tree tree = {0};
    bool ok = backend && job_tree_read(backend, cli->arguments.items[0], &tree, cli->cancel, err);
    cJSON *list = ok && cli->json ? cJSON_CreateArray() : NULL;
    for (size_t i = 0; ok && i < tree.count; i++)
        list ? add_json(list, &tree.items[i]) : print_branch(&tree.items[i]);
    if (list)
        cli_print_json(list);
    if (tree.cut)
        cli_note("Only the first %d jobs are shown; name a child to see its own.", JOB_TREE_LIMIT);
    job_tree_clear(&tree);
    return ok;
}

const struct cli_command tree_command = {
    .name = "tree",
    .arguments = "JOB",
    .summary = "Show a job's tasks, attempts and child jobs",
    .group = GROUP_JOBS,
    .min_arguments = 1,
    .max_arguments = 1,
    .run = run,
};
