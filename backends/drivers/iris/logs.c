/* A job's output, from Iris's log server. It keeps every attempt, and outlives the pods. */
#include "backends/drivers/iris/jobs.h"
#include "backends/io/clock.h"

#include <stdlib.h>
#include <string.h>

enum {
    PAGE_LINES = 5000,
    POLL_MS = 1000,
    LONGEST_RETRY_MS = 10000,
    LATE_LINES_SECONDS = 3, /* shippers are still sending when a job ends */
};

struct reader {
    const struct backend *backend;
    const char *job_id;
    const struct log_query *query;
    log_fn *on_line;
    void *context;
    const struct cancel *cancel;

    int64_t submitted_ms, cursor;
    bool started, stopped;
};

/* Keys are JOB/RANK:ATTEMPT. A plain prefix would take in the job's children. */
static char *key_pattern(const struct reader *reader)
{
    struct strbuf pattern = {0};
    strbuf_puts(&pattern, "^");
    for (const char *at = reader->job_id; *at; at++)
        strbuf_printf(&pattern, "%s%c", strchr("\\.+*?()|[]{}^$", *at) ? "\\" : "", *at);
    if (reader->query->rank < 0)
        strbuf_puts(&pattern, "/[0-9]+:");
    else
        strbuf_printf(&pattern, "/%d:", reader->query->rank);
    return strbuf_take(&pattern);
}

static bool read_page(struct reader *reader, bool *more, struct error *err)
{
    bool tail = !reader->started && reader->query->tail > 0;
    char *pattern = key_pattern(reader);
    cJSON *request = iris_ask("source", pattern);
    free(pattern);
    json_set_text(request, "matchScope", "MATCH_SCOPE_REGEX");
    json_set_count(request, "maxLines", tail ? reader->query->tail : PAGE_LINES);
    json_set_count(request, "cursor", reader->cursor);
    json_set_count(request, "sinceMs", MAX(reader->submitted_ms, 0)); /* ids are reused */
    cJSON_AddBoolToObject(request, "tail", tail);
    cJSON *reply = iris_call(reader->backend, LOG_SERVICE "FetchLogs", request, reader->cancel, err);
    if (!reply)
        return false;
    JSON_EACH (entry, json_key(reply, "entries")) {
        const char *line = json_text(entry, "data");
        int rank = iris_job_rank(reader->job_id, json_text(entry, "key"));
        reader->stopped = reader->stopped || !reader->on_line(reader->context, MAX(rank, 0), line, strlen(line));
    }
    int64_t cursor = json_int(reply, "cursor", 0);
    *more = !tail && !reader->stopped && cursor > reader->cursor && json_first(json_key(reply, "entries"));
    reader->cursor = MAX(reader->cursor, cursor);
    reader->started = true;
    cJSON_Delete(reply);
    return true;
}

static bool read_new(struct reader *reader, struct error *err)
{
    for (bool more = true; more;)
        if (!read_page(reader, &more, err))
            return false;
    return true;
}

/* Sets `over` once the job has ended, vanished or been replaced. */
static bool check_job(const struct reader *reader, bool *over, struct error *err)
{
    cJSON *reply = iris_job_get(reader->backend, reader->job_id, reader->cancel, err);
    bool known = reply || err->kind == ERR_NOT_FOUND;
    *over = known && (!reply || !iris_job_is_live(json_key(reply, "job")) ||
                      json_int(reply, "job.submittedAt.epochMs", 0) != reader->submitted_ms);
    cJSON_Delete(reply);
    return known;
}

static bool follow(struct reader *reader, int64_t ended_at, struct error *err)
{
    int rounds_left = ended_at && clock_unix() - ended_at > LATE_LINES_SECONDS ? 1 : LATE_LINES_SECONDS;
    bool over = ended_at;
    for (int64_t pause = POLL_MS / 2;;) {
        bool ok = (over || check_job(reader, &over, err)) && read_new(reader, err);
        if (!ok && err->kind != ERR_UNREACHABLE && err->kind != ERR_PARSE)
            return false;
        if (reader->stopped || (over && --rounds_left <= 0))
            return ok;
        pause = ok ? POLL_MS : MIN(pause * 2, LONGEST_RETRY_MS);
        if (!cancel_sleep(reader->cancel, pause, err))
            return false;
    }
}

bool iris_logs(struct backend *backend, const char *job_id, const struct log_query *query, log_fn *on_line,
               void *context, const struct cancel *cancel, struct error *err)
{
    cJSON *reply = iris_job_get(backend, job_id, cancel, err);
    if (!reply)
        return false;
    struct reader reader = {backend, job_id, query, on_line, context, cancel};
    struct error problem = {0};
    reader.submitted_ms = json_int(reply, "job.submittedAt.epochMs", 0);
    int64_t ended_at = iris_job_is_live(json_key(reply, "job")) ? 0 : iris_time(reply, "job.finishedAt");
    cJSON_Delete(reply);
    return (query->follow ? follow(&reader, ended_at, &problem) : read_new(&reader, &problem)) ||
           error_set(err, problem.kind, "%s", problem.message);
}
