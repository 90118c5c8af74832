#include "tui/cli/use_tables.h"

static bool run(struct cli *cli, struct error *err)
{
    struct target *target = NULL;
    if ((cli_has(cli, "name") || cli_has(cli, "job")) && !(target = cli_target(cli, err)))
        return false;
    struct topologies nodes = {0};
    bool ok = topologies_read(cli->config, target, &nodes, cli->cancel, err);
    if (ok) {
        struct strlist lines = {0};
        cJSON *list = cJSON_CreateArray();
        for (size_t i = 0; i < nodes.count; i++) {
            cJSON_AddItemToArray(list, topology_to_json(&nodes.items[i]));
            cli->exit_status |= nodes.items[i].unreachable;
        }
        topology_lines(&nodes, &lines);
        print_answer(cli, list, &lines);
    }
    topologies_clear(&nodes);
    target_free(target);
    return ok;
}

const struct cli_command topo_command = {
    .name = "topo",
    .summary = "Show GPUs, NVLink and InfiniBand, here or with --name on a session's nodes",
    .group = GROUP_SETUP,
    .takes_job = true,
    .run = run,
};
