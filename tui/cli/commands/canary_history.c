#include "backends/ops/canary/canary.h"
#include "tui/cli/cli.h"

#include <math.h>

static void add_number(struct cli_table *table, const char *format, double value)
{
    if (isnan(value))
        strlist_add(&table->cells, "-");
    else
        strlist_addf(&table->cells, format, value);
}

static bool run(struct cli *cli, struct error *err)
{
    (void)err;
    cJSON *runs = canary_history(cli->config);
    if (cli->json) {
        cli_print_json(runs);
        return true;
    }
    struct cli_table table = {.columns = 8};
    STRLIST_ADD(&table.cells, "STARTED", "RUN", "BACKEND", "VERDICT", "STEPS", "LOSS", "WALL CLOCK", "CAUSE");
    JSON_EACH (past, runs) {
        STRLIST_ADD(&table.cells, clock_text(rfc3339_parse(json_text(past, "started_at"))).text,
                    json_text(past, "run_id"), json_text(past, "backend"), json_text(past, "verdict"));
        add_number(&table, "%.0f", canary_history_value(past, GATE_STEPS));
        add_number(&table, "%.5g", canary_history_value(past, GATE_LOSS));
        add_number(&table, "%.0f s", canary_history_value(past, GATE_WALL_CLOCK));
        strlist_add(&table.cells, text_or(json_text(past, "kind"), "-"));
    }
    cli_table_print(&table);
    cJSON_Delete(runs);
    return true;
}

const struct cli_command canary_history_command = {
    .name = "canary history",
    .summary = "List the canaries that were watched or run on this machine",
    .group = GROUP_JOBS,
    .run = run,
};
