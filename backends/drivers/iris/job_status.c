/* How far a job is. On Kubernetes Iris calls a job running once its pods exist, and learns of their fate seconds late,
 * so the phase comes from the tasks and, where a kubeconfig allows, from the pods themselves. */
#include "backends/base/clock.h"
#include "backends/drivers/iris/jobs.h"
#include "backends/drivers/kube/objects.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { REASON_HEAD = 80, REASON_TAIL = 400, POD_IN_FLIGHT_SECONDS = 5 };

struct evidence {
    const char *job_id, *token;
    const cJSON *job, *tasks, *pods;
    bool sees_pods, ranks_end_alone;
};

static bool in_state(const cJSON *value, const char *state)
{
    return text_equal(json_text(value, "state"), state);
}

static bool is_active(const cJSON *task_or_attempt)
{
    return in_state(task_or_attempt, "TASK_STATE_ASSIGNED") || in_state(task_or_attempt, "TASK_STATE_BUILDING") ||
           in_state(task_or_attempt, "TASK_STATE_RUNNING");
}

static bool pod_counts(const struct evidence *seen, const cJSON *pod)
{
    JSON_EACH (word, json_key(iris_pod_task(pod), "command"))
        if (seen->token && strstr(json_text(word, ""), seen->token))
            return true;
    return !seen->token;
}

static bool pod_runs(const cJSON *pod)
{
    JSON_EACH (container, json_get(pod, "status.containerStatuses"))
        if (text_equal(json_text(container, "name"), TASK_CONTAINER) && json_get(container, "state.running"))
            return !json_get(pod, "metadata.deletionTimestamp");
    return false;
}

static const cJSON *pod_of(const struct evidence *seen, const cJSON *task, int rank)
{
    const char *name = json_text(task_attempt(task), "podName");
    JSON_EACH (pod, seen->pods) {
        int64_t attempt = json_int(json_key(json_get(pod, "metadata.labels"), "iris.attempt_id"), "", -1);
        if (*name ? text_equal(name, json_text(pod, "metadata.name"))
                  : attempt == json_int(task, "currentAttemptId", 0) && iris_pod_rank(seen->job_id, pod) == rank &&
                        pod_counts(seen, pod) && !kube_pod_is_over(pod))
            return pod;
    }
    return NULL;
}

/* An error may be a whole log's tail, with its kind at the start and its cause at the end. */
static void add_reason(struct strbuf *reason, const char *lead, const char *text)
{
    size_t length = strlen(text);
    if (!length || strstr(strbuf_text(reason), text))
        return;
    strbuf_printf(reason, "%s%s", reason->length ? "; " : "", lead);
    if (length > REASON_HEAD + REASON_TAIL)
        strbuf_printf(reason, "%.*s ... %s", REASON_HEAD, text, text + length - REASON_TAIL);
    else
        strbuf_puts(reason, text);
}

/* The latest attempt that ended by its own fault or its pod's, not because a sibling did. */
static const cJSON *last_casualty(const cJSON *tasks)
{
    const cJSON *latest = NULL;
    JSON_EACH (task, tasks)
        JSON_EACH (attempt, json_key(task, "attempts"))
            if ((in_state(attempt, "TASK_STATE_PREEMPTED") || in_state(attempt, "TASK_STATE_WORKER_FAILED") ||
                 in_state(attempt, "TASK_STATE_FAILED")) &&
                (!latest || iris_time(attempt, "finishedAt") > iris_time(latest, "finishedAt")))
                latest = attempt;
    return latest;
}

static const char *cause_of(const cJSON *attempt)
{
    return text_or(json_text(attempt, "error"), json_text(attempt, "terminalReason"));
}

static const char *why_not_running(const struct evidence *seen, const cJSON *task, const cJSON *pod)
{
    JSON_EACH (condition, json_get(pod, "status.conditions"))
        if (text_ends(json_text(condition, "type"), "Target") && text_equal(json_text(condition, "status"), "True"))
            return json_text(condition, "message"); /* Kubernetes' or Kueue's notice of eviction */
    if (json_get(pod, "metadata.deletionTimestamp"))
        return "its pod is being deleted";
    if (in_state(task, "TASK_STATE_SUCCEEDED") || kube_pod_is_over(pod))
        return "its task has ended";
    if (in_state(task, "TASK_STATE_RUNNING"))
        return pod ? "its container is not running" : "its pod is gone";
    if (!in_state(task, "TASK_STATE_PENDING"))
        return without_gate_preamble(json_text(task, "statusMessage"));
    return text_or(json_text(task, "statusMessage"),
                   text_or(json_text(task, "pendingReason"), json_text(seen->job, "pendingReason")));
}

