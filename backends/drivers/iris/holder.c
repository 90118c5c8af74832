#include "backends/drivers/iris/holder.h"

#include "backends/drivers/iris/submission.h"
#include "backends/drivers/kube/kubectl.h"
#include "backends/io/clock.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Running holders are found by this word and talked to through these files, so neither may ever change. */
#define HOLDER_WORD "gpudeck-holder"
#define HOLDER_FOLDER "/tmp/gpudeck-"
#define LATEST_DEADLINE (INT64_C(1) << 36)

enum {
    EXEC_SECONDS = 20,
    NOT_READY = 3,
    CLOCK_SKEW_SECONDS = 300,
    /* Iris counts a deleted pod as a failure if it sees it end, and a failed set-up should not go round for long. */
    FAILURE_RETRIES = 2,
};

/* Takes the token and a deadline (0: none). It must not exit 0 on a signal: Iris would take an eviction for success and
 * never replace the pod. A replacement that starts past its deadline waits 15 minutes to be told a later one. */
static const char HOLDER[] = "folder=" HOLDER_FOLDER "$1-${IRIS_TASK_ID##*/} deadline=$2\n"
                             "trap 'exit 143' TERM INT\n"
                             "now=$(date +%s)\n"
                             "[ $deadline -eq 0 ] || [ $deadline -gt $now ] || deadline=$((now + 900))\n"
                             "echo 'iris dev holder ready'\n"
                             "while :; do\n"
                             "  [ -d \"$folder\" ] || mkdir -p \"$folder\"\n"
                             "  read -r told <\"$folder/deadline\"\n"
                             "  case $told in ''|*[!0-9]*) ;; *) deadline=$told ;; esac\n"
                             "  [ $deadline -ne 0 ] && [ \"$(date +%s)\" -ge $deadline ] && break\n"
                             "  sleep 1 & wait $!\n"
                             "done 2>/dev/null\n"
                             "echo 'gpudeck: the deadline has passed'";

/* Takes the folder's suffix, a deadline or "", and `move` to replace one told earlier. Prints the one in force. The
 * folder exists once set-up has ended, since only then does the holder run. */
static const char TELL[] = "cd " HOLDER_FOLDER "\"$1\" 2>/dev/null || exit 3\n"
                           "if [ -n \"$2\" ] && { [ \"$3\" = move ] || [ ! -s deadline ]; }; then\n"
                           "  echo \"$2\" >\"$2.$3\" && mv -f \"$2.$3\" deadline || exit\n"
                           "fi\n"
                           "[ ! -s deadline ] || cat deadline";

const char *holder_session_name(const char *job_id)
{
    const char *name = *job_id ? strchr(job_id + 1, '/') : NULL;
    if (!name || !text_starts(name + 1, HOLDER_PREFIX) || strchr(name + 1, '/'))
        return NULL;
    name += 1 + strlen(HOLDER_PREFIX);
    return *name ? name : NULL;
}

char *holder_derive_token(const char *text)
{
    char *salted = text_format("iris %s", text);
    char *token = text_format("%016" PRIx64 "%016" PRIx64, text_hash(text), text_hash(salted));
    free(salted);
    return token;
}

/* NULL for a job that gpudeck did not start. */
static const char *carried_token(const cJSON *reply)
{
    const cJSON *argv = json_get(reply, "request.entrypoint.runCommand.argv");
    const char *token = json_text(cJSON_GetArrayItem(argv, 4), "");
    return text_equal(json_text(cJSON_GetArrayItem(argv, 3), ""), HOLDER_WORD) && session_token_valid(token) ? token
                                                                                                             : NULL;
}

char *iris_holder_token(const cJSON *reply)
{
    if (carried_token(reply))
        return xstrdup(carried_token(reply));
    char *identity =
        text_format("%s %" PRId64, json_text(reply, "job.jobId"), json_int(reply, "job.submittedAt.epochMs", 0));
    char *token = holder_derive_token(identity);
    free(identity);
    return token;
}

