#include "tui/cli/endpoints.h"

#include <stdlib.h>

enum { MAX_WORKERS = 10000 };

static const struct cli_flag flags[] = {
    {"image", "IMAGE", "the workers' container image (required)"},
    {"gpus-per-worker", "N", "default 1"},
    {"min-workers", "N", "workers that always run, and always bill (default 0)"},
    {"max-workers", "N", "default 3"},
    {0},
};

static bool read_spec(const struct cli *cli, struct endpoint_spec *spec, struct error *err)
{
    if (text_empty(spec->name) || text_empty(spec->image))
        return error_set(err, ERR_USAGE, "give a name and an image: endpoint create NAME DEVICE... --image IMAGE");
    if (!cli_int(cli, "gpus-per-worker", 1, GPU_MAX_PER_NODE, &spec->gpus_per_worker, err) ||
        !cli_int(cli, "min-workers", 0, MAX_WORKERS, &spec->workers_min, err))
        return false;
    spec->workers_max = MAX(ENDPOINT_DEFAULT_WORKERS, spec->workers_min);
    return cli_int(cli, "max-workers", spec->workers_min, MAX_WORKERS, &spec->workers_max, err);
}

static bool run(struct cli *cli, struct error *err)
{
    struct cli_gpus gpus = {0};
    struct endpoint_spec spec = {cli->arguments.items[0], cli_value(cli, "image"), &gpus.pin.selection, 1};
    char *question = NULL, *id = NULL;
    if (read_spec(cli, &spec, err) && cli_read_pin(cli, 1, &gpus, err) &&
        backend_may(gpus.backend, true, "create an endpoint", err))
        question = endpoint_create_question(&spec, &gpus.catalog);
    if (question && cli_confirm(cli, question, err))
        id = endpoint_create(gpus.backend, &spec, &gpus.pin, cli->cancel, err);
    bool ok = id != NULL;
    if (ok)
        cli_print_pinned(cli, &gpus, id, spec.name);
    free(id);
    free(question);
    cli_gpus_clear(&gpus);
    return ok;
}

const struct cli_command endpoint_create_command = {
    .name = "endpoint create",
    .arguments = "NAME DEVICE...",
    .summary = "Create a serverless endpoint on exactly these GPUs",
    .group = GROUP_JOBS,
    .flags = flags,
    .min_arguments = 2,
    .max_arguments = -1,
    .run = run,
};
