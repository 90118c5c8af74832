#include "tui/cli/use_tables.h"

static void report(struct cli *cli, const struct checks *checks)
{
    cJSON *json = cJSON_CreateObject();
    cJSON_AddBoolToObject(json, "passed", checks_passed(checks));
    cJSON *list = cJSON_AddArrayToObject(json, "checks");
    for (size_t i = 0; i < checks->count; i++) {
        cJSON *item = json_push_object(list);
        json_set_text(item, "subject", checks->items[i].subject);
        json_set_text(item, "name", checks->items[i].name);
        json_set_text(item, "status", check_status_name(checks->items[i].status));
        json_set_text(item, "detail", checks->items[i].detail);
    }
    struct strlist lines = {0};
    checks_lines(checks, &lines);
    print_answer(cli, json, &lines);
    if (!checks_passed(checks) && !cli->exit_status)
        cli->exit_status = 1;
}

static bool check_nodes(struct cli *cli, struct checks *checks, struct error *err)
{
    struct target *target = cli_load_config(cli, err) ? cli_target(cli, err) : NULL;
    bool ok = target && doctor_target(cli->config, target, checks, cli->cancel, err);
    target_free(target);
    return ok;
}

/* A broken config is one finding, and the driver stack is checked all the same. */
static bool check_machine(struct cli *cli, struct checks *checks, struct error *err)
{
    if (cli_load_config(cli, err) && doctor_machine(cli->config, checks, cli->cancel, err))
        return true;
    if (err->kind == ERR_CANCELLED)
        return false;
    checks_clear(checks);
    checks_add(checks, CHECK_FAILED, "this machine", "config", "%s", err->message);
    cli->exit_status = err->kind == ERR_USAGE ? 2 : 1;
    return doctor_machine(NULL, checks, cli->cancel, err);
}

static bool run(struct cli *cli, struct error *err)
{
    struct checks checks = {0};
    bool ok =
        cli_has(cli, "name") || cli_has(cli, "job") ? check_nodes(cli, &checks, err) : check_machine(cli, &checks, err);
    if (ok)
        report(cli, &checks);
    checks_clear(&checks);
    return ok;
}

const struct cli_command doctor_command = {
    .name = "doctor",
    .summary = "Check this machine's set-up or, with --name, a session's nodes",
    .group = GROUP_SETUP,
    .takes_job = true,
    .needs_no_config = true,
    .run = run,
};
