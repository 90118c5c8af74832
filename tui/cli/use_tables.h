/* The tables of GPU use and of hardware, which the commands print and the dashboard's pages show. */
#ifndef GPUDECK_TUI_CLI_USE_TABLES_H
#define GPUDECK_TUI_CLI_USE_TABLES_H
#include "backends/ops/doctor.h"
#include "backends/ops/holdings.h"
#include "backends/ops/usage.h"
#include "tui/cli/cli.h"

/* Appends a cell: the number by `format`, or "?" for NAN. */
void number_cell(struct cli_table *table, const char *format, double number);
/* Prints whichever of the two --json asks for, and frees both. */
void print_answer(const struct cli *cli, cJSON *json, struct strlist *lines);

/* Each appends its tables as lines. The history also fills two arrays, of sessions and of users. */
void holdings_lines(const struct holdings *jobs, const struct holdings *users, struct strlist *lines);
void history_lines(const struct config *config, const struct sessions *sessions, int64_t since, struct strlist *lines,
                   cJSON *json_sessions, cJSON *json_users);
void topology_lines(const struct topologies *topologies, struct strlist *lines);
void checks_lines(const struct checks *checks, struct strlist *lines);

#endif
