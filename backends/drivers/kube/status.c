#include "backends/drivers/kube/status.h"

#include "backends/base/sort.h"
#include "backends/drivers/kube/objects.h"
#include "backends/drivers/kube/resources.h"
#include "backends/drivers/kube/runs.h"

#include <stdlib.h>
#include <string.h>

#define INDEX_NOTE "batch.kubernetes.io/job-completion-index"

enum { POD_CREATION_SECONDS = 2 };

static bool in_phase(const cJSON *pod, const char *phase)
{
    return text_equal(json_text(pod, "status.phase"), phase);
}

static bool is_live(const cJSON *pod)
{
    return pod && !kube_pod_is_over(pod) && !kube_is_deleted(pod);
}

static bool is_placed(const cJSON *pod)
{
    return *json_text(pod, "spec.nodeName");
}

/* The one that has the GPUs, else the one that kubectl would choose. */
static const char *main_container(const cJSON *pod)
{
    const cJSON *containers = json_get(pod, "spec.containers");
    JSON_EACH (container, containers)
        if (kube_gpus_in(json_get(container, "resources.limits")))
            return json_text(container, "name");
    return text_or(kube_annotation(pod, "kubectl.kubernetes.io/default-container"),
                   json_text(json_first(containers), "name"));
}

static const cJSON *main_state(const cJSON *pod)
{
    JSON_EACH (container, json_get(pod, "status.containerStatuses"))
        if (text_equal(json_text(container, "name"), main_container(pod)))
            return json_get(container, "state");
    return NULL;
}

static bool is_running(const cJSON *pod)
{
    return is_live(pod) && in_phase(pod, "Running") && json_get(main_state(pod), "running");
}

/* Live pods first, then the newest. */
static int by_relevance(const cJSON *a, const cJSON *b)
{
    if (is_live(a) != is_live(b))
        return is_live(a) ? -1 : 1;
    return is_live(a) ? 0
                      : strcmp(json_text(b, "metadata.creationTimestamp"), json_text(a, "metadata.creationTimestamp"));
}

static int by_relevance_then_name(const void *left, const void *right)
{
    const cJSON *a = *(const cJSON *const *)left, *b = *(const cJSON *const *)right;
    bool a_lost = !is_live(a) && !in_phase(a, "Succeeded"), b_lost = !is_live(b) && !in_phase(b, "Succeeded");
    if (a_lost != b_lost)
        return a_lost - b_lost;
    int order = a_lost ? by_relevance(a, b) : 0;
    return order ? order : text_compare_natural(json_text(a, "metadata.name"), json_text(b, "metadata.name"));
}

struct ranks {
    const cJSON **pods; /* by rank; NULL where there is none */
    size_t count;
};

static int64_t index_of(const cJSON *pod)
{
    int64_t index = -1;
    return text_to_int(kube_annotation(pod, INDEX_NOTE), &index) && index >= 0 ? index : -1;
}

/* An Indexed Job says which pod is which rank; other pods are ranked by name. */
static struct ranks rank_pods(const cJSON *job, const cJSON *pods)
{
    size_t pod_count = (size_t)cJSON_GetArraySize(pods), live = 0, size = job ? (size_t)kube_job_size(job) : 0;
    struct ranks ranks = {xcalloc(MAX(pod_count, size) + 1, sizeof(cJSON *))};
    bool indexed = !*kube_label(json_first(pods), "jobset.sigs.k8s.io/jobset-name");
    JSON_EACH (pod, pods) {
        indexed &= index_of(pod) >= 0 && index_of(pod) < (int64_t)(job ? size : pod_count);
        live += is_live(pod) || (!job && in_phase(pod, "Succeeded"));
    }
    JSON_EACH (pod, pods) {
        size_t rank = indexed ? (size_t)index_of(pod) : ranks.count;
        if (!ranks.pods[rank] || by_relevance(pod, ranks.pods[rank]) < 0)
            ranks.pods[rank] = pod;
        ranks.count = MAX(ranks.count, rank + 1);
    }
    if (!indexed)
        stable_sort(ranks.pods, ranks.count, sizeof(cJSON *), by_relevance_then_name);
    if (job)
        ranks.count = MAX(size, indexed ? 0 : live);
    else if (!indexed && live)
        ranks.count = live;
    return ranks;
}

