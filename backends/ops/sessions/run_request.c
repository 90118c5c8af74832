#include "backends/ops/sessions/run_request.h"

#include "backends/api/commands.h"
#include "backends/base/clock.h"
#include "backends/base/secret.h"
#include "backends/model/holder_command.h"
#include "backends/ops/triage/redact.h"
#include "backends/system/checkout.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

extern char **environ;

/* Each travels as one word of an argv, of which Linux takes 128 KiB. */
enum { LONGEST_COMMAND = 16 << 10, LONGEST_ENV = 64 << 10 };

static size_t name_length(const char *entry)
{
    size_t length = 0;
    while (isascii(entry[length]) && (isalnum(entry[length]) || entry[length] == '_'))
        length++;
    return length;
}

/* A value that the name or the command shows anyway would only garble those. */
static void hide_value(const struct request *request, const char *value)
{
    char *command = strlist_join(&request->command, " ");
    if (!strstr(request->name, value) && !strstr(command, value))
        secret_register(value);
    free(command);
}

/* `--env $TOKEN` gives a value for a name, and it must not be repeated. */
static void refuse_unset(const char *name, struct error *err)
{
    for (char **variable = environ; *variable; variable++) {
        int length = (int)strcspn(*variable, "=");
        if ((*variable)[length] && text_equal(*variable + length + 1, name)) {
            error_set(err, ERR_USAGE, "--env takes a variable's name, not its value; write --env %.*s, with no $",
                      length, *variable);
            return;
        }
    }
    char *shown = redact(name, strlen(name));
    error_set(err, ERR_USAGE, "the variable %s is not set here; export it, or write --env %s=VALUE", shown, shown);
    free(shown);
}

static bool resolve_variable(const struct request *request, const char *entry, cJSON *values, struct error *err)
{
    size_t length = name_length(entry);
    /* The entry is not repeated, since it may be a value that has lost its name. */
    if (!length || isdigit(entry[0]) || (entry[length] && entry[length] != '='))
        return error_set(err, ERR_USAGE, "a variable is NAME or NAME=VALUE, with letters, digits and _ in its name");
    char *name = xstrndup(entry, length);
    const char *value = entry[length] ? entry + length + 1 : getenv(name);
    if (value) {
        hide_value(request, value);
        json_set(values, name, cJSON_CreateString(value));
    } else {
        refuse_unset(name, err);
    }
    free(name);
    return value;
}

/* Without `sleep` and `sh` a holder would spin, and no shell could enter it. */
static bool check_path(const cJSON *path, struct error *err)
{
    struct strlist folders = {0};
    strlist_split(&folders, json_text(path, ""), ":");
    bool has_tools = strlist_has(&folders, "/usr/bin") || strlist_has(&folders, "/bin");
    strlist_clear(&folders);
    if (!path || has_tools)
        return true;
    return error_set(err, ERR_USAGE, "this PATH replaces the node's, and a $ in it is plain text; add :/usr/bin:/bin");
}

static bool resolve_env(const struct backend *backend, struct request *request, struct error *err)
{
    if (request->env.count && !backend->driver->session_extras.takes_env)
        return error_set(err, ERR_USAGE, "%s (%s) cannot set variables for a session; export them in its shells",
                         backend->name, backend->driver->type);
    cJSON *values = cJSON_CreateObject();
    bool ok = true;
    for (size_t i = 0; ok && i < request->env.count; i++)
        ok = resolve_variable(request, request->env.items[i], values, err);
    ok = ok && check_path(json_key(values, "PATH"), err);
    size_t bytes = 0;
    strlist_clear(&request->env);
    JSON_EACH (value, values) {
        strlist_addf(&request->env, "%s=%s", value->string, value->valuestring);
        bytes += strlen(value->string) + strlen(value->valuestring);
    }
    cJSON_Delete(values);
    if (ok && bytes > LONGEST_ENV)
        return error_set(err, ERR_USAGE, "the variables take more than %d KiB; send the rest as a file",
                         LONGEST_ENV >> 10);
    return ok;
}

void run_hide_secrets(const struct request *request)
{
    for (const char *const *name = strlist_words(&request->env); *name; name++)
        if (redact_name_is_secret(*name, strlen(*name)))
            hide_value(request, text_or(getenv(*name), ""));
}

bool run_check_command(const struct backend *backend, const char *const *argv, struct error *err)
{
    if (!backend->driver->session_extras.commands)
        return error_set(
            err, ERR_USAGE, "%s (%s) cannot run a command unattended; allocate, and start it in `gpudeck connect%s`",
            backend->name, backend->driver->type, backend->driver->access.ends_with_connection ? "" : " --persist");
    if (!argv[0] || !argv[0][strspn(argv[0], " \t\r\n")])
        return error_set(err, ERR_USAGE, "the command is empty; write it after --, as in `-- python train.py`");
    size_t bytes = 0;
    for (; *argv; argv++)
        bytes += strlen(*argv) + 1;
    if (bytes > LONGEST_COMMAND)
        return error_set(err, ERR_USAGE, "the command takes more than %d KiB; put it in a script",
                         LONGEST_COMMAND >> 10);
    return true;
}

static bool plan_sync(const struct backend *backend, struct request *request, struct strlist *notes,
                      const struct cancel *cancel, struct error *err)
{
    if (request->retries && !backend->driver->session_extras.commands->has_one_holder)
        return error_set(err, ERR_USAGE,
                         "on %s a retry gets new pods, without the checkout; leave out --retries or --sync",
                         backend->name);
    struct error cause = {0};
    char *root = checkout_root(request->sync_from, cancel, &cause);
    if (!root)
        return error_set(err, cause.kind == ERR_NOT_FOUND ? ERR_USAGE : cause.kind, "--sync: %s", cause.message);
    free(request->sync_from);
    request->sync_from = root;
    strlist_addf(notes,
                 "Keep this machine on until the nodes are ready and have the checkout. If that does not arrive within "
                 "%s of their start, they are freed and nothing runs",
                 duration_text(holder_checkout_patience(request)).text);
    return true;
}

bool run_request_plan(const struct backend *backend, struct request *request, struct strlist *notes,
                      const struct cancel *cancel, struct error *err)
{
    if (request->volumes.count && !backend->driver->session_extras.takes_volumes)
        return error_set(err, ERR_USAGE, "%s (%s) cannot mount a volume for one request; leave out --volume",
                         backend->name, backend->driver->type);
    if (!resolve_env(backend, request, err))
        return false;
    if (!request->command.count && (request->retries || request->sync_from))
        return error_set(err, ERR_USAGE, "retries and a checkout are for a command; give one");
    if (!request->command.count)
        return true;
    if (!run_check_command(backend, strlist_words(&request->command), err))
        return false;
    return !request->sync_from || plan_sync(backend, request, notes, cancel, err);
}
