#include "backends/ops/placement.h"
#include "tui/cli/report.h"
#include "tui/cli/use_tables.h"

#include <math.h>
#include <stdlib.h>

static const struct cli_flag flags[] = {
    {"gpu-variant", "V", "only this kind of GPU, such as H100"},
    {"nodes", "N", "how many nodes (default 1)"},
    {"gpus-per-node", "N", "part of a node (default: all of it)"},
    {0},
};

static void add_placement(cJSON *list, struct cli_table *table, const struct placement *row, const struct need *need)
{
    static const char *const fits[] = {"now", "on_demand", "queued", "unknown", "never"};
    double price = row->price_per_gpu_hour * (row->gpus_per_node > 0 ? row->gpus_per_node * need->nodes : NAN);
    cJSON *json = json_push_object(list);
    json_set_text(json, "backend", row->backend->name);
    json_set_text(json, "gpu_variant", row->gpu_variant);
    json_set(json, "fits_now", row->fit == FIT_UNKNOWN ? cJSON_CreateNull() : cJSON_CreateBool(row->fit == FIT_NOW));
    json_set_text(json, "fit", fits[row->fit]);
    json_set_count(json, "nodes_free", row->nodes_free);
    json_set_count(json, "nodes_total", row->nodes_total);
    json_set_count(json, "gpus_per_node", row->gpus_per_node > 0 ? row->gpus_per_node : UNKNOWN);
    json_set_count(json, "jobs_waiting", row->jobs_waiting);
    json_set_text(json, "nvlink_domain", row->domain);
    json_set_number(json, "price_per_gpu_hour", row->price_per_gpu_hour);
    json_set_number(json, "price_per_hour", price);
    json_set_text(json, "verdict", row->verdict);

    STRLIST_ADD(&table->cells, row->backend->name, row->gpu_variant);
    report_count_cell(table, row->nodes_free);
    report_count_cell(table, row->nodes_total);
    number_cell(table, "$%.2f/h", price);
    strlist_add(&table->cells, row->verdict);
}

static void place(const struct config *config, const struct survey *survey, const struct need *need,
                  struct placements *placements)
{
    for (size_t i = 0; i < survey->count; i++) {
        const struct backend *twin = config_twin(config, config->backends[i]);
        bool counted = false;
        for (size_t earlier = 0; earlier < i; earlier++)
            counted |= config->backends[earlier] == twin && survey->snapshots[earlier];
        if (survey->snapshots[i] && !counted)
            placements_add(placements, config->backends[i], survey->snapshots[i], need);
    }
}

static void name_variants(const struct config *config, const struct survey *survey, const char *wanted)
{
    struct placements all = {0};
    struct strlist variants = {0};
    place(config, survey, &(struct need){.nodes = 1}, &all);
    for (size_t i = 0; i < all.count; i++)
        strlist_add_once(&variants, all.items[i].gpu_variant);
    char *suggestion = wanted && variants.count ? text_suggestion(wanted, &variants) : NULL;
    cli_note("No backend has %s GPUs%s%s", text_or(wanted, "any"), suggestion ? "; " : ".", text_or(suggestion, ""));
    free(suggestion);
    strlist_clear(&variants);
    placements_clear(&all);
}

static bool run(struct cli *cli, struct error *err)
{
    struct need need = {cli_value(cli, "gpu-variant"), 1};
    struct survey survey;
    if (!cli_int(cli, "nodes", 1, INT16_MAX, &need.nodes, err) ||
        !cli_int(cli, "gpus-per-node", 1, INT16_MAX, &need.gpus_per_node, err) ||
        !survey_take(cli->config, &survey, cli->cancel, err))
        return false;
    struct placements placements = {0};
    place(cli->config, &survey, &need, &placements);
    cJSON *list = cJSON_CreateArray();
    struct cli_table table = report_table(WORDS("BACKEND", "GPU", "NODES FREE", "OF", "PRICE", "ANSWER"));
    for (size_t i = 0; i < placements.count; i++)
        add_placement(list, &table, &placements.items[i], &need);
    report_listing(cli, list, &table);
    if (!placements.count)
        name_variants(cli->config, &survey, need.gpu_variant);
    placements_clear(&placements);
    report_survey(cli, &survey);
    return true;
}

const struct cli_command where_command = {
    .name = "where",
    .summary = "Find the backends that have room now, best first",
    .group = GROUP_LOOK,
    .flags = flags,
    .run = run,
};
