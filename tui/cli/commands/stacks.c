#include "backends/ops/stacks.h"
#include "tui/cli/report.h"
#include "tui/cli/use_tables.h"

static bool run(struct cli *cli, struct error *err)
{
    struct target *target = cli_target(cli, err);
    if (!target)
        return false;
    struct strlist lines = {0}, problems = {0};
    cJSON *json = stacks_dump(cli->config, target, &lines, &problems, cli->cancel, err);
    target_free(target);
    if (!json)
        return false;
    print_answer(cli, json, &lines);
    report_problems(cli, &problems);
    return true;
}

const struct cli_command stacks_command = {
    .name = "stacks",
    .summary = "Dump every rank's stack, grouping equal ones",
    .group = GROUP_NODES,
    .takes_job = true,
    .run = run,
};
