/* A session's life on its Job. Every change names the version of the Job that it was decided on, so the server
 * refuses one from a client that has slept. */
#include "backends/base/clock.h"
#include "backends/drivers/kube/holder_run.h"
#include "backends/drivers/kube/kube.h"
#include "backends/drivers/kube/manifest.h"
#include "backends/drivers/kube/objects.h"
#include "backends/drivers/kube/status.h"

#include <stdlib.h>

#define WITHDRAWN "only some of its nodes were free, so it gave them back and will try again"

enum { GENERATION_ONCE_ADMITTED = 2 };

static bool is_lost(const cJSON *pod)
{
    return kube_is_deleted(pod) || !(text_equal(json_text(pod, "status.phase"), "Pending") ||
                                     text_equal(json_text(pod, "status.phase"), "Running"));
}

/* It may have been ready with nobody there to mark it. But a pod never starts twice, so if more ranks wait than pods
 * were lost, one of them still waits with its first pod. */
static bool has_never_run_whole(const cJSON *job, const cJSON *pods)
{
    /* Kueue evicts by suspending, which counts no pod as failed. */
    if (*kube_label(job, KUEUE_QUEUE_LABEL) && json_int(job, "metadata.generation", 0) > GENERATION_ONCE_ADMITTED)
        return false;
    int64_t waiting = kube_job_size(job), lost_in_sight = 0;
    JSON_EACH (pod, pods) {
        if (is_lost(pod))
            lost_in_sight++;
        else if (text_equal(json_text(pod, "status.phase"), "Running"))
            waiting--;
    }
    int64_t lost = json_int(job, "status.failed", 0);
    lost += cJSON_GetArraySize(json_get(job, "status.uncountedTerminatedPods.failed"));
    return waiting > MAX(lost, lost_in_sight);
}

void kube_read_life(const cJSON *job, const cJSON *pods, struct job_status *status)
{
    struct holder_life *life = &status->life;
    life->unreadable = !job;
    if (!job)
        return;
    holder_terms_read(life, kube_annotation(job, KUBE_TERMS_NOTE));
    int64_t ready_at = rfc3339_parse(kube_annotation(job, KUBE_READY_NOTE));
    life->marked = ready_at != 0;
    life->ready_at = ready_at ? ready_at - life->clock_ahead : 0;
    life->never_ready = !life->marked && has_never_run_whole(job, pods);
    life->provisional =
        !life->marked && life->has_terms && json_int(job, "spec.activeDeadlineSeconds", 0) == life->timeout + life->ttl;
    life->seen = cJSON_Duplicate(job, true);
}

static const cJSON *pod_named(const cJSON *pods, const char *name)
{
    JSON_EACH (pod, pods)
        if (text_equal(json_text(pod, "metadata.name"), name))
            return pod;
    return NULL;
}

/* What evicted it, or NULL. Events outlive their pod by about an hour. */
static char *explain_vanished(struct backend *backend, const char *pod, const struct cancel *cancel)
{
    char *name = http_escape(pod);
    char *query = text_format("events?fieldSelector=involvedObject.name%%3D%s", name);
    cJSON *events = kube_find(backend, KUBE_CORE, kube_namespace(backend), query, NULL, cancel, NULL);
    const char *cause = NULL;
    JSON_EACH (event, events)
        for (const char *const *reason = WORDS("Preempted", "Evicted", "TaintManagerEviction"); *reason; reason++)
            if (text_equal(json_text(event, "reason"), *reason))
                cause = json_text(event, "message");
    char *text = cause ? xstrdup(cause) : NULL;
    cJSON_Delete(events);
    free(query);
    free(name);
    return text;
}

static bool has_failed_pod(const cJSON *pods)
{
    JSON_EACH (pod, pods)
        if (kube_pod_outcome(pod) == OUTCOME_FAILED)
            return true;
    return false;
}

