#include "backends/io/clock.h"
#include "backends/ops/telemetry.h"
#include "tui/cli/report.h"

#include <math.h>

static void add_json(cJSON *list, const struct backend *backend, const struct node *node, struct node_gpus gpus)
{
    cJSON *json = json_push_object(list);
    json_set_text(json, "backend", backend->name);
    json_set_text(json, "name", node->name);
    json_set_text(json, "state", node_state_name(node->state));
    json_set_text(json, "reason", node->reason);
    json_set_text(json, "gpu_variant", node->gpu_variant);
    json_set_text(json, "gpu_sharing", node->gpu_sharing);
    json_set_count(json, "gpus_total", node->gpus_total);
    json_set_count(json, "gpus_allocated", node->gpus_allocated);
    json_set_text(json, "pool", node->pool);
    json_set_text(json, "rack", node->rack);
    json_set_text(json, "nvlink_domain", node->domain);
    json_set(json, "gpus", node_gpus_to_json(gpus, clock_unix()));
}

static void add_row(struct cli_table *table, const struct backend *backend, const struct node *node,
                    struct node_gpus gpus)
{
    STRLIST_ADD(&table->cells, backend->name, node->name, node_state_name(node->state));
    strlist_addf(&table->cells, "%s%s%s", node->gpu_variant, *node->gpu_sharing ? " " : "", node->gpu_sharing);
    report_count_cell(table, node->gpus_allocated);
    report_count_cell(table, node->gpus_total);
    float use = node_gpus_use(gpus, clock_unix());
    isnan(use) ? strlist_add(&table->cells, "?") : strlist_addf(&table->cells, "%.0f%%", use);
    strlist_add(&table->cells, node->reason);
}

/* Hardware that two backends show is listed once. */
static bool listed_already(const struct config *config, const struct survey *survey, size_t index)
{
    const struct backend *twin = config_twin(config, config->backends[index]);
    for (size_t i = 0; i < index; i++)
        if (config->backends[i] == twin && survey->snapshots[i])
            return true;
    return false;
}

static bool run(struct cli *cli, struct error *err)
{
    struct survey survey;
    if (!survey_take(cli->config, &survey, cli->cancel, err))
        return false;
    struct strlist unread = {0};
    struct readings *readings = telemetry_survey(cli->config, survey.snapshots, &unread, cli->cancel, err);
    if (!readings) {
        survey_clear(&survey);
        return false;
    }
    cJSON *list = cJSON_CreateArray();
    struct cli_table table = report_table(WORDS("BACKEND", "NODE", "STATE", "GPU", "HELD", "TOTAL", "USE", "NOTE"));
    for (size_t b = 0; b < survey.count; b++) {
        const struct backend *backend = cli->config->backends[b];
        const struct snapshot *snapshot = listed_already(cli->config, &survey, b) ? NULL : survey.snapshots[b];
        for (size_t i = 0; snapshot && i < snapshot->node_count; i++) {
            const struct node *node = &snapshot->nodes[i];
            struct node_gpus gpus = readings_node(readings, backend->name, node->name);
            cli->json ? add_json(list, backend, node, gpus) : add_row(&table, backend, node, gpus);
        }
    }
    report_listing(cli, list, &table);
    for (size_t i = 0; i < unread.count; i++)
        cli_note("Warning: %s", unread.items[i]);
    strlist_clear(&unread);
    readings_release(readings);
    report_survey(cli, &survey);
    return true;
}

const struct cli_command nodes_command = {
    .name = "nodes",
    .summary = "List the nodes, with the use of their GPUs",
    .group = GROUP_LOOK,
    .run = run,
};
