#include "backends/ops/progress/family.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ABSENCES_TO_BELIEVE = 2 };

void family_init(struct job_family *family)
{
    *family = (struct job_family){0};
    for (struct watched_job *job = family->jobs; job < family->jobs + FAMILY_MAX_JOBS; job++) {
        job->id = job->owner = "";
        for (size_t rank = 0; rank < WATCHED_NODES; rank++)
            job->nodes[rank] = "";
    }
}

bool watched_job_is_over(const struct watched_job *job)
{
    return job->phase == PHASE_ABSENT || job->phase >= PHASE_STOPPING;
}

const char *watched_job_status(const struct watched_job *job)
{
    static const char *const phases[] = {"gone", "pending", "building", "running", "stopping", "ended"};
    static const char *const outcomes[] = {"", "succeeded", "cancelled", "expired", "preempted", "failed"};
    if (job->phase == PHASE_STOPPING && job->outcome == OUTCOME_CANCELLED)
        return phases[job->phase];
    return job->outcome ? outcomes[job->outcome] : phases[job->phase];
}

size_t family_likely_trainer(const struct job_family *family, const struct training *training)
{
    if (training->lead.chosen)
        return training->lead.job;
    size_t with_gpus = 0;
    for (size_t i = 1; i < family->count; i++) {
        if (family->jobs[i].gpus)
            with_gpus = i;
    }
    return with_gpus;
}

static void keep(struct family_follower *follower, const char **field, const char *text)
{
    if (!text_equal(*field, text))
        *field = arena_text(follower->texts, text);
}

static void add_job(struct family_follower *follower, const char *id)
{
    struct job_family *family = follower->family;
    for (size_t i = 0; i < family->count; i++) {
        if (text_equal(family->jobs[i].id, id))
            return;
    }
    bool favoured = !follower->listener->favours || follower->listener->favours(follower->context, id);
    if (family->count < (favoured ? FAMILY_MAX_JOBS : FAMILY_MAX_JOBS / 2)) {
        struct watched_job *job = &family->jobs[family->count++];
        keep(follower, &job->id, id);
        job->phase = PHASE_QUEUED;
    }
}

void family_begin(struct family_follower *follower, const char *job_id)
{
    pthread_mutex_lock(follower->lock);
    follower->family->count = 0;
    add_job(follower, job_id);
    pthread_mutex_unlock(follower->lock);
}

static void take_status(struct family_follower *follower, struct watched_job *job, const struct job_status *status)
{
    job->phase = status->phase;
    job->outcome = status->outcome;
    if (status->phase == PHASE_ABSENT)
        return;
    keep(follower, &job->owner, status->owner);
    job->attempt = status->attempt;
    job->submitted_at = status->submitted_at;
    if (status->running_since)
        job->running_since = status->running_since;
    job->ended_at = status->ended_at;
    const char *raw = text_or(status->reason, "");
    char *reason = follower->redact(raw, strlen(raw));
    snprintf(job->reason, sizeof job->reason, "%s", reason);
    free(reason);
    if (status->places.count) {
        job->ranks = (int)status->places.count;
        job->gpus = 0;
    }
    for (size_t rank = 0; rank < status->places.count; rank++) {
        job->gpus += MAX(status->places.items[rank].gpus, 0);
        if (rank < WATCHED_NODES)
            keep(follower, &job->nodes[rank], status->places.items[rank].node);
    }
}

static void pass_line(void *context, const struct log_line *line)
{
    const struct family_member *member = context;
    const struct family_follower *follower = member->follower;
    follower->listener->line(follower->context, (size_t)(member - follower->members), line);
}

static void pass_trouble(void *context, const char *sentence)
{
    const struct family_member *member = context;
    member->follower->listener->log_trouble(member->follower->context, sentence);
}

static void follow_log(struct family_follower *follower, size_t index)
{
    struct family_member *member = &follower->members[index];
    const struct watched_job *job = &follower->family->jobs[index];
    if (!member->log && (job->phase >= PHASE_RUNNING || job->attempt > 0) && follower->api->logs) {
        member->follower = follower;
        member->log = job_log_follow(follower->backend, follower->api, job->id, 2 * follower->poll_ms,
                                     (struct job_log_listener){pass_line, pass_trouble, member});
    }
    if (watched_job_is_over(job))
        job_log_job_ended(member->log);
}

static void update_job(struct family_follower *follower, size_t index, const struct job_status *status)
{
    struct watched_job *job = &follower->family->jobs[index];
    pthread_mutex_lock(follower->lock);
    const char *before = job->ranks || job->submitted_at ? watched_job_status(job) : "";
    int attempt = job->attempt;
    take_status(follower, job, status);
    if (!text_equal(before, watched_job_status(job)) || attempt != job->attempt) {
        char *text = text_format("%s: %s, attempt %d", job->id, watched_job_status(job), job->attempt + 1);
        follower->listener->moved(follower->context, text);
        free(text);
    }
    for (size_t i = 0; i < status->children.count; i++)
        add_job(follower, status->children.items[i]);
    pthread_mutex_unlock(follower->lock);
    if (follower->listener->looked)
        follower->listener->looked(follower->context, job);
    follower->members[index].settled = index > 0 && job->phase == PHASE_ENDED;
    follow_log(follower, index);
}

bool family_look(struct family_follower *follower, const struct cancel *cancel, struct error *err)
{
    for (size_t i = 0; i < follower->family->count; i++) {
        if (follower->members[i].settled)
            continue;
        struct job_status status = {0};
        if (!follower->api->inspect(follower->backend, follower->family->jobs[i].id, &status, cancel, err))
            return false;
        if (i == 0)
            follower->absences = status.phase == PHASE_ABSENT ? follower->absences + 1 : 0;
        /* One odd answer, as from a controller that is coming up, must not end a run. */
        if (follower->absences == 0 || follower->absences >= ABSENCES_TO_BELIEVE)
            update_job(follower, i, &status);
        job_status_clear(&status);
    }
    return true;
}

void family_stop(struct family_follower *follower, const struct cancel *cancel)
{
    for (size_t i = 0; i < FAMILY_MAX_JOBS && watched_job_is_over(&follower->family->jobs[0]); i++)
        job_log_job_ended(follower->members[i].log);
    for (size_t i = 0; i < FAMILY_MAX_JOBS; i++) {
        job_log_stop(follower->members[i].log, cancel);
        follower->members[i].log = NULL;
    }
}
