#include "backends/ops/session.h"
#include "tui/cli/report.h"
#include "tui/cli/use_tables.h"

static const struct cli_flag flags[] = {
    {"since", "DURATION", "only sessions that ended within this time"},
    {"all", NULL, "also those that have not ended"},
    {"by-user", NULL, "with --json, the totals for each user"},
    {0},
};

static bool run(struct cli *cli, struct error *err)
{
    int64_t age = 0;
    if (!cli_duration(cli, "since", &age, err))
        return false;
    struct sessions sessions = {0};
    sessions_history(cli->config, &sessions);
    if (cli_has(cli, "all"))
        sessions_load(cli->config, &sessions);
    struct strlist lines = {0};
    cJSON *by_session = cJSON_CreateArray(), *by_user = cJSON_CreateArray();
    history_lines(cli->config, &sessions, age ? clock_unix() - age : 0, &lines, by_session, by_user);
    print_answer(cli, cli_has(cli, "by-user") ? by_user : by_session, &lines);
    cJSON_Delete(cli_has(cli, "by-user") ? by_session : by_user);
    report_problems(cli, &sessions.problems);
    sessions_clear(&sessions);
    return true;
}

const struct cli_command history_command = {
    .name = "history",
    .summary = "List past sessions, with GPU-hours held and used",
    .group = GROUP_SESSIONS,
    .flags = flags,
    .run = run,
};
