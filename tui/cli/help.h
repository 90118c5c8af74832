/* Help, from the tables that the program runs on. */
#ifndef GPUDECK_TUI_CLI_HELP_H
#define GPUDECK_TUI_CLI_HELP_H
#include "tui/cli/cli.h"

extern const char *const help_group_titles[GROUP_COUNT];
extern const char help_tagline[];

/* Of one command or, with NULL, of the program. */
void help_print(const struct cli_command *command);
/* "-f, --follow" or "--nodes N". The caller frees it. */
char *help_flag_usage(const struct cli_flag *flag);
/* The heading over a driver's own flags. */
char *help_driver_title(const struct driver *driver);

#endif
