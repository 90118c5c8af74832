/* A session's state machine: one look at the cluster, and what follows from it. */
#include "backends/io/clock.h"
#include "backends/io/secret.h"
#include "backends/ops/session_store.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    UNCONFIRMED_SECONDS = 300, /* how long a submit with no reply may still turn up */
    IN_FLIGHT_SECONDS = 3,     /* the same for one being released; adoption catches a later arrival */
    HALF_PLACED_SECONDS = 10,
    RETRY_MS = 20000,
    WATCHED_SECONDS = 15,
    EXPIRY_SLACK_SECONDS = 5,
};

struct look {
    struct backend *backend;
    struct session *session;
    struct job_status status;
    int64_t now;
    const struct cancel *cancel;
    struct error *err;
};

static void begin_ending(struct session *session, enum session_end end, const char *reason)
{
    if (session->state == SESSION_RELEASING)
        return;
    session->state = SESSION_RELEASING;
    session->end = end;
    text_assign(&session->reason, reason);
}

static bool send_release(const struct look *look)
{
    return look->backend->read_only ||
           look->backend->driver->release(look->backend, look->session, look->cancel, look->err);
}

static void note_ending_by_cluster(const struct look *look)
{
    struct session *session = look->session;
    const struct job_status *status = &look->status;
    int64_t ended_at = status->ended_at ? status->ended_at : look->now;
    bool overdue = session->expires_at && ended_at >= session->expires_at - EXPIRY_SLACK_SECONDS &&
                   look->backend->driver->deadline_keeper;
    if (status->outcome == OUTCOME_PREEMPTED)
        begin_ending(session, END_PREEMPTED, status->reason);
    else if (status->outcome == OUTCOME_FAILED)
        begin_ending(session, END_FAILED, status->reason);
    else if (status->outcome == OUTCOME_EXPIRED || (overdue && status->outcome != OUTCOME_CANCELLED))
        begin_ending(session, END_EXPIRED, "its deadline passed");
    else
        begin_ending(session, END_RELEASED, text_or(status->reason, "its job was ended from elsewhere"));
}

static bool follow_gone(const struct look *look)
{
    struct session *session = look->session;
    if (look->status.phase == PHASE_ABSENT && text_empty(session->job_id)) {
        int64_t age = llabs(look->now - session->requested_at);
        if (age < (session->state == SESSION_RELEASING ? IN_FLIGHT_SECONDS : UNCONFIRMED_SECONDS))
            return true;
        begin_ending(session, END_FAILED, "the request never reached the cluster");
    }
    note_ending_by_cluster(look);
    /* A finished job holds nothing, but still carries the token. */
    if (look->status.phase == PHASE_ENDED && !send_release(look))
        return false;
    session->state = SESSION_ENDED;
    session->ended_at = look->status.ended_at ? look->status.ended_at : look->now;
    if (session->end == END_EXPIRED && session->expires_at && look->backend->driver->deadline_keeper)
        session->ended_at = MIN(session->ended_at, session->expires_at);
    return true;
}

/* A request that holds some nodes while it waits for the rest can block another that does the same. */
static bool avoid_half_placement(const struct look *look)
{
    struct session *session = look->session;
    struct backend *backend = look->backend;
    if (look->status.withdrawn)
        return look->now < session->retry_at ||
               backend->driver->withdraw(backend, session, false, look->cancel, look->err);
    if (!look->status.half_placed || !session->half_placed_since)
        session->half_placed_since = look->status.half_placed ? look->now : 0;
    if (!session->half_placed_since || look->now - session->half_placed_since < HALF_PLACED_SECONDS)
        return true;
    if (!backend->driver->withdraw(backend, session, true, look->cancel, look->err))
        return false;
    session->half_placed_since = 0;
    session->retry_at = look->now + clock_jitter(RETRY_MS) / 1000;
    return true;
}

static bool follow_waiting(const struct look *look)
{
    struct session *session = look->session;
    if (session->ready_at) {
        session->state = SESSION_DEGRADED;
        return true;
    }
    session->state = look->status.phase == PHASE_QUEUED ? SESSION_QUEUED : SESSION_STARTING;
    /* An adopted one may have been ready before we saw it, and its limits are not ours. */
    if (session->adopted || look->backend->read_only)
        return true;
    if (look->now - session->requested_at > session->request.timeout) {
        char *reason = text_format("not ready within %s%s%s", duration_text(session->request.timeout).text,
                                   *session->reason ? ": " : "", session->reason);
        begin_ending(session, END_FAILED, reason);
        free(reason);
        return send_release(look);
    }
    return !look->backend->driver->withdraw || avoid_half_placement(look);
}