void kube_read_lost_pod(struct backend *backend, const struct session *session, const cJSON *pods,
                        struct job_status *status, const struct cancel *cancel)
{
    for (size_t rank = 0; session->state < SESSION_RELEASING && rank < session->places.count; rank++) {
        const struct place *place = &session->places.items[rank];
        const cJSON *pod = pod_named(pods, place->pod);
        bool is_done = kube_pod_has_succeeded(pod);
        if (!place->running || is_done || (pod && !is_lost(pod)))
            continue;
        char *cause = pod ? kube_pod_reason(pod) : explain_vanished(backend, place->pod, cancel);
        status->life.restart_cause = text_format("node %zu, on %s: %s", rank, place->node,
                                                 text_or(cause, pod ? "its pod ended" : "deleted or evicted"));
        /* A Job counts an evicted pod as one that failed. */
        if (!pod && cause && status->outcome == OUTCOME_FAILED && !has_failed_pod(pods))
            status->outcome = OUTCOME_PREEMPTED;
        free(cause);
        return;
    }
}

static bool note_refusal(struct job_status *holder, const struct error *cause, struct error *err)
{
    holder->life.outdated = cause->kind == ERR_CONFLICT || cause->kind == ERR_NOT_FOUND;
    return error_set(err, cause->kind, "%s", cause->message);
}

static bool patch_unchanged(struct backend *backend, struct job_status *holder, cJSON *patch,
                            const struct cancel *cancel, struct error *err)
{
    const cJSON *job = holder->life.seen;
    struct error cause = {0};
    json_set_text(json_get(patch, "metadata"), "resourceVersion", json_text(job, "metadata.resourceVersion"));
    if (kube_patch(backend, KUBE_BATCH, "jobs", job, patch, cancel, &cause))
        return true;
    return note_refusal(holder, &cause, err);
}

bool kube_set_life(struct backend *backend, const struct session *session, struct job_status *holder, int64_t ready_at,
                   int64_t expires_at, const struct cancel *cancel, struct error *err)
{
    (void)session;
    struct holder_life *life = &holder->life;
    if (!life->seen)
        return error_set(err, ERR_REFUSED, "the session's Job is gone; release what is left of it");
    int64_t started = kube_time(life->seen, "status.startTime");
    if (!started || json_bool(life->seen, "spec.suspend", false))
        return error_set(err, ERR_CONFLICT, "the session's Job is not running; try again once it is");

    if (!life->marked)
        kube_seal_run(backend, life->seen, cancel);
    cJSON *patch = kube_literal("{'metadata':{'annotations':{}},'spec':{}}");
    if (!life->marked)
        json_set_time(json_get(patch, "metadata.annotations"), KUBE_READY_NOTE, ready_at + life->clock_ahead);
    if (expires_at)
        json_set_count(json_get(patch, "spec"), "activeDeadlineSeconds",
                       MAX(expires_at + life->clock_ahead - started, 1));
    bool ok = patch_unchanged(backend, holder, patch, cancel, err);
    cJSON_Delete(patch);
    if (!ok)
        return false;
    life->marked = true;
    life->ready_at = ready_at;
    holder->expires_at = expires_at;
    return true;
}

bool kube_withdraw(struct backend *backend, const struct session *session, struct job_status *holder, bool withdrawn,
                   const struct cancel *cancel, struct error *err)
{
    /* Its pods go, and the scheduler's reason with them, so the Job keeps that. */
    const char *last = text_starts(session->reason, WITHDRAWN) ? "" : session->reason;
    char *note = text_format(WITHDRAWN "%s%s", *last ? ": " : "", last);
    cJSON *patch = kube_literal("{'metadata':{'annotations':{}},'spec':{}}");
    json_set_text(json_get(patch, "metadata.annotations"), KUBE_WITHDRAWN_NOTE, withdrawn ? note : NULL);
    cJSON_AddBoolToObject(json_get(patch, "spec"), "suspend", withdrawn);
    bool ok = patch_unchanged(backend, holder, patch, cancel, err);
    cJSON_Delete(patch);
    free(note);
    return ok;
}

bool kube_abandon(struct backend *backend, const struct session *session, struct job_status *holder,
                  const struct cancel *cancel, struct error *err)
{
    (void)session;
    struct error cause = {0};
    if (kube_delete_unchanged(backend, KUBE_BATCH, "jobs", holder->life.seen, cancel, &cause))
        return true;
    return note_refusal(holder, &cause, err);
}
