#include "backends/drivers/kube/objects.h"

#include "backends/base/clock.h"
#include "backends/base/memory.h"

#include <ctype.h>
#include <string.h>

enum { LARGEST_JOB = 100000 };

const char *kube_label(const cJSON *object, const char *key)
{
    return json_text(json_key(json_get(object, "metadata.labels"), key), "");
}

const char *kube_annotation(const cJSON *object, const char *key)
{
    return json_text(json_key(json_get(object, "metadata.annotations"), key), "");
}

int64_t kube_time(const cJSON *object, const char *path)
{
    return rfc3339_parse(json_text(object, path));
}

const cJSON *kube_condition(const cJSON *object, const char *type, bool holds)
{
    JSON_EACH (condition, json_get(object, "status.conditions"))
        if (text_equal(json_text(condition, "type"), type))
            return text_equal(json_text(condition, "status"), holds ? "True" : "False") ? condition : NULL;
    return NULL;
}

bool kube_is_deleted(const cJSON *object)
{
    return *json_text(object, "metadata.deletionTimestamp");
}

const cJSON *kube_controller(const cJSON *object)
{
    JSON_EACH (owner, json_get(object, "metadata.ownerReferences"))
        if (json_bool(owner, "controller", false))
            return owner;
    return NULL;
}

char *kube_owner(const cJSON *object)
{
    static const char *const keys[] = {KUBE_OWNER_NOTE, "user", "owner", "username", "skypilot-user"};
    for (size_t i = 0; i < COUNT(keys); i++) {
        const char *owner = text_or(kube_annotation(object, keys[i]), kube_label(object, keys[i]));
        if (*owner)
            return xstrdup(owner);
    }
    return text_format("ns/%s", json_text(object, "metadata.namespace"));
}

char *kube_id(const cJSON *in_namespace, const char *kind, const char *name)
{
    const char *namespace = json_text(in_namespace, "metadata.namespace");
    if (text_equal(kind, "Job"))
        return text_format("%s/%s", namespace, name);
    char *id = text_format("%s/%s/%s", namespace, kind, name);
    for (char *at = id + strlen(namespace) + 1; *at != '/'; at++)
        *at = (char)tolower((unsigned char)*at);
    return id;
}

/* A custom kind that is also called Job, as Volcano's is, must not pass for a batch Job. */
static char *owner_id(const cJSON *object, const cJSON *owner)
{
    const char *kind = json_text(owner, "kind");
    bool namesake = text_equal(kind, "Job") && !text_starts(json_text(owner, "apiVersion"), "batch/");
    return kube_id(object, namesake ? "job" : kind, json_text(owner, "name"));
}

char *kube_job_id(const cJSON *job)
{
    return kube_id(job, "Job", json_text(job, "metadata.name"));
}

static bool is_kind(const cJSON *owner, const char *kind)
{
    return text_equal(json_text(owner, "kind"), kind);
}

/* Kueue also makes a group of a StatefulSet's pods, but there the StatefulSet is the job. A LeaderWorkerSet's
 * groups each span two. */
const char *kube_pod_group(const cJSON *pod)
{
    static const char key[] = "kueue.x-k8s.io/pod-group-name";
    if (is_kind(kube_controller(pod), "StatefulSet") && !*kube_label(pod, "leaderworkerset.sigs.k8s.io/name"))
        return "";
    return text_or(kube_annotation(pod, key), kube_label(pod, key));
}

static char *controller_id(const cJSON *pod, const cJSON *controller)
{
    const char *name = json_text(controller, "name"), *hash = kube_label(pod, "pod-template-hash");
    if (!is_kind(controller, "ReplicaSet") || !*hash || strlen(name) <= strlen(hash) || !text_ends(name, hash))
        return owner_id(pod, controller);
    char *id = kube_id(pod, "Deployment", name);
    id[strlen(id) - strlen(hash) - 1] = '\0';
    return id;
}

char *kube_pod_job_id(const cJSON *pod)
{
    const char *group = kube_pod_group(pod);
    if (*group)
        return kube_id(pod, "PodGroup", group);
    const char *set = kube_label(pod, "jobset.sigs.k8s.io/jobset-name");
    if (*set)
        return kube_id(pod, "JobSet", set);
    const cJSON *controller = kube_controller(pod);
    if (controller && !is_kind(controller, "Node"))
        return controller_id(pod, controller);
    /* The pods of a Job that was deleted without them still belong together. */
    const char *job = kube_label(pod, "job-name");
    return kube_id(pod, *job ? "Job" : "Pod", text_or(job, json_text(pod, "metadata.name")));
}

char *kube_workload_job_id(const cJSON *workload)
{
    const cJSON *owners = json_get(workload, "metadata.ownerReferences");
    const char *name = json_text(workload, "metadata.name");
    JSON_EACH (owner, owners)
        if (is_kind(owner, "StatefulSet"))
            return owner_id(workload, owner);
    if (*kube_annotation(workload, "kueue.x-k8s.io/is-group-workload"))
        return kube_id(workload, "PodGroup", name);
    return json_first(owners) ? owner_id(workload, json_first(owners)) : kube_id(workload, "Workload", name);
}

bool kube_pod_is_over(const cJSON *pod)
{
    const char *phase = json_text(pod, "status.phase");
    return text_equal(phase, "Succeeded") || text_equal(phase, "Failed");
}

