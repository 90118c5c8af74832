#include "tui/cli/training.h"

static const struct cli_flag flags[] = {
    {"gpus", "N", "the new number of GPUs, one for each rank"},
    TRAINING_WAIT_FLAGS,
    {0},
};

static bool run(struct cli *cli, struct error *err)
{
    return cli_change_training(cli, TRAINING_SCALE, err);
}

const struct cli_command train_scale_command = {
    .name = "train scale",
    .arguments = "APP/JOB [GPUS]",
    .summary = "Restart a training job on another number of GPUs",
    .group = GROUP_JOBS,
    .flags = flags,
    .min_arguments = 1,
    .max_arguments = 2,
    .run = run,
};