static void add_place(struct places *places, const cJSON *pod)
{
    struct place place = {
        .node = (char *)json_text(pod, "spec.nodeName"),
        .pod = (char *)json_text(pod, "metadata.name"),
        .address = (char *)json_text(pod, "status.podIP"),
        .scope = (char *)json_text(pod, "metadata.namespace"),
        .container = (char *)main_container(pod),
        .gpus = kube_pod_gpus(json_get(pod, "spec")),
        .running = is_running(pod),
    };
    places_add(places, &place);
}

static void keep_first_reason(struct job_status *status, const cJSON *pod)
{
    if (!pod || !text_empty(status->reason))
        return;
    free(status->reason);
    status->reason = kube_pod_reason(pod);
}

static void judge_active(const cJSON *job, struct ranks ranks, struct job_status *status)
{
    size_t placed = 0, running = 0;
    text_assign(&status->reason, kube_job_reason(job));
    for (size_t rank = 0; rank < ranks.count; rank++) {
        const cJSON *pod = ranks.pods[rank];
        bool done = kube_pod_has_succeeded(pod), has_node = done || (is_live(pod) && is_placed(pod));
        placed += has_node;
        running += done || is_running(pod);
        if (!has_node)
            keep_first_reason(status, pod);
        status->running_since = MAX(status->running_since, kube_time(main_state(pod), "running.startedAt"));
    }
    for (size_t rank = 0; rank < ranks.count; rank++)
        keep_first_reason(status, ranks.pods[rank]);
    bool suspended = json_bool(job, "spec.suspend", false);
    status->withdrawn = suspended && *kube_annotation(job, KUBE_WITHDRAWN_NOTE);
    status->half_placed = !suspended && placed && placed < ranks.count && !*kube_label(job, KUEUE_QUEUE_LABEL);
    status->placed = (int64_t)placed;
    if (suspended || !ranks.count || placed < ranks.count)
        status->phase = PHASE_QUEUED;
    else
        status->phase = running < ranks.count ? PHASE_STARTING : PHASE_RUNNING;
    if (status->phase != PHASE_RUNNING)
        status->running_since = 0;
}

enum job_outcome kube_pod_outcome(const cJSON *pod)
{
    if (text_equal(json_text(pod, "status.reason"), "DeadlineExceeded"))
        return OUTCOME_EXPIRED;
    /* Before 1.26 no condition marks a pod that its node evicted. One that passed its own limits has failed. */
    bool lacked_room = text_equal(json_text(pod, "status.reason"), "Evicted") &&
                       text_starts(json_text(pod, "status.message"), "The node ");
    if (lacked_room || kube_condition(pod, "DisruptionTarget", true))
        return OUTCOME_PREEMPTED;
    if (kube_is_deleted(pod))
        return OUTCOME_CANCELLED;
    return in_phase(pod, "Failed") ? OUTCOME_FAILED : OUTCOME_SUCCEEDED;
}

static void judge_outcome(const cJSON *job, const cJSON *pods, struct job_status *status)
{
    /* The pod that failed by itself says more than those that were stopped after it. */
    const cJSON *culprit = NULL;
    JSON_EACH (pod, pods) {
        status->ended_at = MAX(status->ended_at, kube_time(main_state(pod), "terminated.finishedAt"));
        if (kube_pod_outcome(pod) != OUTCOME_SUCCEEDED && (!culprit || kube_pod_outcome(culprit) == OUTCOME_CANCELLED))
            culprit = pod;
    }
    const cJSON *failure = kube_condition(job, "FailureTarget", true);
    if (!failure)
        failure = kube_condition(job, "Failed", true);
    status->ended_at = MAX(status->ended_at, kube_time(failure, "lastTransitionTime"));
    if (text_equal(json_text(failure, "reason"), "DeadlineExceeded")) {
        status->outcome = OUTCOME_EXPIRED;
    } else if (job && !failure) {
        status->outcome = kube_job_is_over(job) ? OUTCOME_SUCCEEDED : OUTCOME_CANCELLED;
    } else {
        status->outcome = culprit ? kube_pod_outcome(culprit) : OUTCOME_SUCCEEDED;
        if (failure && status->outcome != OUTCOME_PREEMPTED)
            status->outcome = OUTCOME_FAILED;
        keep_first_reason(status, culprit);
    }
    if (!text_empty(status->reason))
        return;
    if (failure)
        text_assign(&status->reason, json_text(failure, "message"));
    else
        text_assign(&status->reason, kube_is_deleted(job) ? "deleted" : "");
}