static bool become_ready(const struct look *look)
{
    struct session *session = look->session;
    struct backend *backend = look->backend;
    bool watched = look->now - MAX(session->checked_at, session->requested_at) <= WATCHED_SECONDS;
    int64_t ready_at = watched || !look->status.running_since ? look->now : MIN(look->status.running_since, look->now);
    int64_t deadline = session->request.ttl > 0 ? ready_at + session->request.ttl : 0;
    bool movable = deadline && backend->driver->set_deadline && !backend->read_only;
    if (movable && !backend->driver->set_deadline(backend, session, deadline, look->cancel, look->err)) {
        if (look->err->kind != ERR_FORBIDDEN) {
            session->state = SESSION_STARTING;
            return false;
        }
        movable = false;
    }
    session->state = SESSION_READY;
    session->ready_at = ready_at;
    session->server_clock_ahead = look->status.server_time ? look->status.server_time - look->now : 0;
    session->expires_at = movable || !look->status.expires_at ? deadline : look->status.expires_at;
    session->half_placed_since = session->retry_at = 0;
    return true;
}

/* By the server's clock where it tells it, so that a jump of ours ends nothing early. */
static bool ours_to_expire(const struct look *look)
{
    const struct session *session = look->session;
    int64_t now = look->status.server_time ? look->status.server_time - session->server_clock_ahead : look->now;
    return session->expires_at && now >= session->expires_at && !look->backend->driver->deadline_keeper &&
           !look->backend->read_only;
}

static bool follow_live(const struct look *look)
{
    struct session *session = look->session;
    const struct job_status *status = &look->status;
    /* A withdrawn request has no pods for the scheduler to explain, so its last reason stays. */
    if (!status->withdrawn || text_empty(session->reason))
        text_assign(&session->reason, status->reason);
    session->attempt = status->attempt;
    if (session->ready_at && status->expires_at)
        session->expires_at = status->expires_at;
    if (ours_to_expire(look)) {
        begin_ending(session, END_EXPIRED, "its deadline passed");
        return send_release(look);
    }
    if (status->phase != PHASE_RUNNING)
        return follow_waiting(look);
    if (!session->ready_at)
        return become_ready(look);
    session->state = SESSION_READY;
    return true;
}

static bool follow(const struct look *look)
{
    struct session *session = look->session;
    const struct job_status *status = &look->status;
    if (!text_empty(status->job_id))
        text_assign(&session->job_id, status->job_id);
    if (status->phase == PHASE_ABSENT || status->phase == PHASE_ENDED)
        return follow_gone(look);
    if (status->phase == PHASE_STOPPING)
        note_ending_by_cluster(look);
    if (session->state == SESSION_RELEASING)
        return send_release(look);
    places_copy(&session->places, &status->places);
    return follow_live(look);
}

static bool follow_and_save(const struct config *config, const struct look *look)
{
    cJSON *before = session_to_record(look->session);
    bool ok = follow(look);
    cJSON *after = session_to_record(look->session);
    /* What is not saved follows again from the next look, so a full disk stops nothing here. */
    if (!config->read_only && !cJSON_Compare(before, after, true))
        store_write(config, look->session, NULL);
    cJSON_Delete(before);
    cJSON_Delete(after);
    return ok;
}

static bool look_once(struct config *config, struct look *look)
{
    struct session *session = look->session;
    look->backend = config_session_backend(config, session, look->err);
    if (!look->backend || !backend_can(look->backend, look->backend->driver->observe, "hold sessions", look->err) ||
        !look->backend->driver->observe(look->backend, session, &look->status, look->cancel, look->err))
        return false;
    look->now = clock_unix();
    secret_scrub(&look->status.reason);

    /* The lock is taken after the look, so that no action waits behind a slow one. If another
     * process is acting on the session, or did meanwhile, its view is the newer. But that one may be
     * stopped or stuck, so a release goes on without the lock once its job is known to exist. */
    struct error problem = {0};
    int lock = store_lock(config, session->token, 0, look->cancel, &problem);
    int64_t revision = session->revision;
    session_reload(config, session);
    bool yields = problem.kind == ERR_CONFLICT &&
                  (session->state != SESSION_RELEASING || text_empty(text_or(look->status.job_id, session->job_id)));
    bool ok = yields || session->revision != revision || follow_and_save(config, look);
    if (lock >= 0)
        close(lock);
    return ok;
}

bool session_refresh(struct config *config, struct session *session, const struct cancel *cancel, struct error *err)
{
    session_reload(config, session);
    struct error problem = {0};
    struct look look = {.session = session, .cancel = cancel, .err = &problem};
    bool ok = session->state == SESSION_ENDED || look_once(config, &look);
    job_status_clear(&look.status);
    session->check_error = ok ? (struct error){0} : problem;
    if (ok)
        session->checked_at = clock_unix();
    return ok || error_set(err, problem.kind, "%s", problem.message);
}
