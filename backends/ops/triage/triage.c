#include "backends/ops/triage/triage.h"

#include "backends/ops/triage/files.h"
#include "backends/ops/triage/stream.h"
#include "backends/system/user_regex.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { EXIT_BY_SIGNAL = 128, MAX_SIGNAL = 64 };

enum witness { WITNESS_LOG, WITNESS_NODE, WITNESS_SCHEDULER };

struct log {
    enum witness witness;
    struct signatures *signatures;
    struct triage_stream stream;
    struct training *training; /* NULL for other witnesses, and once a later log has got further */
    bool closed;
    long last_news_line;
    struct strbuf last_news;
};

struct triage {
    struct signatures *signatures;
    struct training_hints hints;
    struct log *logs;
    size_t log_count, last_used;
};

static const struct setting triage_settings[] = {
    {"signatures", SETTING_LIST, "more failure signatures", signature_settings},
    {"step_pattern", SETTING_TEXT, "a regular expression whose first group is the step"},
    {"loss_pattern", SETTING_TEXT, "a regular expression whose first group is the loss"},
    {"total_steps", SETTING_INT, "the planned steps, where the log does not say"},
    {0},
};

/* A copy, since checking rewrites it and other threads read the config. The section's other keys are a canary's. */
static cJSON *own_settings(const struct config *config)
{
    cJSON *own = cJSON_CreateObject();
    JSON_EACH (item, config ? json_key(config->document, "canary") : NULL) {
        for (const struct setting *setting = triage_settings; setting->name; setting++) {
            if (item->string && strcasecmp(item->string, setting->name) == 0)
                cJSON_AddItemToObject(own, setting->name, cJSON_Duplicate(item, true));
        }
    }
    return own;
}

static bool configure(struct triage *triage, cJSON *own, const char *file, struct error *err)
{
    if (!settings_check(own, triage_settings, NULL, file, err))
        return false;
    triage->hints.total_steps = json_number(own, "total_steps", 0);
    if (!regex_read(&triage->hints.step_pattern, own, "step_pattern", 1, file, err))
        return false;
    if (!regex_read(&triage->hints.loss_pattern, own, "loss_pattern", 1, file, err))
        return false;
    return signatures_add(triage->signatures, json_key(own, "signatures"), file, err);
}

struct triage *triage_new(const struct config *config, struct error *err)
{
    struct triage *triage = xcalloc(1, sizeof *triage);
    triage->signatures = signatures_new();
    cJSON *own = own_settings(config);
    bool ok = configure(triage, own, config ? config->file : NULL, err);
    cJSON_Delete(own);
    if (ok)
        return triage;
    triage_free(triage);
    return NULL;
}

void triage_free(struct triage *triage)
{
    if (!triage)
        return;
    for (size_t i = 0; i < triage->log_count; i++) {
        triage_clear(&triage->logs[i].stream);
        strbuf_clear(&triage->logs[i].last_news);
        free(triage->logs[i].training);
    }
    free(triage->logs);
    regex_free(triage->hints.step_pattern);
    regex_free(triage->hints.loss_pattern);
    signatures_free(triage->signatures);
    free(triage);
}

static int rank_of(const struct log *log)
{
    return log->stream.origin.form ? log->stream.origin.rank : -1;
}

static bool is_log_of(const struct log *log, enum witness witness, const struct triage_origin *origin)
{
    const struct triage_stream *stream = &log->stream;
    if (log->closed || log->witness != witness || rank_of(log) != MAX(origin->rank, -1))
        return false;
    if (strncmp(stream->source, text_or(origin->source, ""), sizeof stream->source - 1) != 0)
        return false;
    return witness == WITNESS_LOG || text_equal(stream->origin.node, origin->node);
}

static struct log *log_of(struct triage *triage, enum witness witness, const struct triage_origin *origin)
{
    for (size_t tried = 0; tried < triage->log_count; tried++) {
        if (is_log_of(&triage->logs[triage->last_used], witness, origin))
            return &triage->logs[triage->last_used];
        triage->last_used = (triage->last_used + 1) % triage->log_count;
    }
    triage->last_used = triage->log_count;
    struct log *log = ARRAY_PUSH(triage->logs, triage->log_count);
    log->witness = witness;
    log->signatures = triage->signatures;
    log->stream.origin = (struct label){origin->rank < 0 ? RANK_UNKNOWN : RANK_TASK, origin->rank};
    SET_TEXT(log->stream.origin.node, "%s", text_or(origin->node, ""));
    SET_TEXT(log->stream.source, "%s", text_or(origin->source, ""));
    if (witness == WITNESS_LOG) {
        log->training = xcalloc(1, sizeof *log->training);
        training_init(log->training, &triage->hints);
    }
    return log;
}

static void read_part(void *context, const char *part)
{
    struct log *log = context;
    if (triage_trainer_line(&log->stream, log->signatures, log->training, part) == NEWS_NONE)
        return;
    strbuf_truncate(&log->last_news, 0);
    strbuf_puts(&log->last_news, part);
    log->last_news_line = log->stream.lines;
}

void triage_read(struct triage *triage, const struct triage_origin *origin, const char *line, size_t length)
{
    struct log *log = log_of(triage, WITNESS_LOG, origin);
    triage_each_part(&log->stream, line, length, read_part, log);
}

