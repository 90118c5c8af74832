#include "tui/cli/help.h"

#include <stdlib.h>

const char help_tagline[] = "a terminal dashboard for GPU clusters";
const char *const help_group_titles[GROUP_COUNT] = {
    [GROUP_LOOK] = "Look", [GROUP_SESSIONS] = "Hold nodes", [GROUP_NODES] = "Work on them",
    [GROUP_JOBS] = "Jobs", [GROUP_SETUP] = "Set up",
};

char *help_flag_usage(const struct cli_flag *flag)
{
    char letter[] = {'-', flag->letter, ',', ' ', '\0'};
    return text_format("%s--%s%s%s", flag->letter ? letter : "", flag->name, flag->value ? " " : "",
                       text_or(flag->value, ""));
}

char *help_driver_title(const struct driver *driver)
{
    return text_format("Flags on %s backends:", driver->type);
}

static void print_flags(const char *title, const struct cli_command *command, const struct driver *driver)
{
    struct cli_flag *flags = NULL;
    size_t count = 0;
    cli_list_flags_for(command, driver, &flags, &count);
    struct answer answer = {0};
    if (count) {
        answer_line(&answer, TONE_PLAIN, "%s", "");
        answer_line(&answer, TONE_STRONG, "%s", title);
    }
    struct answer_table *table = answer_table(&answer, NULL, WORDS("FLAG", "HELP"));
    table->hides_headings = true;
    for (size_t i = 0; i < count; i++) {
        struct answer_row row = answer_row(table);
        char *usage = help_flag_usage(&flags[i]);
        row_show(row, "FLAG", "  %s", usage);
        row_put_text(row, NULL, "HELP", flags[i].help);
        free(usage);
    }
    cli_print_text(&answer);
    answer_clear(&answer);
    free(flags);
}

static void print_commands(enum cli_group group)
{
    cli_print("%s", "");
    cli_print("%s:", help_group_titles[group]);
    for (const struct cli_command *const *command = cli_commands; *command; command++)
        if ((*command)->group == group && !(*command)->hidden)
            cli_print("  %-17s %s", (*command)->name, (*command)->summary);
}

void help_print(const struct cli_command *command)
{
    if (command) {
        cli_print("Usage: gpudeck %s [FLAGS]%s%s", command->name, text_empty(command->arguments) ? "" : " ",
                  text_or(command->arguments, ""));
        cli_print("%s", command->summary);
        print_flags("Flags:", command, NULL);
        for (const struct driver *const *driver = drivers; *driver; driver++) {
            char *title = help_driver_title(*driver);
            print_flags(title, command, *driver);
            free(title);
        }
    } else {
        cli_print("gpudeck: %s", help_tagline);
        cli_print("Usage: gpudeck [FLAGS]                      open the dashboard");
        cli_print("       gpudeck COMMAND [FLAGS] [ARGUMENTS]  see `gpudeck COMMAND --help`");
        for (int group = 0; group < GROUP_COUNT; group++)
            print_commands((enum cli_group)group);
    }
    print_flags("Flags for every command:", NULL, NULL);
}
