#include "backends/ops/activity.h"
#include "tui/cli/transfer_meter.h"

#include <stdlib.h>

static bool is_remote(const char *path)
{
    return path[0] == ':';
}

static bool check_direction(const struct strlist *sources, const char *destination, struct error *err)
{
    for (size_t i = 0; i < sources->count; i++)
        if (is_remote(sources->items[i]) == is_remote(destination) || !*sources->items[i] || !*destination)
            return error_set(err, ERR_USAGE,
                             "one side must be on the nodes and one here; start a path on the nodes with a colon, "
                             "as in `cp data.txt :/tmp/` or `cp :out.log .`");
    return true;
}

static void print_summary(const struct cli *cli, const struct chosen_nodes *nodes, const struct transfer *transfer,
                          const char *destination, bool by_rank)
{
    if (cli->json) {
        cJSON *summary = cJSON_CreateObject();
        json_set_count(summary, "nodes", (int64_t)nodes->count);
        json_set_count(summary, "bytes", (int64_t)transfer->done);
        cli_print_json(summary);
    }
    char *which = chosen_nodes_text(nodes);
    if (is_remote(destination))
        cli_note("Copied %zu file%s to %s (%s sent%s)", transfer->files, transfer->files == 1 ? "" : "s", which,
                 bytes_text(transfer->done).text, transfer->sharing ? "; once for nodes that share the folder" : "");
    else
        cli_note("Copied from %s to %s%s (%s received)", which, destination,
                 by_rank ? ", in a folder for each rank" : "", bytes_text(transfer->done).text);
    free(which);
}

static bool copy(struct cli *cli, const struct chosen_nodes *nodes, const struct strlist *sources,
                 const char *destination, struct error *err)
{
    struct transfer_meter meter = {0};
    struct transfer transfer = transfer_with_meter(nodes, &meter);
    struct activity_watch *activity = activity_begin(cli->config, nodes->target->session, false);
    bool ok = true, by_rank = nodes->count > 1;
    if (is_remote(destination)) {
        ok = transfer_upload(&transfer, strlist_words(sources), destination + 1, cli->cancel, err);
    } else {
        char *to = text_format("%s%s", destination, sources->count > 1 ? "/" : "");
        for (size_t i = 0; ok && i < sources->count; i++)
            ok = transfer_download(&transfer, sources->items[i] + 1, to, by_rank, cli->cancel, err);
        free(to);
    }
    activity_end(activity);
    transfer_meter_end(&meter);
    if (ok)
        print_summary(cli, nodes, &transfer, destination, by_rank);
    return ok;
}

static bool run_cp(struct cli *cli, struct error *err)
{
    struct strlist sources = {0};
    for (size_t i = 0; i + 1 < cli->arguments.count; i++)
        strlist_add(&sources, cli->arguments.items[i]);
    const char *destination = cli->arguments.items[sources.count];
    struct chosen_nodes nodes = {0};
    bool ok = check_direction(&sources, destination, err) && cli_nodes(cli, &nodes, err) &&
              copy(cli, &nodes, &sources, destination, err);
    chosen_nodes_clear(&nodes);
    strlist_clear(&sources);
    return ok;
}

const struct cli_command cp_command = {
    .name = "cp",
    .arguments = "SRC... DST",
    .summary = "Copy files or folders to or from the nodes; :PATH is on the nodes",
    .group = GROUP_NODES,
    .flags =
        (const struct cli_flag[]){
            {"node", "N", "only these nodes (0-2,5); copies from several go into DST/RANK/"},
            {0},
        },
    .min_arguments = 2,
    .max_arguments = -1,
    .takes_job = true,
    .run = run_cp,
};