static bool has_never_started(const cJSON *task, const cJSON *pod)
{
    const cJSON *attempt = task_attempt(task);
    if (json_int(task, "currentAttemptId", 0) > 0 || in_state(task, "TASK_STATE_RUNNING"))
        return false;
    if (!attempt)
        return in_state(task, "TASK_STATE_PENDING");
    return is_active(attempt) && !kube_pod_is_over(pod) && !text_equal(json_text(pod, "status.phase"), "Running");
}

static void note_restart(const cJSON *casualty, struct job_status *status, struct strbuf *reason)
{
    if (!casualty)
        return;
    bool preempted = in_state(casualty, "TASK_STATE_PREEMPTED");
    const char *cause = text_or(cause_of(casualty), "Iris gives no cause");
    struct strbuf text = {0};
    add_reason(&text, preempted ? "preempted: " : "", cause);
    status->life.restart_cause = strbuf_take(&text);
    add_reason(reason, preempted ? "restarted after preemption: " : "restarted: ", cause);
}

/* It borrows its texts. `attempt_id` stands for the pod of a task that runs on a worker. */
static struct place place_of(const struct backend *backend, const struct evidence *seen, const cJSON *task,
                             const cJSON *pod, const char *attempt_id)
{
    struct place place = {
        .gpus = (int)json_int(seen->job, "resources.device.gpu.count", 0),
        .running = in_state(task, "TASK_STATE_RUNNING") && (!seen->sees_pods || pod_runs(pod)),
    };
    if (!is_active(task))
        return place;
    const cJSON *attempt = task_attempt(task);
    bool has_pod = pod || *json_text(attempt, "podName");
    const char *node = text_or(json_text(attempt, "nodeName"), json_text(task, "workerId"));
    const char *name = text_or(json_text(pod, "metadata.name"), json_text(attempt, "podName"));
    place.node = (char *)(seen->sees_pods ? json_text(pod, "spec.nodeName") : node);
    place.pod = (char *)(has_pod || !*node ? name : attempt_id);
    place.address = (char *)json_text(pod, "status.podIP");
    if (has_pod) {
        place.scope = (char *)iris_namespace(backend);
        place.container = (char *)TASK_CONTAINER;
    }
    return place;
}

static void examine_live(const struct backend *backend, const struct evidence *seen, struct job_status *status,
                         struct strbuf *reason)
{
    note_restart(last_casualty(seen->tasks), status, reason);
    size_t unplaced = 0, waiting = 0, done = 0;
    bool holder_exited = false;
    JSON_EACH (task, seen->tasks) {
        const cJSON *pod = pod_of(seen, task, (int)status->places.count);
        char *id = text_format("%s:%d", json_text(task, "taskId"), (int)json_int(task, "currentAttemptId", 0));
        struct place place = place_of(backend, seen, task, pod, id);
        bool succeeded = in_state(task, "TASK_STATE_SUCCEEDED") || (seen->token && kube_pod_has_succeeded(pod));
        done += succeeded;
        /* A holder's first attempt exits only past its deadline, or if it started too late: the gang is over. */
        bool must_all_run = seen->token && !seen->ranks_end_alone;
        holder_exited |= must_all_run && succeeded && !json_int(task, "currentAttemptId", 0);
        status->life.never_ready |= has_never_started(task, pod);
        if (!place.running && (must_all_run || !succeeded)) {
            if (!waiting || (!unplaced && text_empty(place.node)))
                add_reason(reason, "", why_not_running(seen, task, pod));
            waiting++;
            unplaced += text_empty(place.node);
        }
        places_add(&status->places, &place);
        free(id);
        if (place.running && iris_time(task, "startedAt") > status->running_since)
            status->running_since = iris_time(task, "startedAt");
    }
    if (!status->places.count)
        add_reason(reason, "", json_text(seen->job, "pendingReason"));
    if (unplaced || !status->places.count)
        status->phase = PHASE_QUEUED;
    else
        status->phase = waiting ? PHASE_STARTING : PHASE_RUNNING;
    if (status->phase != PHASE_RUNNING)
        status->running_since = 0;
    if (holder_exited || (done && done == status->places.count)) {
        status->phase = PHASE_STOPPING;
        status->outcome = OUTCOME_SUCCEEDED;
        strbuf_clear(reason);
    }
}

