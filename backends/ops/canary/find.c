/* Finds canaries that others started, and waits for the next. */
#include "backends/io/webhook.h"
#include "backends/ops/canary/run.h"
#include "backends/ops/canary/time_limit.h"

#include <stdlib.h>

enum { MAX_DEPTH = 8, LOOK_SECONDS = 45, POLLS_BETWEEN_LOOKS = 5, RUNS_REMEMBERED = 1000 };

static int newest_first(const void *a, const void *b)
{
    const struct job *left = *(const struct job *const *)a, *right = *(const struct job *const *)b;
    return (left->submitted_at < right->submitted_at) - (left->submitted_at > right->submitted_at);
}

void canary_find(const struct canary_rules *rules, const struct snapshot *snapshot, struct strlist *job_ids)
{
    const struct job **found = NULL;
    size_t count = 0;
    for (const struct job *job = snapshot->jobs; job < snapshot->jobs + snapshot->job_count; job++) {
        if (!*job->token && !*job->session_name && canary_is_named(rules, job->name))
            *ARRAY_PUSH(found, count) = job;
    }
    if (count)
        qsort(found, count, sizeof(const struct job *), newest_first);
    for (size_t i = 0; i < count; i++) {
        const struct job *job = found[i];
        const char *top = job->id;
        /* A parent that holds no GPU may not be listed itself. */
        for (int depth = 0; job && *job->parent_id && depth < MAX_DEPTH; depth++) {
            top = job->parent_id;
            job = snapshot_job(snapshot, top);
        }
        strlist_add_once(job_ids, top);
    }
    free(found);
}

struct vigil {
    const struct canary_setup *setup;
    struct strlist watched; /* "BACKEND JOB" */
    struct strlist absent;  /* backends that did not answer at the last look */
    int64_t last_run_at, due_at;
};

static void tell(const struct vigil *vigil, enum note_kind kind, char *text)
{
    vigil->setup->listener.note(vigil->setup->listener.context, kind, text);
    free(text);
}

static void note_reach(struct vigil *vigil, const struct backend *backend, const struct error *err,
                       struct strlist *absent)
{
    if (err)
        strlist_add(absent, backend->name);
    if (err && !strlist_has(&vigil->absent, backend->name))
        tell(vigil, NOTE_STAGE,
             text_format("%s does not answer, which is normal between runs: %s", backend->name, err->message));
    else if (!err && strlist_has(&vigil->absent, backend->name))
        tell(vigil, NOTE_STAGE, text_format("%s answers again", backend->name));
}

static void watch_one(struct vigil *vigil, struct backend *backend, const char *job_id, const struct cancel *cancel)
{
    struct canary_setup setup = *vigil->setup;
    setup.backend = backend;
    struct canary *canary = canary_new(&setup);
    struct error err = {0};
    int64_t began_at = clock_unix();
    if (canary_watch(canary, job_id, cancel, &err) || err.kind == ERR_NOT_FOUND) {
        if (vigil->watched.count >= RUNS_REMEMBERED)
            strlist_clear(&vigil->watched);
        strlist_addf(&vigil->watched, "%s %s", backend->name, job_id);
        vigil->last_run_at = began_at;
        vigil->due_at = clock_unix() + setup.rules->expect_every;
        tell(vigil, NOTE_STAGE, xstrdup("waiting for the next run"));
    } else if (!cancel_fired(cancel)) {
        tell(vigil, NOTE_EVENT, text_format("cannot watch %s: %s", job_id, err.message));
    }
    canary_free(canary);
}

static void look_at(struct vigil *vigil, struct backend *backend, struct strlist *absent, const struct cancel *cancel)
{
    struct error err = {0};
    struct time_limit *limit = time_limit_start(cancel, LOOK_SECONDS);
    struct snapshot *snapshot = backend_fetch(backend, time_limit_cancel(limit), &err);
    if (!snapshot && time_limit_expired(limit))
        error_set(&err, ERR_UNREACHABLE, "no answer in %d s", LOOK_SECONDS);
    time_limit_stop(limit);
    if (!cancel_fired(cancel))
        note_reach(vigil, backend, snapshot ? NULL : &err, absent);
    struct strlist found = {0};
    if (snapshot)
        canary_find(vigil->setup->rules, snapshot, &found);
    snapshot_release(snapshot);
    for (size_t i = 0; i < found.count && !cancel_fired(cancel); i++) {
        char *key = text_format("%s %s", backend->name, found.items[i]);
        if (!strlist_has(&vigil->watched, key))
            watch_one(vigil, backend, found.items[i], cancel);
        free(key);
    }
    strlist_clear(&found);
}

static void alert_overdue(struct vigil *vigil, const struct cancel *cancel)
{
    const struct canary_rules *rules = vigil->setup->rules;
    struct short_text gap = duration_text(clock_unix() - vigil->last_run_at);
    tell(vigil, NOTE_TROUBLE, text_format("no canary has run for %s", gap.text));
    const char *url = canary_webhook(rules, NULL);
    char *message = text_format(":red_circle: *No canary has run for %s*", gap.text);
    struct error err = {0};
    if (url && !webhook_post(url, message, cancel, &err))
        tell(vigil, NOTE_EVENT, text_format("nobody was told: %s", err.message));
    free(message);
    vigil->due_at = clock_unix() + rules->expect_every;
}

void canary_watch_forever(const struct canary_setup *setup, const struct cancel *cancel)
{
    const struct config *config = setup->config;
    struct vigil vigil = {
        .setup = setup, .last_run_at = clock_unix(), .due_at = clock_unix() + setup->rules->expect_every};
    tell(&vigil, NOTE_STAGE, xstrdup("waiting for a run"));
    do {
        struct strlist absent = {0};
        for (size_t i = 0; i < config->backend_count; i++) {
            if (config->backends[i]->driver->inspect && config->backends[i]->driver->logs)
                look_at(&vigil, config->backends[i], &absent, cancel);
        }
        strlist_clear(&vigil.absent);
        vigil.absent = absent;
        if (setup->rules->expect_every && clock_unix() >= vigil.due_at && !cancel_fired(cancel))
            alert_overdue(&vigil, cancel);
    } while (cancel_sleep(cancel, 1000 * POLLS_BETWEEN_LOOKS * setup->rules->poll, NULL));
    strlist_clear(&vigil.watched);
    strlist_clear(&vigil.absent);
}
