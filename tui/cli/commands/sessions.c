#include "tui/cli/report.h"

#include <stdlib.h>

static void add_row(struct cli_table *table, const struct session *session)
{
    const struct request *request = &session->request;
    char *left = report_time_left(session);
    STRLIST_ADD(&table->cells, request->name, session->backend_name);
    strlist_addf(&table->cells, "%s%s", session_state_name(session->state),
                 session->check_error.kind ? " (when last seen)" : "");
    strlist_addf(&table->cells, "%dx%d %s", request->nodes, request->gpus_per_node,
                 text_or(request->gpu_variant, "GPU"));
    STRLIST_ADD(&table->cells, left, session->job_id, session->reason);
    free(left);
}

static bool run(struct cli *cli, struct error *err)
{
    (void)err;
    struct sessions sessions = {0};
    sessions_survey(cli->config, &sessions, cli->cancel);
    cJSON *list = cJSON_CreateArray();
    struct cli_table table = report_table(WORDS("NAME", "BACKEND", "STATE", "SIZE", "TIME LEFT", "JOB", "REASON"));
    for (size_t i = 0; i < sessions.count; i++) {
        cJSON_AddItemToArray(list, report_session_json(sessions.items[i]));
        add_row(&table, sessions.items[i]);
    }
    report_listing(cli, list, &table);
    report_problems(cli, &sessions.problems);
    sessions_clear(&sessions);
    return true;
}

const struct cli_command sessions_command = {
    .name = "sessions",
    .summary = "List what you hold or wait for",
    .group = GROUP_LOOK,
    .run = run,
};
