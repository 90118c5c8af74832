/* What the `endpoint` commands share. */
#ifndef GPUDECK_TUI_CLI_ENDPOINTS_H
#define GPUDECK_TUI_CLI_ENDPOINTS_H
#include "backends/ops/endpoints.h"
#include "tui/cli/cli.h"

/* Starts zeroed. */
struct cli_gpus {
    struct backend *backend;
    struct gpu_catalog catalog;
    struct pin pin;
};

struct backend *cli_endpoint_backend(const struct cli *cli, struct error *err);
/* Finds the backend and reads its catalog, with a warning if that is not the live one. */
bool cli_read_catalog(const struct cli *cli, struct cli_gpus *gpus, struct error *err);
/* The same, and pins the devices named from argument `first` on, where commas also separate them. */
bool cli_read_pin(const struct cli *cli, size_t first, struct cli_gpus *gpus, struct error *err);
void cli_gpus_clear(struct cli_gpus *gpus);
/* Sets gpu_ids, pools and excluded. */
void cli_selection_json(cJSON *object, const struct gpu_selection *selection);
/* Prints the selection that an endpoint has now. */
void cli_print_pinned(const struct cli *cli, const struct cli_gpus *gpus, const char *id, const char *name);

#endif
