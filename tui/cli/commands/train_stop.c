#include "tui/cli/training.h"

static bool run(struct cli *cli, struct error *err)
{
    return cli_change_training(cli, TRAINING_STOP, err);
}

const struct cli_command train_stop_command = {
    .name = "train stop",
    .arguments = "APP/JOB",
    .summary = "End a training job",
    .group = GROUP_JOBS,
    .min_arguments = 1,
    .max_arguments = 1,
    .run = run,
};
