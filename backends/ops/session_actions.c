/* What a user does to a session that exists: wait, extend, release. */
#include "backends/io/clock.h"
#include "backends/ops/session_store.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    LOCK_WAIT_MS = 180000, /* a submit holds the lock, and may upload a workspace */
    STUCK_LOCK_MS = 10000, /* after which a release of a job that exists does without it */
    CONFIRM_MS = 120000,
    RELEASE_TRIES = 4,
    FIRST_PAUSE_MS = 200,
    LONGEST_PAUSE_MS = 2000,
};

/* Paces repeated refreshes and reports what changes. */
struct vigil {
    const struct session_listener *listener;
    int64_t pause_ms;
    char *last_report;
};

static void report_change(struct vigil *vigil, const struct session *session)
{
    char *report = text_format("%d %s %s", session->state, session->reason, session->check_error.message);
    if (vigil->listener && !text_equal(report, vigil->last_report))
        vigil->listener->changed(vigil->listener->context, session);
    free(vigil->last_report);
    vigil->last_report = report;
}

static bool pause_vigil(struct vigil *vigil, const struct cancel *cancel, struct error *err)
{
    vigil->pause_ms = CLAMP(vigil->pause_ms * 5 / 4, FIRST_PAUSE_MS, LONGEST_PAUSE_MS);
    return cancel_sleep(cancel, vigil->pause_ms, err);
}

bool session_fail_as_ended(const struct session *session, struct error *err)
{
    return error_set(err, ERR_NOT_FOUND, "session '%s' has ended (%s)%s%s", session->request.name,
                     session_end_name(session->end), text_empty(session->reason) ? "" : ": ", session->reason);
}

bool session_wait(struct config *config, struct session *session, const struct session_listener *listener,
                  const struct cancel *cancel, struct error *err)
{
    /* The timeout itself is session_refresh's to act on; this limit is for when it cannot. */
    int64_t waited = session->ready_at || session->adopted ? 0 : MAX(clock_unix() - session->requested_at, 0);
    int64_t give_up_at = clock_monotonic_ms() + (MAX(session->request.timeout - waited, 0) + 3) * 1000;
    struct vigil vigil = {listener};
    bool ready = false;
    do {
        bool seen = session_refresh(config, session, cancel, NULL);
        if (!cancel_fired(cancel))
            report_change(&vigil, session);
        ready = seen && session->state == SESSION_READY;
        int64_t grace = session->state == SESSION_RELEASING && seen ? CONFIRM_MS : 0;
        if (ready || (session->state == SESSION_ENDED && !session_fail_as_ended(session, err)))
            break;
        if (clock_monotonic_ms() > give_up_at + grace) {
            error_set(err, ERR_UNREACHABLE,
                      "session '%s' is still %s: %s; it stays listed until `gpudeck release` ends it",
                      session->request.name, session_state_name(session->state),
                      text_or(session->check_error.message, session->reason));
            break;
        }
    } while (pause_vigil(&vigil, cancel, err));
    free(vigil.last_report);
    return ready;
}

static bool move_deadline(struct config *config, struct backend *backend, struct session *session, int64_t seconds,
                          const struct cancel *cancel, struct error *err)
{
    const char *name = session->request.name;
    if (session->state == SESSION_ENDED)
        return session_fail_as_ended(session, err);
    if (session->state != SESSION_READY && session->state != SESSION_DEGRADED)
        return error_set(err, ERR_CONFLICT, "session '%s' is %s; only a ready one can be extended", name,
                         session_state_name(session->state));
    if (!session->expires_at)
        return error_set(err, ERR_CONFLICT, "session '%s' has no deadline to extend; it lasts until released", name);
    int64_t before = session->expires_at, deadline = MAX(before, clock_unix()) + seconds;
    if (backend->driver->set_deadline && !backend->driver->set_deadline(backend, session, deadline, cancel, err))
        return false;
    session->expires_at = deadline;
    /* Where the backend keeps the deadline, the next look reads it back. Elsewhere the record is all. */
    if (store_write(config, session, err) || backend->driver->deadline_keeper)
        return true;
    session->expires_at = before;
    return false;
}