static enum job_outcome outcome_of(const cJSON *job, const cJSON *casualty)
{
    if (in_state(job, "JOB_STATE_SUCCEEDED"))
        return OUTCOME_SUCCEEDED;
    if (strstr(json_text(job, "error"), "timeout exceeded"))
        return OUTCOME_EXPIRED;
    if (in_state(job, "JOB_STATE_KILLED"))
        return OUTCOME_CANCELLED;
    bool was_preempted = casualty ? in_state(casualty, "TASK_STATE_PREEMPTED")
                                  : iris_count(json_key(job, "taskStateCounts"), "preempted") > 0;
    return was_preempted ? OUTCOME_PREEMPTED : OUTCOME_FAILED;
}

struct iris_end iris_job_end(const cJSON *job, const cJSON *tasks)
{
    const cJSON *casualty = last_casualty(tasks);
    struct iris_end end = {outcome_of(job, casualty), UNKNOWN};
    struct strbuf cause = {0};
    if (end.outcome == OUTCOME_FAILED || end.outcome == OUTCOME_PREEMPTED)
        add_reason(&cause, "", cause_of(casualty));
    if (!cause.length || !text_equal(json_text(job, "error"), cause_of(casualty)))
        add_reason(&cause, "", json_text(job, "error"));
    end.cause = strbuf_take(&cause);
    int code = MAX(iris_count(casualty, "exitCode"), iris_count(job, "exitCode"));
    if (end.outcome == OUTCOME_SUCCEEDED)
        end.exit_code = 0;
    else if (end.outcome == OUTCOME_FAILED && code)
        end.exit_code = code;
    return end;
}

/* Without a kubeconfig: the controller's own list, which is some seconds old. */
static bool add_reported_pods(const struct backend *backend, const struct evidence *seen, struct strlist *left,
                              const struct cancel *cancel, struct error *err)
{
    struct strlist names = {0};
    JSON_EACH (task, seen->tasks)
        JSON_EACH (attempt, json_key(task, "attempts"))
            if (*json_text(attempt, "podName"))
                strlist_add(&names, json_text(attempt, "podName"));
    cJSON *reply = names.count ? iris_call(backend, "GetKubernetesClusterStatus", NULL, cancel, err) : NULL;
    JSON_EACH (pod, json_key(reply, "podStatuses"))
        if (strlist_has(&names, json_text(pod, "podName")))
            strlist_add(left, json_text(pod, "podName"));
    bool ok = reply || !names.count;
    cJSON_Delete(reply);
    strlist_clear(&names);
    return ok;
}

static bool examine_ended(const struct backend *backend, const struct evidence *seen, struct job_status *status,
                          struct strbuf *reason, const struct cancel *cancel, struct error *err)
{
    struct strlist left = {0};
    bool ok = seen->sees_pods || add_reported_pods(backend, seen, &left, cancel, err);
    bool in_flight = false;
    JSON_EACH (pod, seen->pods)
        if (pod_counts(seen, pod) && !kube_pod_is_over(pod))
            strlist_add(&left, json_text(pod, "metadata.name"));
    status->ended_at = iris_time(seen->job, "finishedAt");
    JSON_EACH (task, seen->tasks) {
        const cJSON *attempt = task_attempt(task);
        if (*json_text(attempt, "workerId") && !iris_time(attempt, "finishedAt") && !job_is_handed_over(seen->job))
            strlist_add(&left, json_text(task, "taskId"));
        else if (attempt && !*json_text(attempt, "podName") && !*json_text(attempt, "workerId"))
            in_flight = llabs(clock_unix() - status->ended_at) <= POD_IN_FLIGHT_SECONDS; /* perhaps being created */
    }
    if (left.count || in_flight)
        status->phase = PHASE_STOPPING;
    else
        status->phase = seen->job ? PHASE_ENDED : PHASE_ABSENT;
    if (seen->job) {
        struct iris_end end = iris_job_end(seen->job, seen->tasks);
        status->outcome = end.outcome;
        status->running_since = iris_time(seen->job, "startedAt");
        strbuf_puts(reason, end.cause);
        free(end.cause);
    }
    char *names = strlist_join(&left, ", ");
    add_reason(reason, "still running: ", names);
    free(names);
    strlist_clear(&left);
    return ok;
}

struct retried_tasks {
    const struct backend *backend;
    const struct cancel *cancel;
    cJSON **items;
    size_t count;
};