void holder_describe(struct session *session, const char *config_file, const char *priority)
{
    strlist_clear(&session->details);
    strlist_addf(&session->details, "Config: %s", text_or(config_file, "none"));
    strlist_addf(&session->details, "Priority: %s", priority);
}

bool iris_submit(struct backend *backend, struct session *session, const struct cancel *cancel, struct error *err)
{
    const struct request *request = &session->request;
    const char *level = submission_gang_level(request->gpu_variant, request->nodes);
    holder_describe(session, json_text(backend->settings, "config"), submission_priority(request->options));
    if (level)
        strlist_addf(&session->details, "Coscheduling: %s", level);

    char *name = text_format(HOLDER_PREFIX "%s", request->name);
    char *deadline = text_format("%" PRId64, request->ttl > 0 ? clock_unix() + request->timeout + request->ttl : 0);
    struct job_spec spec = {
        .name = name,
        .argv = WORDS("sh", "-c", HOLDER, HOLDER_WORD, session->token, deadline),
        .gpu_variant = request->gpu_variant,
        .nodes = request->nodes,
        .gpus_per_node = request->gpus_per_node,
        .options = request->options,
    };
    char *job_id = submission_send(backend, &spec, FAILURE_RETRIES, cancel, err);
    bool ok = job_id;
    if (ok)
        text_assign(&session->job_id, job_id);
    free(job_id);
    free(deadline);
    free(name);
    return ok;
}

/* A file of dev_gpu.py names a pod, which belongs to one job alone. Older controllers report none; there, the job must
 * be older than the file. */
static bool is_job_of_file(const struct backend *backend, const struct session *session, const cJSON *reply, bool *same,
                           const struct cancel *cancel, struct error *err)
{
    const char *pod = json_text(session->driver_data, "script_pod");
    char *task_id = text_format("%s/0", session->job_id);
    cJSON *task = iris_call(backend, "GetTaskStatus", iris_ask("taskId", task_id), cancel, err);
    bool names_pods = false, ok = task;
    *same = false;
    JSON_EACH (attempt, json_get(task, "task.attempts")) {
        names_pods = names_pods || (*pod && *json_text(attempt, "podName"));
        *same = *same || (*pod && text_equal(pod, json_text(attempt, "podName")));
    }
    if (!names_pods)
        *same = (iris_time(reply, "job.startedAt") || !*pod) &&
                iris_time(reply, "job.submittedAt") <= session->requested_at + CLOCK_SKEW_SECONDS;
    cJSON_Delete(task);
    free(task_id);
    return ok;
}

/* Sets *found to the iris_job_get reply for `job_id` if that is the session's holder, else to NULL. */
static bool get_if_holder(const struct backend *backend, const struct session *session, const char *job_id,
                          cJSON **found, const struct cancel *cancel, struct error *err)
{
    struct error problem = {0};
    *found = iris_job_get(backend, job_id, cancel, &problem);
    if (!*found)
        return problem.kind == ERR_NOT_FOUND || error_set(err, problem.kind, "%s", problem.message);
    char *token = iris_holder_token(*found);
    bool same = text_equal(token, session->token), ok = true;
    if (!same && !carried_token(*found) && json_key(session->driver_data, "script_pod"))
        ok = is_job_of_file(backend, session, *found, &same, cancel, err);
    if (!ok || !same) {
        cJSON_Delete(*found);
        *found = NULL;
    }
    free(token);
    return ok;
}

