#include "tui/cli/training.h"

enum { DEFAULT_TIMEOUT_SECONDS = 900 };

struct backend *cli_training_backend(const struct cli *cli, struct error *err)
{
    return config_only_backend(cli->config, backend_has_training, "run training jobs", err);
}

cJSON *cli_training_json(const struct backend *backend, const struct training_job *job)
{
    cJSON *json = cJSON_CreateObject();
    json_set_text(json, "backend", backend->name);
    json_set_text(json, "id", job->id);
    json_set_text(json, "run_id", job->run_id);
    json_set_text(json, "state", job->state_name);
    json_set_count(json, "gpus", job->gpus);
    json_set_count(json, "restarts", job->restarts);
    json_set_text(json, "checkpoint_path", job->checkpoint_path);
    json_set_time(json, "updated_at", job->updated_at);
    return json;
}

static bool read_size(const struct cli *cli, int *gpus, struct error *err)
{
    int64_t number = 0;
    if ((cli->arguments.count == 2) == cli_has(cli, "gpus") ||
        !text_to_int(text_or(cli_value(cli, "gpus"), cli->arguments.items[1]), &number))
        return error_set(err, ERR_USAGE, "give the new number of GPUs once: train scale APP/JOB --gpus 8");
    *gpus = (int)CLAMP(number, 0, INT32_MAX);
    return true;
}

bool cli_change_training(struct cli *cli, enum training_verb verb, struct error *err)
{
    struct training_order order = {
        .id = cli->arguments.items[0],
        .verb = verb,
        .replace = cli_has(cli, "replace"),
        .timeout = DEFAULT_TIMEOUT_SECONDS,
    };
    bool ok = (verb != TRAINING_SCALE || read_size(cli, &order.gpus, err)) &&
              cli_duration(cli, "timeout", &order.timeout, err) && (order.backend = cli_training_backend(cli, err)) &&
              training_plan(&order, cli->cancel, err) && (!order.question || cli_confirm(cli, order.question, err));
    if (cli_has(cli, "no-wait"))
        order.timeout = 0;
    else if (!order.timeout)
        order.timeout = INT32_MAX; /* --timeout none */
    ok = ok && training_carry_out(&order, cli->cancel, err);
    if (ok && cli->json)
        cli_print_json(cli_training_json(order.backend, &order.job));
    else if (ok)
        cli_print("%s", order.outcome);
    training_order_clear(&order);
    return ok;
}
