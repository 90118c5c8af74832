/* What the `train` commands share. */
#ifndef GPUDECK_TUI_CLI_TRAINING_H
#define GPUDECK_TUI_CLI_TRAINING_H
#include "backends/ops/training.h"
#include "tui/cli/cli.h"

// clang-format off
#define TRAINING_WAIT_FLAGS \
    {"timeout", "DURATION", "how long to wait for the ranks to run (default 15m)"}, \
    {"no-wait", NULL, "return once the ranks are accepted"}
// clang-format on

struct backend *cli_training_backend(const struct cli *cli, struct error *err);
cJSON *cli_training_json(const struct backend *backend, const struct training_job *job);
/* Plans, asks if ranks would end, carries out and prints. */
bool cli_change_training(struct cli *cli, enum training_verb verb, struct error *err);

#endif