static bool find_holder(const struct backend *backend, const struct session *session, cJSON **found,
                        const struct cancel *cancel, struct error *err)
{
    *found = NULL;
    if (!text_empty(session->job_id))
        return get_if_holder(backend, session, session->job_id, found, cancel, err);
    /* The controller may have put the login in place of the owner that was asked for. */
    char *ending = text_format("/" HOLDER_PREFIX "%s", session->request.name);
    cJSON *jobs = cJSON_CreateArray();
    bool ok = iris_jobs_list(backend, iris_ask("nameFilter", ending), jobs, cancel, err);
    JSON_EACH (job, jobs)
        if (ok && !*found && text_ends(json_text(job, "jobId"), ending))
            ok = get_if_holder(backend, session, json_text(job, "jobId"), found, cancel, err);
    cJSON_Delete(jobs);
    free(ending);
    return ok;
}

/* One look at a holder, and one message to its pods. */
struct visit {
    const struct backend *backend;
    const struct session *session;
    const struct cancel *cancel;
    struct job_status *status;
    bool ours; /* runs HOLDER */
    int *attempts;
    char deadline[24];
    bool move;
};

static bool look(struct visit *visit, struct error *err)
{
    const struct session *session = visit->session;
    cJSON *reply;
    job_status_clear(visit->status);
    if (!find_holder(visit->backend, session, &reply, visit->cancel, err))
        return false;
    char *expected = text_format("/%s/" HOLDER_PREFIX "%s", session->owner, session->request.name);
    const char *job_id = text_or(json_text(reply, "job.jobId"), text_or(session->job_id, expected));
    visit->ours = carried_token(reply);
    bool ok = iris_job_examine(visit->backend, job_id, reply, visit->ours || !reply ? session->token : NULL,
                               visit->status, &visit->attempts, visit->cancel, err);
    if (visit->ours && visit->status->outcome == OUTCOME_SUCCEEDED)
        visit->status->outcome = OUTCOME_EXPIRED;
    free(expected);
    cJSON_Delete(reply);
    return ok;
}

static bool run_by_controller(const struct visit *visit, size_t rank, const struct strlist *argv, struct run *run,
                              struct error *err)
{
    char *task_id = text_format("%s/%zu", visit->status->job_id, rank);
    cJSON *request = iris_ask("taskId", task_id);
    json_set_strings(request, "command", argv);
    json_set_count(request, "timeoutSeconds", EXEC_SECONDS);
    cJSON *reply = iris_call(visit->backend, "ExecInContainer", request, visit->cancel, err);
    bool ok = reply;
    run->status = *json_text(reply, "error") || json_int(reply, "exitCode", 0) < 0 ? 1 : iris_count(reply, "exitCode");
    strbuf_puts(&run->out, json_text(reply, "stdout"));
    strbuf_puts(&run->err, text_or(json_text(reply, "error"), json_text(reply, "stderr")));
    cJSON_Delete(reply);
    free(task_id);
    return ok;
}

/* The controller goes first, since each kubectl takes 55 MB. */
static bool run_on_rank(const struct visit *visit, size_t rank, const struct strlist *argv, struct run *run,
                        struct error *err)
{
    struct kube_client *kube = iris_kube(visit->backend, NULL);
    bool ok = run_by_controller(visit, rank, argv, run, err);
    if (!kube || (ok && (run->status == 0 || run->status == NOT_READY)))
        return ok;
    struct command command = {0};
    run_clear(run);
    *run = (struct run){.timeout_ms = EXEC_SECONDS * 1000};
    ok = kubectl_exec(kube, &visit->status->places.items[rank], strlist_words(argv), ENTER_OUTPUT, &command, err) &&
         child_run(&command, run, visit->cancel, err);
    command_clear(&command);
    return ok;
}

