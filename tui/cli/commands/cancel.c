#include "backends/ops/jobs.h"
#include "tui/cli/cli.h"

#include <stdlib.h>

static bool run(struct cli *cli, struct error *err)
{
    const char *job_id = cli->arguments.items[0];
    struct backend *backend = cli_job_backend(cli, job_id, err);
    struct job_status status = {0};
    bool ok = backend && backend_may(backend, backend->driver->cancel_job, "cancel a job", err) &&
              job_inspect(backend, job_id, &status, cli->cancel, err);
    if (ok && !text_equal(status.owner, backend->user)) {
        char *question = text_format("Job %s on %s belongs to %s. Cancel it?", job_id, backend->name,
                                     text_or(status.owner, "someone else"));
        ok = cli_confirm(cli, question, err);
        free(question);
    }
    ok = ok && job_cancel(backend, job_id, status.owner, cli->cancel, err);
    if (ok && cli->json) {
        cJSON *json = cJSON_CreateObject();
        json_set_text(json, "backend", backend->name);
        json_set_text(json, "id", job_id);
        json_set_text(json, "user", status.owner);
        cli_print_json(json);
    } else if (ok) {
        cli_print("%s is cancelling %s", backend->name, job_id);
    }
    job_status_clear(&status);
    return ok;
}

const struct cli_command cancel_command = {
    .name = "cancel",
    .arguments = "JOB",
    .summary = "Cancel a job; asks first if it is not yours",
    .group = GROUP_JOBS,
    .min_arguments = 1,
    .max_arguments = 1,
    .run = run,
};
