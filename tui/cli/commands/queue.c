#include "backends/io/clock.h"
#include "tui/cli/report.h"

#include <stdlib.h>

static void add_json(cJSON *list, const struct backend *backend, const struct job *job)
{
    cJSON *json = json_push_object(list);
    json_set_text(json, "backend", backend->name);
    json_set_text(json, "id", job->id);
    json_set_text(json, "name", job->name);
    json_set_text(json, "user", job->user);
    json_set_text(json, "state", job_state_name(job->state));
    json_set_count(json, "nodes", job->nodes);
    json_set_count(json, "gpus", job->gpus);
    json_set_text(json, "gpu_variant", job->gpu_variant);
    json_set_text(json, "reason", job->reason);
    json_set_text(json, "priority", job->priority);
    json_set_text(json, "parent_id", job->parent_id);
    json_set_time(json, "submitted_at", job->submitted_at);
    json_set_time(json, "started_at", job->started_at);
    json_set_time(json, "expires_at", job->expires_at);
    json_set_time(json, "estimated_start", job->estimated_start);
}

static void add_row(struct cli_table *table, const struct backend *backend, const struct job *job)
{
    int64_t since = job->state == JOB_PENDING ? job->submitted_at : job->started_at;
    STRLIST_ADD(&table->cells, backend->name, job->id, job->name, job->user, job_state_name(job->state));
    report_count_cell(table, job->nodes);
    report_count_cell(table, job->gpus);
    STRLIST_ADD(&table->cells, since ? duration_text(clock_unix() - since).text : "?", job->reason);
}

/* Those that wait first, the longest waiting on top. */
static int compare_jobs(const void *left, const void *right)
{
    const struct job *a = left, *b = right;
    if (a->state != b->state)
        return a->state == JOB_PENDING ? -1 : 1;
    if (a->submitted_at != b->submitted_at)
        return a->submitted_at < b->submitted_at ? -1 : 1;
    return text_compare_natural(a->id, b->id);
}

static bool run(struct cli *cli, struct error *err)
{
    struct survey survey;
    if (!survey_take(cli->config, &survey, cli->cancel, err))
        return false;
    cJSON *list = cJSON_CreateArray();
    struct cli_table table =
        report_table(WORDS("BACKEND", "ID", "NAME", "USER", "STATE", "NODES", "GPUS", "FOR", "REASON"));
    for (size_t b = 0; b < survey.count; b++) {
        const struct snapshot *snapshot = survey.snapshots[b];
        size_t count = snapshot ? snapshot->job_count : 0;
        struct job *jobs = xcalloc(count, sizeof *jobs);
        for (size_t i = 0; i < count; i++)
            jobs[i] = snapshot->jobs[i];
        qsort(jobs, count, sizeof *jobs, compare_jobs);
        for (size_t i = 0; i < count; i++)
            cli->json ? add_json(list, cli->config->backends[b], &jobs[i])
                      : add_row(&table, cli->config->backends[b], &jobs[i]);
        free(jobs);
    }
    report_listing(cli, list, &table);
    report_survey(cli, &survey);
    return true;
}

const struct cli_command queue_command = {
    .name = "queue",
    .summary = "List the jobs that wait for GPUs or hold them",
    .group = GROUP_LOOK,
    .run = run,
};
