#include "backends/drivers/slurm/hold_script.h"

#include "backends/drivers/slurm/hold.sh.h"
#include "backends/drivers/slurm/inbox.sh.h"
#include "backends/drivers/slurm/load_env.sh.h"
#include "backends/drivers/slurm/slurm.h"
#include "backends/model/holder_command.h"

#include <stdlib.h>
#include <string.h>

/* srun learns of an exit by another way than the rank's output comes, so these may stand before its last lines. */
static bool is_exit_notice(const char *line)
{
    return text_starts(line, "srun: ") && (strstr(line, ": Exited with exit code ") || strstr(line, " Terminating "));
}

const struct command_api slurm_commands = {
    .find_inbox = inbox_sh,
    .load_env = load_env_sh,
    .has_one_holder = true,
    .is_exit_notice = is_exit_notice,
};

/* As one variable, so that a PATH or an SBATCH_ among them reaches neither sbatch nor the holder. */
static void add_env(const struct request *request, struct strlist *words, struct strlist *env)
{
    if (!request->env.count)
        return;
    char *exports = text_shell_line(strlist_words(&request->env));
    strlist_addf(env, "GPUDECK_ENV=export %s", exports);
    strlist_add(words, "--export=ALL");
    free(exports);
}

static void add_script(const struct backend *backend, const struct session *session, const char *log_folder,
                       struct strlist *words)
{
    struct strlist arguments = {0};
    STRLIST_ADD(&arguments, session->token, log_folder, json_text(backend->settings, "workdir"));
    strlist_addf(&arguments, "%d", session->request.retries);
    strlist_addf(&arguments, "%d", session->request.gpus_per_node);
    holder_command_words(session, &arguments);
    char *line = text_shell_line(strlist_words(&arguments));
    strlist_addf(words, "--wrap=set -- %s\n%s", line, hold_sh);
    free(line);
    strlist_clear(&arguments);
}

bool slurm_add_hold_script(struct backend *backend, const struct session *session, struct strlist *words,
                           struct strlist *env, const struct cancel *cancel, struct error *err)
{
    const char *login, *home;
    if (!slurm_account(backend, &login, &home, cancel, err))
        return false;
    char *folder = slurm_log_folder(backend, home);
    bool ok = !session->request.command.count || slurm_add_log_words(backend, folder, words, cancel, err);
    add_env(&session->request, words, env);
    add_script(backend, session, folder, words);
    free(folder);
    return ok;
}
