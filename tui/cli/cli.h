/* What a command is, and what it may use.
 * A command is a `const struct cli_command NAME_command`, which the Makefile finds in any file under tui/. */
#ifndef GPUDECK_TUI_CLI_CLI_H
#define GPUDECK_TUI_CLI_CLI_H
#include "backends/model/answer.h"
#include "backends/ops/access/target.h"
#include "backends/ops/jobs/job_name.h"

/* A table ends with a zeroed row. */
struct cli_flag {
    const char *name;  /* without the dashes */
    const char *value; /* its placeholder in help; NULL for a switch */
    const char *help;
    char letter;
    bool has_secret; /* what follows the = in its value is wiped from the argv that `ps` shows */
};

enum cli_group { GROUP_LOOK, GROUP_SESSIONS, GROUP_NODES, GROUP_JOBS, GROUP_SETUP, GROUP_COUNT };

struct cli {
    const struct cli_command *command;
    struct config *config;
    struct strlist arguments; /* all that is not a flag, and all after -- */
    cJSON *flags;             /* name: every value given, in order */
    bool json;
    struct cancel *cancel;     /* fires on SIGINT, SIGTERM and SIGHUP */
    struct cancel *insistence; /* fires at a second SIGINT or SIGTERM: for what the first must not cut short */
    int exit_status;           /* used if set, whatever `run` returns */
};

struct cli_command {
    const char *name;      /* "nodes", or two words: "canary watch" */
    const char *arguments; /* for help: "JOB", "[JOB]", "LOG_FILE..." */
    const char *summary;
    enum cli_group group;
    const struct cli_flag *flags;
    int min_arguments, max_arguments; /* max -1: any number */
    bool takes_job;                   /* --job, for cli_target */
    bool takes_request_options;       /* those of every driver */
    bool hidden;                      /* from help: for gpudeck's own scripts */
    bool needs_no_config;             /* `config` is NULL */
    /* On false the error is printed; the exit status is 2 for ERR_USAGE, else 1. */
    bool (*run)(struct cli *cli, struct error *err);
};

/* Every command and the global flags, for help, completion and the manual. */
extern const struct cli_command *const cli_commands[]; /* up to a NULL */
extern const struct cli_flag cli_global_flags[];

/* Fills in `command` (NULL for the dashboard), `arguments` and `flags`. */
bool cli_parse(struct cli *cli, int argc, char **argv, struct error *err);
/* Appends the flags that only `command` takes or, with NULL, those that every command takes. */
void cli_list_flags(const struct cli_command *command, struct cli_flag **flags, size_t *count);
/* Those of them that only `driver` reads or, with NULL, the rest. Drivers may give one name different meanings. */
void cli_list_flags_for(const struct cli_command *command, const struct driver *driver, struct cli_flag **flags,
                        size_t *count);
/* The last value given, or NULL. A switch gives "true". */
const char *cli_value(const struct cli *cli, const char *flag);
bool cli_has(const struct cli *cli, const char *flag);
void cli_values(const struct cli *cli, const char *flag, struct strlist *values);
/* Both leave *value alone if the flag is absent. A duration may be "none", which is 0. */
bool cli_int(const struct cli *cli, const char *flag, int low, int high, int *value, struct error *err);
bool cli_duration(const struct cli *cli, const char *flag, int64_t *value, struct error *err);
/* Adds the drivers' own flags, of a command that `takes_request_options`, to a request's options. */
void cli_request_options(const struct cli *cli, cJSON *options);
/* Makes signals, and a closed stdout, fire cli->cancel. */
void cli_begin(struct cli *cli, const char *argv0);
/* The signal that fired `cancel`, or 0. */
int cli_signal(void);
/* True once a SIGINT or SIGTERM has come, whatever followed it. */
bool cli_interrupted(void);
/* This program's own path. */
const char *cli_program(void);

/* One line, made printable and free of secrets: results to stdout, progress and warnings to stderr. */
void cli_print(const char *format, ...) PRINTF_LIKE(1);
void cli_note(const char *format, ...) PRINTF_LIKE(1);
/* As cli_print, but as cli_note under --json, which keeps stdout for the data. */
void cli_tell(const struct cli *cli, const char *format, ...) PRINTF_LIKE(2);
/* Bytes to stdout as they are. A failure fires `cancel`, and its errno is kept. */
void cli_write(const char *bytes, size_t length);
int cli_output_problem(void);
/* Prints the value and frees it. */
void cli_print_json(cJSON *value);
/* Prints it as text or, with --json, its data; then its notes and problems on stderr. Any problem makes the exit
 * status 1. Clears the answer. */
void cli_print_answer(struct cli *cli, struct answer *answer);
/* Only its lines, whatever the flags say. */
void cli_print_text(const struct answer *answer);
/* Passes with --yes, or a "y" on a terminal. Otherwise fails, saying so. */
bool cli_confirm(const struct cli *cli, const char *question, struct error *err);

/* Sets cli->config from the flags. Done before `run`, unless the command needs no config. */
bool cli_load_config(struct cli *cli, struct error *err);
/* The session that --name means. */
struct session *cli_session(struct cli *cli, struct error *err);
/* Starts a `wait` in the background, so that a session which is not ready yet is still withdrawn when
 * half-placed, and gets its deadline, after this process has gone. */
void cli_leave_waiter(const struct config *config, const struct session *session);
/* The job that `name` means, as job_find has it; with NULL, the session that --name means. */
bool cli_job(struct cli *cli, const char *name, struct named_job *job, struct error *err);
/* The running nodes that --name or --job means; asks before entering another user's job. */
struct target *cli_target(struct cli *cli, struct error *err);

#endif
