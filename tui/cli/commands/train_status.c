#include "backends/io/clock.h"
#include "tui/cli/report.h"
#include "tui/cli/training.h"

static bool run(struct cli *cli, struct error *err)
{
    struct backend *backend = cli_training_backend(cli, err);
    struct training_jobs jobs = {0};
    const char *id = cli->arguments.count ? cli->arguments.items[0] : NULL;
    bool ok = backend && (id ? training_status(backend, id, ARRAY_PUSH(jobs.items, jobs.count), cli->cancel, err)
                             : training_list(backend, &jobs, cli->cancel, err));
    if (ok) {
        cJSON *json = id ? cli_training_json(backend, jobs.items) : cJSON_CreateArray();
        struct cli_table table = report_table(WORDS("JOB", "STATE", "GPUS", "RESTARTS", "CHANGED", "CHECKPOINTS"));
        for (size_t i = 0; i < jobs.count; i++) {
            const struct training_job *job = &jobs.items[i];
            if (!id)
                cJSON_AddItemToArray(json, cli_training_json(backend, job));
            STRLIST_ADD(&table.cells, job->id, job->state_name);
            report_count_cell(&table, job->gpus);
            report_count_cell(&table, job->restarts);
            STRLIST_ADD(&table.cells, job->updated_at ? clock_text(job->updated_at).text : "-",
                        text_or(job->checkpoint_path, "-"));
        }
        report_listing(cli, json, &table);
        report_problems(cli, &jobs.problems);
    }
    training_jobs_clear(&jobs);
    return ok;
}

const struct cli_command train_status_command = {
    .name = "train status",
    .arguments = "[APP/JOB]",
    .summary = "Show a training job, or all of them",
    .group = GROUP_JOBS,
    .max_arguments = 1,
    .run = run,
};
