#include "tui/cli/training.h"

static bool run(struct cli *cli, struct error *err)
{
    return cli_change_training(cli, TRAINING_PAUSE, err);
}

const struct cli_command train_pause_command = {
    .name = "train pause",
    .arguments = "APP/JOB",
    .summary = "End a training job's ranks, to be resumed later",
    .group = GROUP_JOBS,
    .min_arguments = 1,
    .max_arguments = 1,
    .run = run,
};
