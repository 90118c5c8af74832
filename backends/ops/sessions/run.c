/* What a look at a session means for its command. The holder runs and ends it; this only finds out how that went. */
#include "backends/api/commands.h"
#include "backends/base/parallel.h"
#include "backends/conduit.h"
#include "backends/model/command_marks.h"
#include "backends/model/kept_run.h"
#include "backends/ops/sessions/look.h"
#include "backends/ops/sessions/run_cause.h"
#include "backends/ops/sessions/run_stop.sh.h"

#include <stdlib.h>

enum { LATE_LINES_SECONDS = 5, STOP_PATIENCE_MS = 20000, HOLDER_ENDS_WITHIN_SECONDS = 30, STATUS_OF_SIGTERM = 143 };

/* Those that were kept, brought up to date by this look. */
static cJSON *known_lines(const struct look *look)
{
    struct kept_run kept = {0};
    kept_run_of_session(look->backend->state_dir, look->session->token, &kept);
    cJSON *lines = kept_run_merge(kept.lines, look->run_log);
    kept_run_clear(&kept);
    return lines;
}

static void keep(const struct look *look, const cJSON *lines)
{
    if (!look->backend->read_only && !text_empty(look->session->job_id))
        kept_run_write(look->backend->state_dir, look->session, lines, NULL);
}

static void end_run(const struct look *look, const struct command_marks *marks, const cJSON *lines,
                    enum job_outcome outcome, const char *reason)
{
    struct session_run *run = &look->session->run;
    run->state = RUN_STATE_ENDED;
    run->outcome = outcome;
    run->started_at = marks->started_at ? marks->started_at : run->started_at;
    run->ended_at = marks->ended_at ? marks->ended_at : look->now;
    if (outcome == OUTCOME_SUCCEEDED) {
        run->exit_code = 0;
        return;
    }
    if (outcome == OUTCOME_FAILED) {
        run->exit_code = marks->exit_code;
        run->failed_rank = marks->failed_rank;
    }
    free(run->cause);
    run->cause = run_cause(look->config, look->backend->driver->session_extras.commands, run, lines, reason);
}

static void stop_rank(void *context, size_t rank)
{
    const struct look *look = context;
    const struct session *session = look->session;
    const struct driver *driver = look->backend->driver;
    const struct place *place = &session->places.items[rank];
    if (!place->running)
        return;
    char *script =
        text_format("gpudeck_token=%s\n%s%s", session->token, driver->session_extras.commands->find_inbox, run_stop_sh);
    struct run run = {.timeout_ms = STOP_PATIENCE_MS};
    conduit_run(look->backend, session->job_id, place, WORDS("sh", "-c", script, "sh", session->run.id), &run,
                look->cancel, NULL);
    run_clear(&run);
    free(script);
}

/* Holders that cannot reach each other need a client to tell them. */
static void stop_other_ranks(const struct look *look)
{
    if (!look->backend->read_only && !look->backend->driver->session_extras.commands->has_one_holder)
        parallel_for(look->session->places.count, stop_rank, (void *)look);
}

static void judge_handed_command(const struct look *look, const cJSON *lines, bool was_replaced)
{
    struct session *session = look->session;
    struct command_marks marks = command_marks_read(lines, session->run.id, session->request.nodes);
    bool has_one_holder = look->backend->driver->session_extras.commands->has_one_holder;
    bool is_final = command_marks_are_final(&marks, has_one_holder);
    if (!is_final && !was_replaced)
        return;
    if (!marks.succeeded && !session->run.releases)
        stop_other_ranks(look);
    if (!is_final)
        end_run(look, &marks, lines, OUTCOME_PREEMPTED, session->replacement.cause);
    else if (!cancel_fired(look->cancel)) /* else the next look stops them */
        end_run(look, &marks, lines, marks.succeeded ? OUTCOME_SUCCEEDED : OUTCOME_FAILED, NULL);
}

/* With its words as the reason. */
static enum session_end end_by_run(const struct session_run *run, char **reason)
{
    char *text = session_run_text(run);
    free(*reason);
    *reason = text_format("its command %s", text);
    free(text);
    if (run->outcome == OUTCOME_PREEMPTED)
        return END_PREEMPTED;
    return run->outcome == OUTCOME_SUCCEEDED ? END_RELEASED : END_FAILED;
}

bool look_follow_run(const struct look *look, bool was_replaced)
{
    struct session *session = look->session;
    struct session_run *run = &session->run;
    bool is_submitted = session->request.command.count;
    if (run->state == RUN_STATE_WAITING && session->state == SESSION_READY && !session->request.sync_from) {
        run->state = RUN_STATE_RUNNING;
        run->started_at = session->ready_at;
    }
    if (session_run_is_live(run) && look->run_log) {
        cJSON *lines = known_lines(look);
        if (!is_submitted)
            judge_handed_command(look, lines, was_replaced);
        keep(look, lines);
        cJSON_Delete(lines);
    }
    /* New pods know nothing of the command, and so would hold on until the deadline. */
    bool is_overdue = run->outcome == OUTCOME_PREEMPTED || look->now - run->ended_at > HOLDER_ENDS_WITHIN_SECONDS;
    if (run->state != RUN_STATE_ENDED || !run->releases || !is_overdue || session->state == SESSION_RELEASING)
        return true;
    char *reason = NULL;
    enum session_end end = end_by_run(run, &reason);
    look_begin_ending(look, end, reason);
    free(reason);
    return look_send_release(look);
}

