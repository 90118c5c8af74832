/* Why a session's command failed, from the end of its log. */
#ifndef GPUDECK_OPS_SESSIONS_RUN_CAUSE_H
#define GPUDECK_OPS_SESSIONS_RUN_CAUSE_H
#include "backends/api/commands.h"
#include "backends/model/session_run.h"
#include "backends/ops/config/config.h"

/* `lines` are as in kept_run.h, and `reason` is the scheduler's, or NULL. One line, which may be empty, for the caller
 * to free. */
char *run_cause(const struct config *config, const struct command_api *commands, const struct session_run *run,
                const cJSON *lines, const char *reason);

#endif