bool session_extend(struct config *config, struct session *session, int64_t seconds, const struct cancel *cancel,
                    struct error *err)
{
    struct backend *backend = config_session_backend(config, session, err);
    if (!backend ||
        !backend_may(backend, backend->driver->set_deadline || !backend->driver->deadline_keeper, "extend a session",
                     err) ||
        !session_refresh(config, session, cancel, err))
        return false;
    int lock = store_lock(config, session->token, LOCK_WAIT_MS, cancel, err);
    if (lock < 0)
        return false;
    session_reload(config, session);
    bool ok = move_deadline(config, backend, session, seconds, cancel, err);
    close(lock);
    return ok;
}

bool session_set_idle_release(struct config *config, struct session *session, int64_t seconds,
                              const struct cancel *cancel, struct error *err)
{
    struct backend *backend = config_session_backend(config, session, err);
    if (!backend || !backend_may(backend, backend->driver->release, "release an idle session", err))
        return false;
    int lock = store_lock(config, session->token, LOCK_WAIT_MS, cancel, err);
    if (lock < 0)
        return false;
    session_reload(config, session);
    session->request.idle_release = seconds;
    bool ok = session->state == SESSION_ENDED ? session_fail_as_ended(session, err) : store_write(config, session, err);
    close(lock);
    return ok;
}

/* Goes on without the lock or the record if need be: a full disk must not keep nodes held. */
static void mark_releasing(struct config *config, struct session *session, const char *reason,
                           const struct cancel *cancel)
{
    int64_t patience = text_empty(session->job_id) ? LOCK_WAIT_MS : STUCK_LOCK_MS;
    int lock = store_lock(config, session->token, patience, cancel, NULL);
    session_reload(config, session);
    if (session->state < SESSION_RELEASING) {
        session->state = SESSION_RELEASING;
        session->end = END_RELEASED;
        text_assign(&session->reason, reason);
        store_write(config, session, NULL);
    }
    if (lock >= 0)
        close(lock);
}

bool session_release(struct config *config, struct session *session, const char *reason,
                     const struct session_listener *listener, const struct cancel *cancel, struct error *err)
{
    struct backend *backend = config_session_backend(config, session, err);
    if (!backend || !backend_may(backend, backend->driver->release, "release a session", err))
        return false;
    mark_releasing(config, session, reason, cancel);
    int64_t give_up_at = clock_monotonic_ms() + CONFIRM_MS;
    struct vigil vigil = {listener};
    struct error problem = {0};
    int failures = 0;
    do {
        if (session->state < SESSION_RELEASING)
            mark_releasing(config, session, reason, cancel);
        report_change(&vigil, session);
        /* Each refresh of a releasing session sends the release again. */
        failures = session_refresh(config, session, cancel, &problem) ? 0 : failures + 1;
        if (failures)
            vigil.pause_ms = MAX(vigil.pause_ms, LONGEST_PAUSE_MS / 2);
    } while (session->state != SESSION_ENDED && failures < RELEASE_TRIES && clock_monotonic_ms() < give_up_at &&
             pause_vigil(&vigil, cancel, &problem));
    if (session->state == SESSION_ENDED)
        report_change(&vigil, session);
    free(vigil.last_report);
    if (session->state == SESSION_ENDED)
        return true;
    return error_set(
        err, cancel_fired(cancel) ? ERR_CANCELLED : ERR_UNREACHABLE,
        "cannot confirm that '%s' is gone (%s): job %s on %s may still hold %d GPUs; run `gpudeck release` again",
        session->request.name, failures || cancel_fired(cancel) ? problem.message : "it is still stopping",
        text_or(session->job_id, "unknown"), session->backend_name, session_gpus(session));
}

bool session_forget(struct config *config, struct session *session, struct error *err)
{
    if (config->read_only)
        return error_set(err, ERR_FORBIDDEN,
                         "cannot drop a session in read-only mode; start gpudeck without --read-only");
    int lock = store_lock(config, session->token, LOCK_WAIT_MS, NULL, err);
    if (lock < 0)
        return false;
    session_reload(config, session);
    session->state = SESSION_ENDED;
    session->end = END_RELEASED;
    session->ended_at = clock_unix();
    text_assign(&session->reason, "dropped without the cluster's confirmation");
    bool ok = store_write(config, session, err);
    close(lock);
    return ok;
}
