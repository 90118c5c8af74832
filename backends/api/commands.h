/* Holders that run a command by themselves, as `driver->session_extras.commands`. model/holder_command.h has what
 * such a holder is made of. */
#ifndef GPUDECK_API_COMMANDS_H
#define GPUDECK_API_COMMANDS_H
#include "backends/api/sessions.h"

struct command_api {
    /* Both are for `sh` on a node, with `gpudeck_token` set. The first sets `inbox`, as the holder does. The second, if
     * the backend needs one, exports the request's variables; `gpudeck_has_env` is set if there are known to be some.
     */
    const char *find_inbox, *load_env;
    /* Only rank 0 has a holder. It starts and ends every rank, and a retry finds the same nodes and files. */
    bool has_one_holder;
    /* Optional. Whether a line of the log is the scheduler's notice of a rank's exit, and not the rank's own. */
    bool (*is_exit_notice)(const char *line);
    /* Optional. Makes a ready session's job end when one of its holders fails. With `ends` false it undoes that. */
    bool (*end_on_failure)(struct backend *backend, const struct session *session, bool ends,
                           const struct cancel *cancel, struct error *err);
};

#endif
