#include "backends/ops/reap.h"
#include "tui/cli/report.h"

enum { DEFAULT_WATCH_SECONDS = 55 }; /* so that a run each minute leaves no gap, and none overlap */

static const struct cli_flag flags[] = {
    {"for", "DURATION", "how long to keep watching idle sessions (default 55s)"},
    {0},
};

static bool run(struct cli *cli, struct error *err)
{
    int64_t seconds = DEFAULT_WATCH_SECONDS;
    struct reaping reaping = {0};
    if (!cli_duration(cli, "for", &seconds, err) || !reap_sessions(cli->config, seconds, &reaping, cli->cancel, err))
        return false;
    cJSON *list = cJSON_CreateArray();
    struct cli_table table = report_table(WORDS("NAME", "BACKEND", "ACTION", "REASON"));
    for (size_t i = 0; i < reaping.count; i++) {
        const struct verdict *verdict = &reaping.verdicts[i];
        const char *action = !verdict->released ? "kept" : cli->config->read_only ? "due" : "released";
        cJSON *json = json_push_object(list);
        json_set_text(json, "backend", verdict->session->backend_name);
        json_set_text(json, "name", verdict->session->request.name);
        json_set_text(json, "action", action);
        json_set_text(json, "reason", verdict->reason);
        STRLIST_ADD(&table.cells, verdict->session->request.name, verdict->session->backend_name, action,
                    verdict->reason);
    }
    report_listing(cli, list, &table);
    for (size_t i = 0; i < reaping.warnings.count; i++)
        cli_note("Warning: %s", reaping.warnings.items[i]);
    report_problems(cli, &reaping.problems);
    reaping_clear(&reaping);
    return true;
}

const struct cli_command reap_command = {
    .name = "reap",
    .summary = "Release your sessions that are overdue, or idle and opted in",
    .group = GROUP_SESSIONS,
    .flags = flags,
    .run = run,
};
