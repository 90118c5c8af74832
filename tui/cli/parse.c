/* The command line: finding the command, and reading its flags. */
#include "backends/base/clock.h"
#include "parts.h"
#include "tui/cli/cli.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define DECLARE(name) extern const struct cli_command name##_command;
#define ADDRESS(name) &name##_command,
EACH_COMMAND(DECLARE)
const struct cli_command *const cli_commands[] = {EACH_COMMAND(ADDRESS) NULL};

const struct cli_flag cli_global_flags[] = {
    {"config", "FILE", "gpudeck's own file or a backend's cluster file; may be repeated"},
    {"cluster", "NAME", "use this backend alone"},
    {"name", "NAME", "the session; default: your login name, or your only session"},
    {"json", NULL, "print one JSON value"},
    {"yes", NULL, "agree to what would be asked", 'y'},
    {"demo", NULL, "use a simulated fleet, and touch no real cluster"},
    {"read-only", NULL, "change nothing on any cluster"},
    {"theme", "NAME", "the dashboard's colours"},
    {"verbose", NULL, "show each request and program on stderr"},
    {"help", NULL, "show help", 'h'},
    {"version", NULL, "show the version"},
    {0},
};

static const struct cli_flag job_flag = {"job", "JOB", "any running job, by id or name, in place of a session"};

struct flag_list {
    struct cli_flag *items;
    size_t count;
};

static void add_flag(struct cli_flag **flags, size_t *count, struct cli_flag flag)
{
    for (size_t i = 0; i < *count; i++)
        if (text_equal((*flags)[i].name, flag.name))
            return;
    *ARRAY_PUSH(*flags, *count) = flag;
}

static void add_option(struct cli_flag **flags, size_t *count, const struct driver_option *option)
{
    add_flag(flags, count, (struct cli_flag){option->name, option->value, option->help});
}

void cli_list_flags_for(const struct cli_command *command, const struct driver *driver, struct cli_flag **flags,
                        size_t *count)
{
    if (driver) {
        const struct driver_option *option = driver->command_line.request_options;
        for (; command && command->takes_request_options && option && option->name; option++)
            add_option(flags, count, option);
        return;
    }
    for (const struct cli_flag *flag = command ? command->flags : cli_global_flags; flag && flag->name; flag++)
        add_flag(flags, count, *flag);
    if (command && command->takes_job)
        add_flag(flags, count, job_flag);
    for (const struct driver *const *each = drivers; !command && *each; each++)
        if ((*each)->command_line.backend_flag)
            add_option(flags, count, (*each)->command_line.backend_flag);
}

void cli_list_flags(const struct cli_command *command, struct cli_flag **flags, size_t *count)
{
    cli_list_flags_for(command, NULL, flags, count);
    for (const struct driver *const *driver = drivers; *driver; driver++)
        cli_list_flags_for(command, *driver, flags, count);
}

static bool refuse_flag(const struct cli *cli, const struct flag_list *known, const char *typed, struct error *err)
{
    struct strlist names = {0};
    for (size_t i = 0; i < known->count; i++)
        strlist_addf(&names, "--%s", known->items[i].name);
    const char *nearest = text_nearest(typed, strlist_words(&names));
    const char *command = cli->command ? cli->command->name : "";
    if (nearest && typed[1] == '-')
        error_set(err, ERR_USAGE, "unknown flag %s; did you mean %s?", typed, nearest);
    else
        error_set(err, ERR_USAGE, "unknown flag %s; see `gpudeck %s%s--help`%s", typed, command, *command ? " " : "",
                  cli->arguments.count ? ", or put -- before the arguments" : "");
    strlist_clear(&names);
    return false;
}

/* `typed` is "--name" or "-n". */
static bool is_flag_named(const struct cli_flag *flag, const char *typed)
{
    if (typed[1] == '-')
        return text_equal(typed + 2, flag->name);
    return typed[1] && typed[1] == flag->letter && !typed[2];
}

static const struct cli_flag *find_flag(struct cli *cli, const struct flag_list *known, const char *word,
                                        struct error *err)
{
    char *typed = xstrndup(word, strcspn(word, "="));
    const struct cli_flag *flag = NULL;
    for (size_t i = 0; i < known->count && !flag; i++)
        if (is_flag_named(&known->items[i], typed))
            flag = &known->items[i];
    if (!flag)
        refuse_flag(cli, known, typed, err);
    free(typed);
    return flag;
}

static void wipe_secret(char *value)
{
    char *secret = strchr(value, '=');
    if (secret)
        memset(secret + 1, '*', strlen(secret + 1));
}

/* Reads the flag at **word, and moves past its value if that is the next word. */
static bool read_flag(struct cli *cli, const struct flag_list *known, char ***word, struct error *err)
{
    const struct cli_flag *flag = find_flag(cli, known, **word, err);
    if (!flag)
        return false;
    char *equals = strchr(**word, '=');
    char *value = equals ? equals + 1 : NULL;
    if (!flag->value && value)
        return error_set(err, ERR_USAGE, "--%s takes no value", flag->name);
    char *next = (*word)[1];
    if (flag->value && !value && next && !text_starts(next, "--")) {
        value = next;
        (*word)++;
    }
    /* An empty value is an unset shell variable, and must not fall back to some default session. */
    if (flag->value && text_empty(value))
        return error_set(err, ERR_USAGE, "--%s needs a value: --%s %s", flag->name, flag->name, flag->value);
    cJSON *values = json_key(cli->flags, flag->name);
    cJSON_AddItemToArray(values ? values : cJSON_AddArrayToObject(cli->flags, flag->name),
                         cJSON_CreateString(value ? value : "true"));
    if (flag->has_secret && value)
        wipe_secret(value);
    return true;
}

