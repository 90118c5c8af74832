#include "tui/cli/endpoints.h"
#include "tui/cli/report.h"

#include <stdlib.h>

static void add_json(cJSON *list, const struct backend *backend, const struct endpoint *endpoint)
{
    cJSON *json = json_push_object(list);
    json_set_text(json, "backend", backend->name);
    json_set_text(json, "id", endpoint->id);
    json_set_text(json, "name", endpoint->name);
    cli_selection_json(json, &endpoint->selection);
    json_set_strings(json, "devices", &endpoint->allowed);
    json_set_count(json, "gpus_per_worker", endpoint->gpus_per_worker);
    json_set_count(json, "jobs_queued", endpoint->jobs_queued);
    json_set_count(json, "jobs_running", endpoint->jobs_running);
    cJSON *workers = cJSON_AddObjectToObject(json, "workers");
    json_set_count(workers, "min", endpoint->workers_min);
    json_set_count(workers, "max", endpoint->workers_max);
    json_set_count(workers, "running", endpoint->workers_running);
    json_set_count(workers, "idle", endpoint->workers_idle);
    json_set_count(workers, "starting", endpoint->workers_starting);
    json_set_count(workers, "throttled", endpoint->workers_throttled);
    json_set_count(workers, "unhealthy", endpoint->workers_unhealthy);
    json_set_strings(json, "drift", &endpoint->drift);
    json_set_text(json, "error", endpoint->problem.message);
}

static void add_row(struct cli_table *table, const struct endpoint *endpoint, const struct gpu_catalog *catalog)
{
    char *devices = selection_devices_text(&endpoint->selection, catalog);
    STRLIST_ADD(&table->cells, endpoint->name, endpoint->id);
    report_count_cell(table, endpoint->jobs_queued);
    report_count_cell(table, endpoint->workers_running);
    report_count_cell(table, endpoint->workers_idle);
    report_count_cell(table, endpoint->workers_max);
    strlist_addf(&table->cells, "%s%s", devices, endpoint->drift.count ? "  (drift)" : "");
    free(devices);
}

static bool run(struct cli *cli, struct error *err)
{
    struct cli_gpus gpus = {0};
    struct endpoints endpoints = {0};
    bool ok = cli_read_catalog(cli, &gpus, err) &&
              endpoints_survey(gpus.backend, &gpus.catalog, &endpoints, cli->cancel, err);
    if (ok) {
        cJSON *json = cJSON_CreateArray();
        struct cli_table table = report_table(WORDS("NAME", "ID", "QUEUED", "RUNNING", "IDLE", "MAX", "GPUS"));
        for (size_t i = 0; i < endpoints.count; i++) {
            add_json(json, gpus.backend, &endpoints.items[i]);
            add_row(&table, &endpoints.items[i], &gpus.catalog);
        }
        report_listing(cli, json, &table);
    }
    struct strlist problems = {0};
    for (size_t i = 0; ok && i < endpoints.count; i++) {
        const struct endpoint *endpoint = &endpoints.items[i];
        for (size_t j = 0; j < endpoint->drift.count; j++)
            cli_note("%s: %s; `gpudeck endpoint pin` excludes it", endpoint->name, endpoint->drift.items[j]);
        if (endpoint->problem.kind)
            strlist_addf(&problems, "%s: %s", endpoint->name, endpoint->problem.message);
    }
    report_problems(cli, &problems);
    endpoints_clear(&endpoints);
    cli_gpus_clear(&gpus);
    return ok;
}

const struct cli_command endpoint_list_command = {
    .name = "endpoint list",
    .summary = "List serverless endpoints, with their queues, workers and drift",
    .group = GROUP_JOBS,
    .run = run,
};