bool kube_pod_has_succeeded(const cJSON *pod)
{
    const char *phase = json_text(pod, "status.phase");
    if (!text_equal(phase, "Running") || text_equal(json_text(pod, "spec.restartPolicy"), "Always"))
        return text_equal(phase, "Succeeded");
    const cJSON *containers = json_get(pod, "status.containerStatuses");
    JSON_EACH (container, containers)
        if (json_int(container, "state.terminated.exitCode", -1) != 0)
            return false;
    return json_first(containers) != NULL;
}

static char *reason_with_message(const cJSON *state)
{
    const char *reason = json_text(state, "reason"), *message = json_text(state, "message");
    return text_format("%s%s%s", reason, *reason && *message ? ": " : "", message);
}

static char *container_trouble(const cJSON *statuses)
{
    JSON_EACH (status, statuses) {
        const cJSON *waiting = json_get(status, "state.waiting"), *ended = json_get(status, "state.terminated");
        if (*json_text(waiting, "reason"))
            return reason_with_message(waiting);
        if (json_int(ended, "exitCode", 0))
            return text_format("%s (exit code %lld)", text_or(json_text(ended, "reason"), "Error"),
                               (long long)json_int(ended, "exitCode", 0));
    }
    return NULL;
}

/* The scheduler sorts its causes by their text. A shortage goes first here, so that a narrow column shows it. */
static char *shortage_first(const char *message)
{
    static const char lead[] = " nodes are available: ";
    const char *list = strstr(message, lead);
    if (!list)
        return xstrdup(message);
    list += strlen(lead);
    const char *end = strstr(list, ". ");
    if (!end)
        end = list + strlen(list) - text_ends(list, ".");
    struct strbuf shortages = {0}, others = {0};
    for (const char *cause = list, *next = NULL; cause < end; cause = next + MIN(end - next, 2)) {
        next = strstr(cause, ", ");
        next = next && next < end ? next : end;
        struct strbuf *group =
            text_starts(cause + strspn(cause, "0123456789"), " Insufficient ") ? &shortages : &others;
        strbuf_printf(group, "%s%.*s", group->length ? ", " : "", (int)(next - cause), cause);
    }
    char *sorted = text_format("%.*s%s%s%s%s", (int)(list - message), message, strbuf_text(&shortages),
                               shortages.length && others.length ? ", " : "", strbuf_text(&others), end);
    strbuf_clear(&shortages);
    strbuf_clear(&others);
    return sorted;
}

char *kube_pod_reason(const cJSON *pod)
{
    const cJSON *gate = json_first(json_get(pod, "spec.schedulingGates"));
    const cJSON *unscheduled = kube_condition(pod, "PodScheduled", false);
    const cJSON *disrupted = kube_condition(pod, "DisruptionTarget", true);
    if (gate)
        return text_format("held by the scheduling gate %s", json_text(gate, "name"));
    if (unscheduled)
        return shortage_first(text_or(json_text(unscheduled, "message"), json_text(unscheduled, "reason")));
    if (disrupted || *json_text(pod, "status.reason"))
        return reason_with_message(disrupted ? disrupted : json_get(pod, "status"));
    if (kube_is_deleted(pod))
        return text_format("pod %s is being deleted", json_text(pod, "metadata.name"));
    char *trouble = container_trouble(json_get(pod, "status.initContainerStatuses"));
    if (!trouble)
        trouble = container_trouble(json_get(pod, "status.containerStatuses"));
    return trouble ? trouble : xstrdup("");
}

bool kube_job_is_over(const cJSON *job)
{
    return kube_condition(job, "Failed", true) || kube_condition(job, "FailureTarget", true) ||
           kube_condition(job, "Complete", true) || kube_condition(job, "SuccessCriteriaMet", true);
}

int kube_job_size(const cJSON *job)
{
    int64_t at_once = json_int(job, "spec.parallelism", 1), in_all = json_int(job, "spec.completions", at_once);
    return (int)CLAMP(MIN(at_once, in_all), 0, LARGEST_JOB);
}

int64_t kube_job_deadline(const cJSON *job)
{
    int64_t started = kube_time(job, "status.startTime"), limit = json_int(job, "spec.activeDeadlineSeconds", 0);
    bool counting = started && limit > 0 && !json_bool(job, "spec.suspend", false);
    return counting ? started + MIN(limit, INT32_MAX) : 0;
}

const char *kube_job_reason(const cJSON *job)
{
    if (kube_is_deleted(job))
        return "being deleted";
    if (!json_bool(job, "spec.suspend", false))
        return "";
    return text_or(kube_annotation(job, KUBE_WITHDRAWN_NOTE),
                   *kube_label(job, KUEUE_QUEUE_LABEL) ? "waiting for Kueue to admit it" : "suspended");
}

char *kube_workload_reason(const cJSON *workload)
{
    const char *queue = json_text(workload, "spec.queueName");
    const cJSON *refused = kube_condition(workload, "QuotaReserved", false);
    const cJSON *evicted = kube_condition(workload, "Evicted", true);
    if (kube_condition(workload, "Admitted", true) && !evicted)
        return xstrdup("");
    if (refused || evicted)
        return text_format("Kueue queue %s: %s", queue, json_text(refused ? refused : evicted, "message"));
    JSON_EACH (check, json_get(workload, "status.admissionChecks"))
        if (!text_equal(json_text(check, "state"), "Ready"))
            return text_format("Kueue queue %s: admission check %s is %s. %s", queue, json_text(check, "name"),
                               json_text(check, "state"), json_text(check, "message"));
    return text_format("Kueue queue %s: waiting for its turn", queue);
}
