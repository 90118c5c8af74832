#include "backends/ops/survey.h"
#include "tui/cli/report.h"

#include <stdlib.h>

static void add_variants(const struct snapshot *snapshot, struct strlist *variants)
{
    for (size_t i = 0; snapshot && i < snapshot->node_count; i++)
        if (*snapshot->nodes[i].gpu_variant)
            strlist_add_once(variants, snapshot->nodes[i].gpu_variant);
}

static void add_backend(const struct backend *backend, const struct snapshot *snapshot, const struct error *problem,
                        cJSON *list, struct cli_table *table)
{
    static const struct snapshot unknown = {
        .gpus_total = UNKNOWN, .gpus_free = UNKNOWN, .nodes_free = UNKNOWN, .jobs_pending = UNKNOWN};
    const struct snapshot *counts = snapshot ? snapshot : &unknown;
    struct strlist variants = {0};
    add_variants(snapshot, &variants);

    cJSON *json = json_push_object(list);
    json_set_text(json, "name", backend->name);
    json_set_text(json, "type", backend->driver->type);
    json_set_text(json, "status", snapshot ? "ok" : "error");
    json_set_text(json, "error", snapshot ? NULL : problem->message);
    json_set_strings(json, "gpu_variants", &variants);
    json_set_count(json, "gpus_total", counts->gpus_total);
    json_set_count(json, "gpus_free", counts->gpus_free);
    json_set_count(json, "nodes_free", counts->nodes_free);
    json_set_count(json, "jobs_pending", counts->jobs_pending);
    cJSON *facts = cJSON_AddArrayToObject(json, "facts"), *offers = cJSON_AddArrayToObject(json, "offers");
    struct strbuf status = {0};
    strbuf_puts(&status, snapshot ? "ok" : problem->message);
    for (size_t i = 0; i < counts->fact_count; i++) {
        const struct fact *fact = &counts->facts[i];
        cJSON *item = json_push_object(facts);
        json_set_text(item, "section", fact->section);
        json_set_text(item, "name", fact->name);
        json_set_text(item, "value", fact->value);
        cJSON_AddBoolToObject(item, "warning", fact->warning);
        if (fact->warning && text_equal(status.data, "ok"))
            strbuf_printf(&status, "; %s: %s", fact->name, fact->value);
    }
    for (size_t i = 0; i < counts->offer_count; i++) {
        const struct offer *offer = &counts->offers[i];
        cJSON *item = json_push_object(offers);
        json_set_text(item, "gpu_variant", offer->gpu_variant);
        json_set_text(item, "stock", offer->stock);
        cJSON_AddBoolToObject(item, "available", offer->available);
        json_set_number(item, "price_per_gpu_hour", offer->price_per_gpu_hour);
    }

    char *variant_list = strlist_join(&variants, ",");
    STRLIST_ADD(&table->cells, backend->name, backend->driver->type, variant_list);
    report_count_cell(table, counts->gpus_free);
    report_count_cell(table, counts->gpus_total);
    report_count_cell(table, counts->nodes_free);
    report_count_cell(table, counts->jobs_pending);
    strlist_add(&table->cells, status.data);
    free(variant_list);
    strbuf_clear(&status);
    strlist_clear(&variants);
}

static bool run(struct cli *cli, struct error *err)
{
    struct survey survey;
    if (!survey_take(cli->config, &survey, cli->cancel, err))
        return false;
    cJSON *list = cJSON_CreateArray();
    struct cli_table table =
        report_table(WORDS("NAME", "TYPE", "GPU", "FREE", "TOTAL", "FREE NODES", "WAITING", "STATUS"));
    for (size_t i = 0; i < survey.count; i++)
        add_backend(cli->config->backends[i], survey.snapshots[i], &survey.errors[i], list, &table);
    report_listing(cli, list, &table);
    report_survey(cli, &survey);
    return true;
}

const struct cli_command backends_command = {
    .name = "backends",
    .summary = "List the clusters and their free GPUs",
    .group = GROUP_LOOK,
    .run = run,
};
