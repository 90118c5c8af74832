#include "backends/ops/telemetry.h"
#include "tui/cli/report.h"
#include "tui/cli/use_tables.h"

#include <math.h>

static const struct cli_flag flags[] = {
    {"for", "DURATION", "watch this long first, where the source keeps no past readings"},
    {0},
};

static cJSON *holdings_json(const struct holdings *holdings)
{
    cJSON *list = cJSON_CreateArray();
    for (size_t i = 0; i < holdings->count; i++) {
        const struct holding *holding = &holdings->items[i];
        cJSON *json = json_push_object(list);
        if (holding->job_id) {
            json_set_text(json, "backend", holding->backend);
            json_set_text(json, "id", holding->job_id);
            json_set_text(json, "name", holding->name);
            json_set_text(json, "warning", holding->warning);
            json_set_text(json, "evidence", holding->evidence);
        } else {
            json_set_count(json, "gpus_measured", holding->gpus_measured);
        }
        json_set_text(json, "user", holding->user);
        json_set_count(json, "gpus", holding->gpus);
        json_set_number(json, "util_pct", round(holding->use_pct));
        json_set_number(json, "gpus_idle", holding->gpus_idle);
        json_set_number(json, "idle_gpu_hours", round(holding->idle_gpu_hours * 1e4) / 1e4);
        json_set_number(json, "idle_cost_usd", round(holding->idle_cost * 1e4) / 1e4);
    }
    return list;
}

static void report(const struct cli *cli, const struct survey *survey, const struct readings *readings)
{
    struct holdings jobs = {0}, users = {0};
    for (size_t i = 0; i < survey->count; i++)
        if (!config_twin(cli->config, cli->config->backends[i]))
            holdings_add_jobs(&jobs, cli->config->backends[i], survey->snapshots[i], readings);
    holdings_sum_users(&jobs, &users);
    struct strlist lines = {0};
    holdings_lines(&jobs, &users, &lines);
    cJSON *json = cJSON_CreateObject();
    json_set(json, "jobs", holdings_json(&jobs));
    json_set(json, "users", holdings_json(&users));
    print_answer(cli, json, &lines);
    holdings_clear(&jobs);
    holdings_clear(&users);
}

static bool run(struct cli *cli, struct error *err)
{
    int64_t seconds = 0;
    struct survey survey;
    if (!cli_duration(cli, "for", &seconds, err) || !survey_take(cli->config, &survey, cli->cancel, err))
        return false;
    struct strlist unread = {0};
    struct readings *readings = telemetry_watch(cli->config, survey.snapshots, seconds, &unread, cli->cancel, err);
    bool ok = readings != NULL;
    if (ok)
        report(cli, &survey, readings);
    for (size_t i = 0; i < unread.count; i++)
        cli_note("Warning: %s", unread.items[i]);
    strlist_clear(&unread);
    readings_release(readings);
    report_survey(cli, &survey);
    return ok;
}

const struct cli_command usage_command = {
    .name = "usage",
    .summary = "Show held against used for each job and user: idle holds, stragglers, hangs",
    .group = GROUP_LOOK,
    .flags = flags,
    .run = run,
};