static void tell(struct triage *triage, enum witness witness, const struct triage_origin *origin, const char *text)
{
    const char *source = text_or(origin->source, witness == WITNESS_NODE ? "the node" : "the scheduler");
    struct log *log = log_of(triage, witness, &(struct triage_origin){source, origin->rank, origin->node});
    log->stream.lines = -1; /* so that it gets no line number */
    triage_line(&log->stream, triage->signatures, text, NEWS_NONE);
}

void triage_tell_event(struct triage *triage, const struct triage_origin *origin, const char *text)
{
    tell(triage, WITNESS_SCHEDULER, origin, text);
}

/* The signatures know these facts by the words that they get here. */
void triage_tell_end(struct triage *triage, const struct triage_origin *origin, const struct triage_end *end)
{
    int signal = end->signal;
    if (!signal && end->exit_code > EXIT_BY_SIGNAL && end->exit_code <= EXIT_BY_SIGNAL + MAX_SIGNAL)
        signal = end->exit_code - EXIT_BY_SIGNAL;
    struct strlist facts = {0};
    if (!text_empty(end->reason))
        strlist_add(&facts, end->reason);
    if (end->exit_code)
        strlist_addf(&facts, "with exit code %d", end->exit_code);
    if (signal)
        strlist_addf(&facts, "killed by signal %d", signal);
    char *joined = strlist_join(&facts, ", "), *text = text_format("ended: %s", joined);
    tell(triage, WITNESS_SCHEDULER, origin, text);
    free(text);
    free(joined);
    strlist_clear(&facts);
}

void triage_tell_node(struct triage *triage, const char *node, const char *condition)
{
    char *text = text_format("node condition: %s", condition);
    tell(triage, WITNESS_NODE, &(struct triage_origin){NULL, -1, node}, text);
    free(text);
}

/* The log whose training got furthest, or NULL. */
static struct log *trainer_of(const struct triage *triage)
{
    struct log *furthest = NULL;
    for (struct log *log = triage->logs; log && log < triage->logs + triage->log_count; log++) {
        if (!log->training || !log->training->begun)
            continue;
        if (!furthest || isnan(furthest->training->step) || log->training->step > furthest->training->step)
            furthest = log;
    }
    return furthest;
}

void triage_close_logs(struct triage *triage)
{
    const struct log *trainer = trainer_of(triage);
    for (size_t i = 0; i < triage->log_count; i++) {
        struct log *log = &triage->logs[i];
        log->closed = true;
        strbuf_clear(&log->stream.traceback.frames);
        if (log == trainer)
            continue;
        strbuf_clear(&log->last_news);
        free(log->training);
        log->training = NULL;
    }
}

const struct training *triage_training(const struct triage *triage, struct finding *hang)
{
    const struct log *trainer = trainer_of(triage);
    if (!trainer)
        return NULL;
    finding_set(hang, CATEGORY_UNCLEAR, "hang", "%s", strbuf_text(&trainer->last_news));
    SET_TEXT(hang->source, "%s", trainer->stream.source);
    hang->line = trainer->last_news_line;
    return trainer->training;
}

static struct finding finding_of(const struct triage *triage, enum witness witness)
{
    const struct log *trainer = trainer_of(triage);
    struct finding best = {0};
    for (size_t i = 0; i < triage->log_count; i++) {
        if (triage->logs[i].witness == witness)
            triage_choose_beside(&triage->logs[i].stream, trainer ? &trainer->stream : NULL, &best);
    }
    return best;
}

/* A line may name a rank that did not write it. */
static void find_node(const struct triage *triage, struct finding *finding)
{
    for (size_t i = 0; i < triage->log_count && !*finding->node; i++) {
        const struct log *log = &triage->logs[i];
        if (log->witness == WITNESS_LOG && rank_of(log) == finding->rank)
            SET_TEXT(finding->node, "%s", log->stream.origin.node);
    }
}

/* A node's state is today's, so it explains a failure but shows none. It outweighs the errors that a broken machine
 * gives its programs, but not an error that the program made itself. */
static bool node_explains(const struct finding *node, const struct finding *failure)
{
    if (!node->strength || !failure->strength)
        return false;
    if (*failure->node && !text_equal(failure->node, node->node))
        return false;
    if (failure->strength <= STRENGTH_ECHO || text_equal(failure->kind, "killed rank"))
        return !text_equal(failure->kind, "cancelled");
    bool is_cuda = strstr(failure->kind, "CUDA") || text_equal(failure->kind, "fabric fault");
    return (is_cuda && node->strength == STRENGTH_CAUSE) || text_equal(failure->kind, node->kind);
}

bool triage_verdict(const struct triage *triage, struct finding *finding)
{
    *finding = finding_of(triage, WITNESS_LOG);
    /* A job's reason may quote its log, which says it better. */
    struct finding told = finding_of(triage, WITNESS_SCHEDULER);
    if (told.strength > finding->strength)
        *finding = told;
    if (finding->strength && finding->rank >= 0)
        find_node(triage, finding);
    struct finding node = finding_of(triage, WITNESS_NODE);
    if (!finding->node_at_fault && node_explains(&node, finding)) {
        if (*finding->node)
            node.rank = finding->rank;
        *finding = node;
    }
    return finding->strength != STRENGTH_NONE;
}