/* `typed` is the words so far. Leaves the command unset if they begin one of two words. */
static bool find_command(struct cli *cli, const char *typed, bool last_word, struct error *err)
{
    char *prefix = text_format("%s ", typed);
    struct strlist names = {0}, longer = {0};
    for (const struct cli_command *const *command = cli_commands; *command; command++) {
        if (text_equal((*command)->name, typed))
            cli->command = *command;
        if (text_starts((*command)->name, prefix))
            strlist_add(&longer, (*command)->name + strlen(prefix));
        if (!(*command)->hidden)
            strlist_add(&names, (*command)->name);
    }
    const char *nearest = text_nearest(typed, strlist_words(&names));
    char *endings = strlist_join(&longer, ", ");
    bool ok = cli->command || (longer.count && !last_word);
    if (!ok && longer.count)
        error_set(err, ERR_USAGE, "`gpudeck %s` needs one of: %s", typed, endings);
    else if (!ok && nearest)
        error_set(err, ERR_USAGE, "unknown command '%s'; did you mean '%s'?", typed, nearest);
    else if (!ok)
        error_set(err, ERR_USAGE, "unknown command '%s'; see `gpudeck --help`", typed);
    free(endings);
    free(prefix);
    strlist_clear(&longer);
    strlist_clear(&names);
    return ok;
}

static bool check_arguments(const struct cli *cli, struct error *err)
{
    const struct cli_command *command = cli->command;
    int count = (int)cli->arguments.count;
    if (count < command->min_arguments)
        return error_set(err, ERR_USAGE, "too few arguments; write `gpudeck %s %s`", command->name, command->arguments);
    if (command->max_arguments < 0 || count <= command->max_arguments)
        return true;
    bool takes_session = command->group == GROUP_SESSIONS || command->group == GROUP_NODES;
    return error_set(err, ERR_USAGE, "unexpected argument '%s'; %ssee `gpudeck %s --help`",
                     cli->arguments.items[command->max_arguments],
                     takes_session ? "a session is given with --name; " : "", command->name);
}

/* Once all words are read. `name` is those that name the command, or NULL. */
static bool check_line(struct cli *cli, const char *name, struct error *err)
{
    if (name && !cli_has(cli, "help") && !cli_has(cli, "version")) {
        bool whole = cli->command ? check_arguments(cli, err) : find_command(cli, name, true, err);
        if (!whole)
            return false;
    }
    if (cli_has(cli, "job") && !(cli->command && cli->command->takes_job))
        return error_set(err, ERR_USAGE, "--job is for the commands that enter nodes, such as connect and exec");
    return true;
}

bool cli_parse(struct cli *cli, int argc, char **argv, struct error *err)
{
    cli->flags = cJSON_CreateObject();
    struct flag_list known = {0};
    cli_list_flags(NULL, &known.items, &known.count);
    add_flag(&known.items, &known.count, job_flag); /* like --name, it may come before the command */
    struct strbuf name = {0};
    bool ok = true, flags_ended = false;
    for (char **word = argv + (argc > 0); ok && *word; word++) {
        if (!flags_ended && text_equal(*word, "--")) {
            flags_ended = true;
        } else if (!flags_ended && (*word)[0] == '-' && (*word)[1]) {
            ok = read_flag(cli, &known, &word, err);
        } else if (cli->command) {
            strlist_add(&cli->arguments, *word);
        } else if (!name.length && text_equal(*word, "help")) {
            json_set(cli->flags, "help", cJSON_CreateStringArray(WORDS("true"), 1));
        } else {
            strbuf_printf(&name, "%s%s", name.length ? " " : "", *word);
            ok = find_command(cli, name.data, false, err);
            if (cli->command)
                cli_list_flags(cli->command, &known.items, &known.count);
        }
    }
    if (ok)
        ok = check_line(cli, name.length ? name.data : NULL, err);
    cli->json = cli_has(cli, "json");
    strbuf_clear(&name);
    free(known.items);
    return ok;
}

const char *cli_value(const struct cli *cli, const char *flag)
{
    const char *last = NULL;
    JSON_EACH (value, json_key(cli->flags, flag))
        last = value->valuestring;
    return last;
}

bool cli_has(const struct cli *cli, const char *flag)
{
    return json_key(cli->flags, flag);
}

void cli_values(const struct cli *cli, const char *flag, struct strlist *values)
{
    json_strings(json_key(cli->flags, flag), "", values);
}

bool cli_int(const struct cli *cli, const char *flag, int low, int high, int *value, struct error *err)
{
    const char *text = cli_value(cli, flag);
    int64_t number = *value;
    if (text && (!text_to_int(text, &number) || number < low || number > high))
        return error_set(err, ERR_USAGE, "--%s must be a whole number from %d to %d, not '%s'", flag, low, high, text);
    *value = (int)number;
    return true;
}

void cli_request_options(const struct cli *cli, cJSON *options)
{
    for (const struct driver *const *driver = drivers; *driver; driver++)
        for (const struct driver_option *option = (*driver)->command_line.request_options; option && option->name;
             option++)
            if (cli_has(cli, option->name))
                json_set_text(options, option->name, cli_value(cli, option->name));
}

bool cli_duration(const struct cli *cli, const char *flag, int64_t *value, struct error *err)
{
    const char *text = cli_value(cli, flag);
    if (text && strcasecmp(text, "none") == 0)
        *value = 0;
    else if (text && !duration_parse(text, value, err))
        return error_prefix(err, "--%s", flag);
    return true;
}
