/* The man page, from the tables that the program runs on. */
#include "tui/cli/help.h"

#include <stdlib.h>

static void print_text(const char *text)
{
    struct strbuf line = {0};
    for (const char *c = text; *c; c++) {
        if (*c == '\\')
            strbuf_puts(&line, "\\e");
        else if (*c == '-')
            strbuf_puts(&line, "\\-");
        else
            strbuf_add(&line, c, 1);
    }
    cli_print("\\&%s", strbuf_text(&line));
    strbuf_clear(&line);
}

static void print_item(const char *term, const char *text)
{
    cli_print(".TP");
    cli_print(".B");
    print_text(term);
    print_text(text_or(text, ""));
}

static void print_flags(const struct cli_command *command, const struct driver *driver)
{
    struct cli_flag *flags = NULL;
    size_t count = 0;
    cli_list_flags_for(command, driver, &flags, &count);
    if (driver && count) {
        char *title = help_driver_title(driver);
        cli_print(".PP");
        print_text(title);
        free(title);
    }
    for (size_t i = 0; i < count; i++) {
        char *usage = help_flag_usage(&flags[i]);
        print_item(usage, flags[i].help);
        free(usage);
    }
    free(flags);
}

static void print_commands(enum cli_group group)
{
    cli_print(".SS %s", help_group_titles[group]);
    for (const struct cli_command *const *command = cli_commands; *command; command++) {
        if ((*command)->group != group || (*command)->hidden)
            continue;
        char *usage = text_format("%s %s", (*command)->name, text_or((*command)->arguments, ""));
        print_item(usage, (*command)->summary);
        free(usage);
        cli_print(".RS");
        print_flags(*command, NULL);
        for (const struct driver *const *driver = drivers; *driver; driver++)
            print_flags(*command, *driver);
        cli_print(".RE");
    }
}

static void print_settings(const struct setting *table)
{
    for (; table && table->name; table++) {
        print_item(table->name, table->help);
        if (table->nested) {
            cli_print(".RS");
            print_settings(table->nested);
            cli_print(".RE");
        }
    }
}

static bool run(struct cli *cli, struct error *err)
{
    (void)cli, (void)err;
    cli_print(".TH GPUDECK 1 \"\" \"gpudeck %s\"", GPUDECK_VERSION);
    cli_print(".SH NAME");
    cli_print("gpudeck \\- %s", help_tagline);
    cli_print(".SH SYNOPSIS");
    print_text("gpudeck [FLAGS] [COMMAND [ARGUMENTS]]");
    cli_print(".SH DESCRIPTION");
    print_text("With no command, gpudeck opens the dashboard, where ? lists the keys. "
               "Results go to stdout, progress and errors to stderr. Durations are written 90s, 30m, 4h, 1h30m or 2d.");
    cli_print(".SH OPTIONS");
    print_flags(NULL, NULL);
    cli_print(".SH COMMANDS");
    for (int group = 0; group < GROUP_COUNT; group++)
        print_commands((enum cli_group)group);
    cli_print(".SH CONFIGURATION");
    print_settings(config_settings);
    cli_print(".SS Every backend");
    print_settings(backend_settings);
    for (const struct driver *const *driver = drivers; *driver; driver++) {
        cli_print(".SS type: %s", (*driver)->type);
        print_settings((*driver)->settings);
    }
    cli_print(".SH FILES");
    print_item("$XDG_CONFIG_HOME/gpudeck/config.yaml", "The configuration; by default under ~/.config.");
    print_item("$XDG_STATE_HOME/gpudeck/", "Sessions and their history; by default under ~/.local/state.");
    cli_print(".SH EXIT STATUS");
    print_text("0 done, 1 failed, 2 wrong usage or configuration.");
    return true;
}

const struct cli_command manual_command = {
    .name = "manual",
    .summary = "Print the man page",
    .hidden = true,
    .needs_no_config = true,
    .run = run,
};
