#include "tui/cli/endpoints.h"

#include <stdlib.h>

static bool run(struct cli *cli, struct error *err)
{
    struct backend *backend = cli_endpoint_backend(cli, err);
    struct endpoints endpoints = {0};
    const struct endpoint *endpoint = NULL;
    if (backend && backend_may(backend, true, "delete an endpoint", err))
        endpoint = endpoint_find(backend, cli->arguments.items[0], &endpoints, cli->cancel, err);
    char *question = endpoint ? text_format(ENDPOINT_DELETE_QUESTION, endpoint->name, endpoint->id) : NULL;
    bool ok = question && cli_confirm(cli, question, err) && endpoint_delete(backend, endpoint->id, cli->cancel, err);
    if (ok && cli->json) {
        cJSON *json = cJSON_CreateObject();
        json_set_text(json, "backend", backend->name);
        json_set_text(json, "id", endpoint->id);
        json_set_text(json, "name", endpoint->name);
        cli_print_json(json);
    } else if (ok) {
        cli_print("%s (%s) is deleted", endpoint->name, endpoint->id);
    }
    free(question);
    endpoints_clear(&endpoints);
    return ok;
}

const struct cli_command endpoint_delete_command = {
    .name = "endpoint delete",
    .arguments = "ENDPOINT",
    .summary = "Delete a serverless endpoint, after asking",
    .group = GROUP_JOBS,
    .min_arguments = 1,
    .max_arguments = 1,
    .run = run,
};