static bool fetch_attempts(void *context, size_t index, struct error *err)
{
    const struct retried_tasks *retried = context;
    cJSON *task = retried->items[index];
    cJSON *reply = iris_call(retried->backend, "GetTaskStatus", iris_ask("taskId", json_text(task, "taskId")),
                             retried->cancel, err);
    bool ok = reply;
    if (cJSON_IsArray(json_get(reply, "task.attempts")))
        json_set(task, "attempts", cJSON_Duplicate(json_get(reply, "task.attempts"), true));
    cJSON_Delete(reply);
    return ok;
}

/* The list of tasks leaves out the attempts that were preempted, and all but the latest to fail. */
static void complete_attempts(const struct backend *backend, cJSON *tasks, const struct cancel *cancel)
{
    struct retried_tasks retried = {backend, cancel};
    cJSON *task;
    cJSON_ArrayForEach (task, tasks) {
        bool is_complete = cJSON_GetArraySize(json_key(task, "attempts")) > json_int(task, "currentAttemptId", 0);
        if (cJSON_IsObject(task) && json_int(task, "currentAttemptId", 0) > 0 && !is_complete)
            *ARRAY_PUSH(retried.items, retried.count) = task;
    }
    /* Only an explanation is at stake. */
    iris_for_each(retried.count, fetch_attempts, &retried, &(struct error){0});
    free(retried.items);
}

static void add_history(const cJSON *task, size_t rank, struct strlist *history)
{
    JSON_EACH (attempt, json_key(task, "attempts")) {
        bool followed_sibling = in_state(attempt, "TASK_STATE_COSCHED_FAILED");
        if (is_active(attempt) || followed_sibling || !iris_time(attempt, "finishedAt"))
            continue;
        const char *node = text_or(json_text(attempt, "nodeName"), json_text(attempt, "workerId"));
        const char *state = json_text(attempt, "state");
        struct strbuf line = {0};
        strbuf_printf(&line, "task %zu, attempt %d%s%s: ", rank, iris_count(attempt, "attemptId"), *node ? " on " : "",
                      node);
        for (state += text_starts(state, "TASK_STATE_") ? strlen("TASK_STATE_") : 0; *state; state++)
            strbuf_printf(&line, "%c", *state == '_' ? ' ' : tolower((unsigned char)*state));
        strbuf_printf(&line, " at %s", clock_text(iris_time(attempt, "finishedAt")).text);
        add_reason(&line, "", cause_of(attempt));
        strlist_add(history, line.data);
        strbuf_clear(&line);
    }
}

bool iris_job_examine(const struct backend *backend, const char *job_id, const cJSON *reply,
                      const struct holder_traits *traits, struct job_status *status, int **attempts,
                      const struct cancel *cancel, struct error *err)
{
    struct evidence seen = {.job_id = job_id,
                            .token = traits->token,
                            .job = json_key(reply, "job"),
                            .ranks_end_alone = traits->ranks_end_alone};
    seen.sees_pods = kube_linked_client(backend, NULL) && !job_is_handed_over(seen.job);
    cJSON *listed = reply ? iris_call(backend, "ListTasks", iris_ask("jobId", job_id), cancel, err) : NULL;
    bool ok = listed || !reply;
    cJSON *pods = NULL;
    if (ok && seen.sees_pods) {
        pods = iris_job_pods(backend, job_id, cancel, err);
        ok = pods != NULL;
    }
    struct strbuf reason = {0};
    complete_attempts(backend, json_key(listed, "tasks"), cancel);
    seen.tasks = json_key(listed, "tasks");
    seen.pods = pods;
    if (ok && reply && iris_job_is_live(seen.job))
        examine_live(backend, &seen, status, &reason);
    else if (ok)
        ok = examine_ended(backend, &seen, status, &reason, cancel, err);

    size_t rank = 0;
    if (attempts)
        *attempts = xcalloc((size_t)cJSON_GetArraySize(seen.tasks) + 1, sizeof **attempts);
    JSON_EACH (task, seen.tasks) {
        int attempt = (int)json_int(task, "currentAttemptId", 0);
        status->attempt = MAX(status->attempt, attempt);
        if (attempts)
            (*attempts)[rank] = attempt;
        add_history(task, rank++, &status->history);
    }
    if (status->phase != PHASE_ABSENT) {
        status->job_id = xstrdup(job_id);
        status->owner = job_id_owner(job_id);
        status->submitted_at = iris_time(seen.job, "submittedAt");
        status->reason = reason.length ? strbuf_take(&reason) : NULL;
    }
    strbuf_clear(&reason);
    cJSON_Delete(pods);
    cJSON_Delete(listed);
    return ok;
}
