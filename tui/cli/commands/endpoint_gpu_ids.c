#include "tui/cli/endpoints.h"

static bool run(struct cli *cli, struct error *err)
{
    struct cli_gpus gpus = {0};
    bool ok = cli_read_pin(cli, 0, &gpus, err);
    cJSON *json = cJSON_CreateObject();
    cli_selection_json(json, &gpus.pin.selection);
    if (ok && cli->json)
        cli_print_json(cJSON_Duplicate(json, true));
    else if (ok)
        cli_print("%s", json_text(json, "gpu_ids"));
    cJSON_Delete(json);
    cli_gpus_clear(&gpus);
    return ok;
}

const struct cli_command endpoint_gpu_ids_command = {
    .name = "endpoint gpu-ids",
    .arguments = "DEVICE...",
    .summary = "Print the gpuIds string that allows exactly these GPUs",
    .group = GROUP_JOBS,
    .min_arguments = 1,
    .max_arguments = -1,
    .run = run,
};
