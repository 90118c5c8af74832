#include "tui/cli/use_tables.h"

#include "tui/cli/report.h"

#include <math.h>
#include <stdlib.h>

void number_cell(struct cli_table *table, const char *format, double number)
{
    isnan(number) ? strlist_add(&table->cells, "?") : strlist_addf(&table->cells, format, number);
}

void print_answer(const struct cli *cli, cJSON *json, struct strlist *lines)
{
    cli->json ? cli_print_json(json) : cJSON_Delete(json);
    for (size_t i = 0; !cli->json && i < lines->count; i++)
        cli_print("%s", lines->items[i]);
    strlist_clear(lines);
}

static void add_holding_cells(struct cli_table *table, const struct holding *holding)
{
    strlist_add(&table->cells, holding->user);
    report_count_cell(table, holding->gpus);
    number_cell(table, "%.0f%%", holding->use_pct);
    number_cell(table, "%.0f", holding->gpus_idle);
    number_cell(table, "%.1f", holding->idle_gpu_hours);
    number_cell(table, "$%.2f", holding->idle_cost);
}

void holdings_lines(const struct holdings *jobs, const struct holdings *users, struct strlist *lines)
{
    for (size_t i = 0; i < jobs->count && jobs->items[i].evidence; i++)
        strlist_addf(lines, "Suspect in %s: %s", jobs->items[i].name, jobs->items[i].evidence);
    if (lines->count)
        strlist_add(lines, "");
    struct cli_table table = report_table(WORDS("USER", "GPUS", "USE", "IDLE", "IDLE GPU-H", "IDLE COST", "MEASURED"));
    for (size_t i = 0; i < users->count; i++) {
        add_holding_cells(&table, &users->items[i]);
        report_count_cell(&table, users->items[i].gpus_measured);
    }
    cli_table_lines(&table, lines);
    strlist_add(lines, "");
    table = report_table(WORDS("BACKEND", "JOB", "USER", "GPUS", "USE", "IDLE", "IDLE GPU-H", "IDLE COST", "NOTE"));
    for (size_t i = 0; i < jobs->count; i++) {
        STRLIST_ADD(&table.cells, jobs->items[i].backend, jobs->items[i].name);
        add_holding_cells(&table, &jobs->items[i]);
        strlist_add(&table.cells, text_or(jobs->items[i].warning, ""));
    }
    cli_table_lines(&table, lines);
}

static void add_totals(struct cli_table *table, cJSON *json, const struct usage_totals *totals)
{
    const struct {
        const char *key, *format;
        double value;
    } columns[] = {
        {"held_gpu_hours", "%.1f", totals->held}, {"watched_gpu_hours", "%.1f", totals->watched},
        {"used_gpu_hours", "%.1f", totals->used}, {"idle_gpu_hours", "%.1f", totals->idle},
        {"cost_usd", "$%.2f", totals->cost},      {"idle_cost_usd", "$%.2f", totals->idle_cost},
    };
    for (size_t i = 0; i < COUNT(columns); i++) {
        json_set_number(json, columns[i].key, round(columns[i].value * 1e4) / 1e4);
        number_cell(table, columns[i].format, columns[i].value);
    }
}

static void add_session(struct cli_table *table, cJSON *json, const struct session *session)
{
    const struct request *request = &session->request;
    const char *end = session->state == SESSION_ENDED ? session_end_name(session->end) : NULL;
    json_set_text(json, "backend", session->backend_name);
    json_set_text(json, "name", request->name);
    json_set_text(json, "user", session->owner);
    json_set_text(json, "state", session_state_name(session->state));
    json_set_text(json, "end", end);
    json_set_text(json, "reason", session->reason);
    json_set_text(json, "job_id", session->job_id);
    json_set_text(json, "gpu_variant", request->gpu_variant);
    json_set_count(json, "gpus", session_gpus(session));
    json_set_time(json, "requested_at", session->requested_at);
    json_set_time(json, "ready_at", session->ready_at);
    json_set_time(json, "ended_at", session->ended_at);
    STRLIST_ADD(&table->cells, request->name, session->backend_name);
    strlist_addf(&table->cells, "%dx%d %s", request->nodes, request->gpus_per_node,
                 text_or(request->gpu_variant, "GPU"));
    STRLIST_ADD(&table->cells, clock_text(session->ready_at ? session->ready_at : session->requested_at).text,
                text_or(end, session_state_name(session->state)));
}