void kube_judge(const cJSON *job, const cJSON *pods, struct job_status *status)
{
    job_status_clear(status);
    const cJSON *head = job ? job : json_first(pods);
    if (!head)
        return;
    status->job_id = job ? kube_job_id(job) : kube_pod_job_id(head);
    status->owner = kube_owner(head);
    if (job && text_starts(status->owner, "ns/") && json_first(pods)) {
        free(status->owner);
        status->owner = kube_owner(json_first(pods));
    }
    status->submitted_at = kube_time(head, "metadata.creationTimestamp");
    status->expires_at = kube_job_deadline(job);

    bool any_live = false, holding = false;
    int64_t restarts = 0, failures = json_int(job, "status.failed", 0);
    JSON_EACH (pod, pods) {
        any_live |= is_live(pod);
        holding |= !kube_pod_is_over(pod);
        JSON_EACH (container, json_get(pod, "status.containerStatuses"))
            restarts = MAX(restarts, json_int(container, "restartCount", 0));
    }
    struct ranks ranks = rank_pods(job, pods);
    for (size_t rank = 0; rank < ranks.count; rank++)
        add_place(&status->places, ranks.pods[rank]);
    if (job ? kube_job_is_over(job) || kube_is_deleted(job) : !any_live) {
        status->phase = holding || kube_is_deleted(head) ? PHASE_STOPPING : PHASE_ENDED;
        judge_outcome(job, pods, status);
        failures = MIN(failures, json_int(job, "spec.backoffLimit", 0)); /* the last failure led to no new attempt */
    } else {
        judge_active(job, ranks, status);
    }
    status->attempt = (int)CLAMP(MAX(restarts, failures), 0, INT32_MAX);
    free(ranks.pods);
}

cJSON *kube_find_workload(struct backend *backend, const char *namespace, const char *job_id,
                          const struct cancel *cancel)
{
    char *api = kube_kueue_api(kube_client_of(backend), cancel, NULL);
    cJSON *workloads = api ? kube_find(backend, api, namespace, "workloads", NULL, cancel, NULL) : NULL, *found = NULL;
    JSON_EACH (workload, workloads) {
        char *id = kube_workload_job_id(workload), *run = kube_workload_run_id(workload);
        bool is_its = text_equal(id, job_id) || text_equal(run, job_id);
        if (!found && is_its && !kube_condition(workload, "Finished", true))
            found = cJSON_Duplicate(workload, true);
        free(run);
        free(id);
    }
    cJSON_Delete(workloads);
    free(api);
    return found;
}

static void ask_kueue(struct backend *backend, const cJSON *member, struct job_status *status,
                      const struct cancel *cancel)
{
    cJSON *workload = kube_find_workload(backend, json_text(member, "metadata.namespace"), status->job_id, cancel);
    char *reason = workload ? kube_workload_reason(workload) : NULL;
    if (!text_empty(reason))
        text_assign(&status->reason, reason);
    free(reason);
    cJSON_Delete(workload);
}

/* A quota or an admission rule that refuses the pods leaves only an event on the Job. */
static void ask_events(struct backend *backend, const cJSON *job, struct job_status *status,
                       const struct cancel *cancel)
{
    char *uid = http_escape(json_text(job, "metadata.uid"));
    char *query = text_format("events?fieldSelector=reason%%3DFailedCreate,involvedObject.uid%%3D%s", uid);
    cJSON *events = kube_find(backend, KUBE_CORE, json_text(job, "metadata.namespace"), query, NULL, cancel, NULL);
    /* The first stays the same from one look to the next, though each names another pod. */
    text_assign(&status->reason, json_text(json_first(events), "message"));
    cJSON_Delete(events);
    free(query);
    free(uid);
}

void kube_describe(struct backend *backend, const cJSON *job, const cJSON *pods, struct job_status *status,
                   const struct cancel *cancel)
{
    kube_judge(job, pods, status);
    int64_t skew = kube_clock_skew(kube_client_of(backend));
    status->life.clock_ahead = skew;
    int64_t *instants[] = {&status->submitted_at, &status->running_since, &status->ended_at, &status->expires_at};
    for (size_t i = 0; i < COUNT(instants); i++)
        *instants[i] -= *instants[i] ? skew : 0;
    if (status->phase != PHASE_QUEUED || status->withdrawn)
        return;
    const cJSON *pod = json_first(pods);
    if (json_bool(job, "spec.suspend", false) || json_get(pod, "spec.schedulingGates"))
        ask_kueue(backend, job ? job : pod, status, cancel);
    else if (job && text_empty(status->reason) && clock_unix() - status->submitted_at >= POD_CREATION_SECONDS)
        ask_events(backend, job, status, cancel);
}
