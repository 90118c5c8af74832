#include "tui/cli/endpoints.h"

#include <stdlib.h>

struct backend *cli_endpoint_backend(const struct cli *cli, struct error *err)
{
    return config_only_backend(cli->config, backend_has_endpoints, "run endpoints", err);
}

bool cli_read_catalog(const struct cli *cli, struct cli_gpus *gpus, struct error *err)
{
    gpus->backend = cli_endpoint_backend(cli, err);
    if (!gpus->backend || !endpoint_catalog(gpus->backend, false, &gpus->catalog, cli->cancel, err))
        return false;
    if (gpus->catalog.warning)
        cli_note("warning: %s", gpus->catalog.warning);
    return true;
}

bool cli_read_pin(const struct cli *cli, size_t first, struct cli_gpus *gpus, struct error *err)
{
    struct strlist words = {0};
    for (size_t i = first; i < cli->arguments.count; i++)
        strlist_split(&words, cli->arguments.items[i], ",");
    for (size_t i = 0; i < words.count; i++)
        text_trim(words.items[i]);
    /* An unset variable in a script must not mean every GPU. */
    bool ok = (words.count || error_set(err, ERR_USAGE, "name a GPU or a pool, or write any")) &&
              cli_read_catalog(cli, gpus, err) && pin_make(&gpus->pin, &gpus->catalog, &words, err);
    for (size_t i = 0; ok && i < gpus->pin.warnings.count; i++)
        cli_note("warning: %s", gpus->pin.warnings.items[i]);
    strlist_clear(&words);
    return ok;
}

void cli_gpus_clear(struct cli_gpus *gpus)
{
    gpu_catalog_clear(&gpus->catalog);
    pin_clear(&gpus->pin);
}

void cli_selection_json(cJSON *object, const struct gpu_selection *selection)
{
    char *text = selection_text(selection);
    json_set_text(object, "gpu_ids", text);
    json_set_strings(object, "pools", &selection->pools);
    json_set_strings(object, "excluded", &selection->excluded);
    free(text);
}

void cli_print_pinned(const struct cli *cli, const struct cli_gpus *gpus, const char *id, const char *name)
{
    cJSON *json = cJSON_CreateObject();
    json_set_text(json, "backend", gpus->backend->name);
    json_set_text(json, "id", id);
    json_set_text(json, "name", name);
    cli_selection_json(json, &gpus->pin.selection);
    if (cli->json) {
        cli_print_json(json);
    } else {
        cli_print("%s (%s) runs on %s", name, id, json_text(json, "gpu_ids"));
        cJSON_Delete(json);
    }
}
