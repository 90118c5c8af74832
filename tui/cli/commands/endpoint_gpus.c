#include "tui/cli/endpoints.h"
#include "tui/cli/report.h"

#include <math.h>

static bool run(struct cli *cli, struct error *err)
{
    struct cli_gpus gpus = {0};
    if (!cli_read_catalog(cli, &gpus, err))
        return false;
    cJSON *json = cJSON_CreateArray();
    struct cli_table table = report_table(WORDS("POOL", "NAME", "GB", "USD/H", "ID"));
    for (size_t i = 0; i < gpus.catalog.count; i++) {
        const struct gpu_device *device = &gpus.catalog.items[i];
        if (!*device->pool)
            continue;
        cJSON *row = json_push_object(json);
        json_set_text(row, "id", device->id);
        json_set_text(row, "name", device->name);
        json_set_text(row, "pool", device->pool);
        json_set_count(row, "memory_gb", device->memory_gb);
        json_set_number(row, "price_per_hour", device->price_per_hour);
        STRLIST_ADD(&table.cells, device->pool, device->name);
        report_count_cell(&table, device->memory_gb);
        if (isnan(device->price_per_hour))
            strlist_add(&table.cells, "?");
        else
            strlist_addf(&table.cells, "%.2f", device->price_per_hour);
        strlist_add(&table.cells, device->id);
    }
    report_listing(cli, json, &table);
    cli_gpus_clear(&gpus);
    return true;
}

const struct cli_command endpoint_gpus_command = {
    .name = "endpoint gpus",
    .summary = "List the GPUs that endpoints can use, by pool",
    .group = GROUP_JOBS,
    .run = run,
};
