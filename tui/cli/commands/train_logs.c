#include "tui/cli/training.h"

extern const struct cli_command logs_command;

static const struct cli_flag flags[] = {
    {"follow", NULL, "keep printing until the job ends", 'f'},
    {"rank", "N", "only this rank, from 0"},
    {"tail", "N", "start this many lines from the end"},
    {0},
};

/* This is `logs`, which calls a rank a node. */
static bool run(struct cli *cli, struct error *err)
{
    int rank = -1;
    if (!cli_int(cli, "rank", 0, TRAINING_MAX_RANKS - 1, &rank, err))
        return false;
    if (rank >= 0)
        json_set(cli->flags, "node", cJSON_Duplicate(json_key(cli->flags, "rank"), true));
    return logs_command.run(cli, err);
}

const struct cli_command train_logs_command = {
    .name = "train logs",
    .arguments = "APP/JOB",
    .summary = "Print the logs of a training job's ranks",
    .group = GROUP_JOBS,
    .flags = flags,
    .min_arguments = 1,
    .max_arguments = 1,
    .run = run,
};
