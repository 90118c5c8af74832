#include "tui/cli/training.h"

static const struct cli_flag flags[] = {
    {"replace", NULL, "end a run that is active or paused, and start anew"},
    TRAINING_WAIT_FLAGS,
    {0},
};

static bool run(struct cli *cli, struct error *err)
{
    return cli_change_training(cli, TRAINING_START, err);
}

const struct cli_command train_start_command = {
    .name = "train start",
    .arguments = "APP/JOB",
    .summary = "Start a deployed training job",
    .group = GROUP_JOBS,
    .flags = flags,
    .min_arguments = 1,
    .max_arguments = 1,
    .run = run,
};