/* ERR_CONFLICT while set-up runs. */
static bool tell(const struct visit *visit, size_t rank, struct error *err)
{
    char *suffix = text_format("%s-%zu:%d", visit->session->token, rank, visit->attempts[rank]);
    struct strlist argv = {0};
    struct run run = {0};
    STRLIST_ADD(&argv, "sh", "-c", TELL, "sh", suffix, visit->deadline, visit->move ? "move" : "keep");
    bool ok = run_on_rank(visit, rank, &argv, &run, err);
    int64_t in_force = strtoll(strbuf_text(&run.out), NULL, 10);
    if (ok && run.status == NOT_READY)
        ok = error_set(err, ERR_CONFLICT, "node %zu is still setting up; `gpudeck logs %s -f` shows how far it is",
                       rank, visit->status->job_id);
    else if (ok && (run.status || (*visit->deadline && in_force <= 0)))
        ok = error_set(err, ERR_UNREACHABLE, "node %zu does not answer: %s", rank, strbuf_text(&run.err));
    if (ok && rank == 0)
        visit->status->expires_at = CLAMP(in_force, 0, LATEST_DEADLINE);
    run_clear(&run);
    strlist_clear(&argv);
    free(suffix);
    return ok;
}

static bool was_ready(const struct visit *visit, size_t rank)
{
    const struct places *before = &visit->session->places;
    return visit->session->state == SESSION_READY && rank < before->count &&
           text_equal(before->items[rank].pod, visit->status->places.items[rank].pod);
}

/* Rank 0 is always asked, for the deadline that another machine may have moved. */
static bool check_rank(void *context, size_t rank, struct error *err)
{
    const struct visit *visit = context;
    bool known = was_ready(visit, rank);
    return (known && rank > 0) || tell(visit, rank, err) || (known && err->kind != ERR_CANCELLED);
}

bool iris_observe(struct backend *backend, const struct session *session, struct job_status *status,
                  const struct cancel *cancel, struct error *err)
{
    struct visit visit = {.backend = backend, .session = session, .cancel = cancel, .status = status};
    struct error problem = {0};
    if (session->ready_at && session->expires_at > 0 && !backend->read_only)
        snprintf(visit.deadline, sizeof visit.deadline, "%" PRId64, session->expires_at);
    bool ok = look(&visit, err);
    if (ok && visit.ours && status->phase == PHASE_RUNNING &&
        !iris_for_each(status->places.count, check_rank, &visit, &problem)) {
        char *reason = text_format("%s%s%s", text_or(status->reason, ""), status->reason ? "; " : "",
                                   problem.kind == ERR_CONFLICT ? "setting up the workspace" : problem.message);
        free(status->reason);
        status->reason = reason;
        status->phase = PHASE_STARTING;
        ok = problem.kind != ERR_CANCELLED || error_set(err, problem.kind, "%s", problem.message);
    }
    free(visit.attempts);
    return ok;
}

static bool tell_later_rank(void *context, size_t index, struct error *err)
{
    return tell(context, index + 1, err);
}

bool iris_set_deadline(struct backend *backend, const struct session *session, int64_t expires_at,
                       const struct cancel *cancel, struct error *err)
{
    struct job_status status = {0};
    struct visit visit = {.backend = backend, .session = session, .cancel = cancel, .status = &status, .move = true};
    snprintf(visit.deadline, sizeof visit.deadline, "%" PRId64, expires_at);
    bool ok = look(&visit, err);
    if (ok && status.phase != PHASE_RUNNING)
        ok = error_set(err, ERR_CONFLICT, "not every node is running (%s), so not all can be told the deadline",
                       text_or(status.reason, job_phase_name(status.phase)));
    else if (ok && !visit.ours)
        ok = error_set(err, ERR_FORBIDDEN, "%s was started by dev_gpu.py, whose holders know no deadline",
                       status.job_id);
    /* Rank 0 last: its deadline is the one read back, so it must be one that every pod has. */
    ok = ok && iris_for_each(status.places.count - 1, tell_later_rank, &visit, err) && tell(&visit, 0, err);
    free(visit.attempts);
    job_status_clear(&status);
    return ok;
}

bool iris_release(struct backend *backend, const struct session *session, const struct cancel *cancel,
                  struct error *err)
{
    cJSON *found;
    bool ok = find_holder(backend, session, &found, cancel, err) &&
              (!found || iris_job_terminate(backend, json_key(found, "job"), cancel, err));
    cJSON_Delete(found);
    return ok;
}
