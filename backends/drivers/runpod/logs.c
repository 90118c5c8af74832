/* Pod logs, which come as server-sent events that never end by themselves. Each rank has a thread. */
#include "backends/drivers/runpod/runpod.h"
#include "backends/io/clock.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_TAIL = 5000,
    HISTORY_SILENCE_MS = 1000, /* the history is over once the stream pauses this long, */
    HISTORY_LIMIT_MS = 15000,  /* or reaches the present, or has taken this long */
    FOLLOW_SILENCE_MS = 60000,
    RECONNECT_MS = 2000,
};

struct reading {
    struct backend *backend;
    const struct log_query *query;
    log_fn *on_line;
    void *context;
    int64_t began_at;
    struct cancel *stop;
    pthread_mutex_t lock; /* over `on_line` and `declined` */
    bool declined;        /* `on_line` wants no more */
    atomic_int running;
};

struct stream {
    struct reading *reading;
    pthread_t thread;
    int rank;
    const char *pod;
    char *last_id, *pending_id;
    bool has_events, started;
    struct error failure;
};

static bool deliver(struct stream *stream, const char *line)
{
    struct reading *reading = stream->reading;
    pthread_mutex_lock(&reading->lock);
    reading->declined = reading->declined || !reading->on_line(reading->context, stream->rank, line, strlen(line));
    bool wanted = !reading->declined;
    pthread_mutex_unlock(&reading->lock);
    if (!wanted)
        cancel_fire(reading->stop);
    return wanted;
}

static bool on_event_line(void *context, const char *line, size_t length)
{
    struct stream *stream = context;
    if (text_starts(line, "id:")) {
        text_assign(&stream->pending_id, line + 3);
        text_trim(stream->pending_id);
    }
    cJSON *event = text_starts(line, "data:") ? json_parse(line + 5, length - 5, NULL) : NULL;
    bool more = true;
    if (cJSON_IsString(json_key(event, "line"))) {
        const char *time = json_text(event, "ts");
        text_assign(&stream->last_id, text_or(stream->pending_id, time));
        text_assign(&stream->pending_id, "");
        more = deliver(stream, json_text(event, "line")) &&
               (stream->reading->query->follow || rfc3339_parse(time) <= stream->reading->began_at);
    }
    cJSON_Delete(event);
    return more;
}

struct receiver {
    struct line_splitter lines;
    bool is_markup;
};

static bool receive(void *context, const char *bytes, size_t length)
{
    struct receiver *receiver = context;
    struct stream *stream = receiver->lines.context;
    receiver->is_markup = !stream->has_events && length && bytes[0] == '<';
    stream->has_events = !receiver->is_markup;
    return !receiver->is_markup && lines_feed(&receiver->lines, bytes, length);
}

static bool read_once(struct stream *stream)
{
    const struct reading *reading = stream->reading;
    const struct log_query *query = reading->query;
    bool resumes = !text_empty(stream->last_id);
    char *suffix = text_format("logs?tail=%d", query->tail && !resumes ? MIN(query->tail, MAX_TAIL) : MAX_TAIL);
    char *resume = resumes ? text_format("Last-Event-ID: %s", stream->last_id) : NULL;
    struct receiver receiver = {{on_event_line, stream, 1 << 20}};
    struct runpod_call call = {.collection = "pods", .id = stream->pod, .suffix = suffix};
    call.stream = (struct http_request){
        .headers = WORDS("Accept: text/event-stream", resume),
        .timeout_ms = query->follow ? -1 : HISTORY_LIMIT_MS,
        .silence_ms = query->follow ? FOLLOW_SILENCE_MS : 0,
        .pause_ms = query->follow ? 0 : HISTORY_SILENCE_MS,
        .on_body = receive,
        .context = &receiver,
    };
    stream->has_events = false;
    bool ok = runpod_call(reading->backend, &call, reading->stop, &stream->failure);
    if (ok && receiver.is_markup)
        ok = error_set(&stream->failure, ERR_PARSE, "the reply is not a log; check `url` and the network");
    strbuf_clear(&receiver.lines.pending); /* half an event comes again after the reconnect */
    free(resume);
    free(suffix);
    return ok;
}

