#include "tui/cli/training.h"

static const struct cli_flag flags[] = {
    TRAINING_WAIT_FLAGS,
    {0},
};

static bool run(struct cli *cli, struct error *err)
{
    return cli_change_training(cli, TRAINING_RESUME, err);
}

const struct cli_command train_resume_command = {
    .name = "train resume",
    .arguments = "APP/JOB",
    .summary = "Start the ranks of a paused, stopped or failed training job again",
    .group = GROUP_JOBS,
    .flags = flags,
    .min_arguments = 1,
    .max_arguments = 1,
    .run = run,
};