void history_lines(const struct config *config, const struct sessions *sessions, int64_t since, struct strlist *lines,
                   cJSON *json_sessions, cJSON *json_users)
{
    struct user {
        const char *name;
        int sessions;
        struct usage_totals totals;
    } *users = NULL;
    size_t user_count = 0;
    struct cli_table table = report_table(
        WORDS("NAME", "BACKEND", "SIZE", "FROM", "END", "HELD GPU-H", "WATCHED", "USED", "IDLE", "COST", "IDLE COST"));
    for (size_t i = 0; i < sessions->count; i++) {
        const struct session *session = sessions->items[i];
        if (session->ended_at && session->ended_at < since)
            continue;
        struct usage_totals totals = usage_totals(config, session, clock_unix());
        cJSON *json = json_push_object(json_sessions);
        add_session(&table, json, session);
        add_totals(&table, json, &totals);
        size_t at = 0;
        while (at < user_count && !text_equal(users[at].name, session->owner))
            at++;
        if (at == user_count)
            *ARRAY_PUSH(users, user_count) = (struct user){session->owner, 0, usage_totals_none()};
        users[at].sessions++;
        usage_totals_add(&users[at].totals, &totals);
    }
    cli_table_lines(&table, lines);
    table = report_table(WORDS("USER", "SESSIONS", "HELD GPU-H", "WATCHED", "USED", "IDLE", "COST", "IDLE COST"));
    for (size_t i = 0; i < user_count; i++) {
        cJSON *json = json_push_object(json_users);
        json_set_text(json, "user", users[i].name);
        json_set_count(json, "sessions", users[i].sessions);
        strlist_add(&table.cells, users[i].name);
        report_count_cell(&table, users[i].sessions);
        add_totals(&table, json, &users[i].totals);
    }
    if (user_count) {
        strlist_add(lines, "");
        cli_table_lines(&table, lines);
    }
    strlist_clear(&table.cells);
    free(users);
}

static void add_gpu_lines(const struct topology *node, struct strlist *lines)
{
    struct cli_table table = report_table(WORDS("GPU", "NAME", "MEMORY", "PCI", "NUMA", "NVLINK PEERS"));
    for (size_t i = 0; i < node->gpus.count; i++) {
        const struct gpu_sample *gpu = &node->gpus.items[i];
        const struct gpu_seat *seat = &node->seats[gpu->index];
        char *peers = topology_peers_text(seat);
        report_count_cell(&table, gpu->index);
        strlist_add(&table.cells, gpu->lost ? "lost" : text_or(gpu->model, "?"));
        number_cell(&table, gpu->shared_memory ? "shared" : "%.0f MiB", gpu->shared_memory ? 0 : gpu->mem_total_mib);
        strlist_add(&table.cells, seat->bus_id);
        report_count_cell(&table, seat->numa_node);
        strlist_add(&table.cells, peers);
        free(peers);
    }
    cli_table_lines(&table, lines);
}

static void add_port_lines(const struct topology *node, struct strlist *lines)
{
    struct cli_table table = report_table(WORDS("PORT", "STATE", "LINK", "RATE"));
    for (size_t i = 0; i < node->port_count; i++) {
        STRLIST_ADD(&table.cells, node->ports[i].name, node->ports[i].state, node->ports[i].link_layer);
        number_cell(&table, "%g Gb/s", node->ports[i].rate_gbps);
    }
    cli_table_lines(&table, lines);
}

void topology_lines(const struct topologies *topologies, struct strlist *lines)
{
    for (size_t i = 0; i < topologies->count; i++) {
        const struct topology *node = &topologies->items[i];
        if (i)
            strlist_add(lines, "");
        if (node->gpus.count)
            strlist_addf(lines, "%s: %zu GPU%s, by %s%s%s", node->node, node->gpus.count,
                         node->gpus.count > 1 ? "s" : "", node->source, *node->driver_version ? ", driver " : "",
                         node->driver_version);
        else
            strlist_addf(lines, "%s: %s", node->node, node->unreachable ? "not reached" : "no NVIDIA GPU");
        if (node->problem && (node->gpus.count || node->has_library))
            strlist_add(lines, node->problem);
        if (node->gpus.count)
            add_gpu_lines(node, lines);
        if (node->port_count)
            add_port_lines(node, lines);
        else if (!node->unreachable)
            strlist_add(lines, "No InfiniBand ports.");
    }
}

void checks_lines(const struct checks *checks, struct strlist *lines)
{
    static const char *const marks[] = {"ok", "--", "WARN", "FAIL"};
    struct cli_table table = {.columns = 4};
    int failed = 0;
    for (size_t i = 0; i < checks->count; i++) {
        const struct check *check = &checks->items[i];
        STRLIST_ADD(&table.cells, marks[check->status], check->subject, check->name, check->detail);
        failed += check->status == CHECK_FAILED;
    }
    cli_table_lines(&table, lines);
    failed ? strlist_addf(lines, "%d failed.", failed) : strlist_add(lines, "Nothing failed.");
}
