#include "tui/cli/endpoints.h"

static bool run(struct cli *cli, struct error *err)
{
    struct cli_gpus gpus = {0};
    struct endpoints endpoints = {0};
    const struct endpoint *endpoint = NULL;
    bool ok = cli_read_pin(cli, 1, &gpus, err) &&
              (endpoint = endpoint_find(gpus.backend, cli->arguments.items[0], &endpoints, cli->cancel, err)) &&
              endpoint_pin(gpus.backend, endpoint->id, &gpus.pin, cli->cancel, err);
    if (ok)
        cli_print_pinned(cli, &gpus, endpoint->id, endpoint->name);
    endpoints_clear(&endpoints);
    cli_gpus_clear(&gpus);
    return ok;
}

const struct cli_command endpoint_pin_command = {
    .name = "endpoint pin",
    .arguments = "ENDPOINT DEVICE...",
    .summary = "Allow an endpoint exactly these GPUs",
    .group = GROUP_JOBS,
    .min_arguments = 2,
    .max_arguments = -1,
    .run = run,
};