void look_keep_run_log(const struct look *look)
{
    if (!look->run_log || !session_run_is_live(&look->session->run))
        return;
    cJSON *lines = known_lines(look);
    keep(look, lines);
    cJSON_Delete(lines);
}

static enum job_outcome outcome_at_end(const struct look *look, const struct command_marks *marks)
{
    static const enum job_outcome by_end[] = {[END_EXPIRED] = OUTCOME_EXPIRED,
                                              [END_PREEMPTED] = OUTCOME_PREEMPTED,
                                              [END_FAILED] = OUTCOME_FAILED,
                                              [END_RELEASED] = OUTCOME_CANCELLED,
                                              [END_DROPPED] = OUTCOME_NONE};
    const struct session *session = look->session;
    enum job_outcome of_job = look->holder.outcome;
    if (marks->succeeded)
        return OUTCOME_SUCCEEDED;
    if (of_job == OUTCOME_EXPIRED || of_job == OUTCOME_PREEMPTED)
        return of_job;
    /* A scheduler may signal a command before the script around it, which takes that end for a failure. */
    bool has_failed_rank = marks->failed_rank >= 0 && marks->exit_code != STATUS_OF_SIGTERM;
    if (of_job == OUTCOME_FAILED || has_failed_rank || marks->never_started)
        return OUTCOME_FAILED;
    if (of_job == OUTCOME_SUCCEEDED && session->request.command.count && session->end == END_RELEASED)
        return OUTCOME_SUCCEEDED;
    /* A job that was gone before anyone looked may have ended in any way, unless its log shows that it was stopped. */
    if (look->was_gone_unseen && !marks->ended_at)
        return OUTCOME_NONE;
    int64_t ttl = session->request.ttl;
    if (look->was_gone_unseen && ttl > 0 && marks->started_at && marks->ended_at - marks->started_at >= ttl)
        return OUTCOME_EXPIRED;
    return by_end[session->end];
}

static const char *reason_at_end(const struct look *look, const struct command_marks *marks, enum job_outcome outcome)
{
    const struct session *session = look->session;
    if (marks->never_started)
        return "its checkout did not arrive in time";
    if (outcome == OUTCOME_NONE)
        return "its job is gone, and no log of it says how";
    if (outcome == OUTCOME_EXPIRED)
        return "its deadline passed";
    return text_or(session->replacement.next_cause, session->reason);
}

static void end_session_with_run(const struct look *look)
{
    struct session *session = look->session;
    const struct session_run *run = &session->run;
    bool by_itself = run->outcome == OUTCOME_SUCCEEDED || run->outcome == OUTCOME_FAILED;
    if (!run->releases)
        return;
    if (run->outcome == OUTCOME_EXPIRED && session->end != END_EXPIRED) {
        session->end = END_EXPIRED;
        text_assign(&session->reason, run->cause);
    }
    if (!session->ready_at)
        session->ready_at = run->started_at;
    if (by_itself && (run->started_at || run->outcome == OUTCOME_SUCCEEDED))
        session->end = end_by_run(run, &session->reason);
}

static void discover_run(const struct look *look)
{
    struct session_run *run = &look->session->run;
    char *id = command_marks_final_id(look->run_log);
    if (id && !text_equal(id, run->id))
        session_run_begin(run, id, NULL, true);
    free(id);
}

bool look_conclude_run(const struct look *look)
{
    struct session *session = look->session;
    discover_run(look);
    if (!session_run_is_live(&session->run)) {
        end_session_with_run(look);
        return true;
    }
    cJSON *lines = known_lines(look);
    struct command_marks marks = command_marks_read(lines, session->run.id, session->request.nodes);
    bool is_explained = marks.succeeded || marks.failed_rank >= 0 || marks.never_started;
    bool by_itself = look->holder.outcome == OUTCOME_SUCCEEDED || look->holder.outcome == OUTCOME_FAILED;
    bool awaits_lines = by_itself && !is_explained && llabs(look->now - look->holder.ended_at) <= LATE_LINES_SECONDS;
    if (!awaits_lines) {
        enum job_outcome outcome = outcome_at_end(look, &marks);
        end_run(look, &marks, lines, outcome, reason_at_end(look, &marks, outcome));
        if (look->holder.ended_at && !is_explained)
            session->run.ended_at = look->holder.ended_at;
        end_session_with_run(look);
        keep(look, lines);
    }
    cJSON_Delete(lines);
    return !awaits_lines;
}