static bool pod_is_over(struct stream *stream)
{
    struct runpod_call call = {.collection = "pods", .id = stream->pod, .wants_reply = true};
    runpod_call(stream->reading->backend, &call, stream->reading->stop, NULL);
    bool over = call.status == 404 || pod_is(call.reply, "EXITED") || pod_is(call.reply, "TERMINATED") ||
                pod_is(call.reply, "ERROR");
    cJSON_Delete(call.reply);
    return over;
}

/* Reconnects until the pod is over. Only a refused key ends it sooner. */
static bool follow(struct stream *stream)
{
    do {
        bool ok = read_once(stream);
        if (!ok && (stream->failure.kind == ERR_AUTH || stream->failure.kind == ERR_FORBIDDEN))
            return false;
    } while (!pod_is_over(stream) && cancel_sleep(stream->reading->stop, RECONNECT_MS, NULL));
    return true;
}

static void *read_stream(void *context)
{
    struct stream *stream = context;
    bool ok = stream->reading->query->follow ? follow(stream) : read_once(stream);
    if (ok || stream->failure.kind == ERR_CANCELLED)
        stream->failure.kind = ERR_NONE;
    stream->reading->running--;
    return NULL;
}

static bool read_ranks(struct reading *reading, const struct rental *rental, const struct cancel *cancel,
                       struct error *err)
{
    struct stream *streams = xcalloc(rental->pod_count, sizeof *streams);
    for (int rank = 0; rank < (int)rental->pod_count; rank++) {
        if (reading->query->rank >= 0 && reading->query->rank != rank)
            continue;
        struct stream *stream = &streams[rank];
        *stream = (struct stream){.reading = reading, .rank = rank, .pod = json_text(rental->pods[rank], "id")};
        reading->running++;
        stream->started = pthread_create(&stream->thread, NULL, read_stream, stream) == 0;
        if (!stream->started) {
            reading->running--;
            error_set(&stream->failure, ERR_SYSTEM, "cannot start a thread for it; choose one rank");
        }
    }
    bool ok = true;
    while (ok && reading->running)
        ok = cancel_sleep(cancel, reading->query->follow ? 500 : 50, err);
    cancel_fire(reading->stop);
    for (size_t rank = 0; rank < rental->pod_count; rank++) {
        struct stream *stream = &streams[rank];
        if (stream->started)
            pthread_join(stream->thread, NULL);
        if (ok && stream->failure.kind)
            ok = error_set(err, stream->failure.kind, "rank %zu: %s", rank, stream->failure.message);
        free(stream->last_id);
        free(stream->pending_id);
    }
    free(streams);
    return ok;
}

bool runpod_logs(struct backend *backend, const char *job_id, const struct log_query *query, log_fn *on_line,
                 void *context, const struct cancel *cancel, struct error *err)
{
    struct rentals rentals = {0};
    bool ok = rentals_load(backend, &rentals, true, 0, cancel, err);
    const struct rental *rental = ok ? rentals_find(&rentals, "", job_id) : NULL;
    if (rental && MAX(query->rank, 0) < (int)rental->pod_count) {
        struct reading reading = {backend, query, on_line, context, clock_unix(), cancel_new()};
        pthread_mutex_init(&reading.lock, NULL);
        ok = read_ranks(&reading, rental, cancel, err);
        pthread_mutex_destroy(&reading.lock);
        cancel_free(reading.stop);
    } else if (rental) {
        ok = error_set(err, ERR_NOT_FOUND, "%s has no pod of rank %d", job_id, MAX(query->rank, 0));
    } else if (ok) {
        ok = error_set(err, ERR_NOT_FOUND, "RunPod has no pod or cluster %s; `gpudeck queue` lists them", job_id);
    }
    rentals_clear(&rentals);
    return ok;
}
