/* Any job, by the id that a snapshot gives it. */
#include "backends/drivers/kube/diagnostics.h"
#include "backends/drivers/kube/kube.h"
#include "backends/drivers/kube/objects.h"
#include "backends/drivers/kube/status.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

struct found_job {
    struct strlist words;
    const char *namespace, *kind, *name; /* `kind` is "" for a Job */
    cJSON *job, *pods;
};

static void found_clear(struct found_job *found)
{
    strlist_clear(&found->words);
    cJSON_Delete(found->job);
    cJSON_Delete(found->pods);
}

/* NAME, NAMESPACE/NAME or NAMESPACE/KIND/NAME. */
static bool parse_id(struct backend *backend, const char *id, struct found_job *found, struct error *err)
{
    strlist_split(&found->words, id, "/");
    size_t count = found->words.count;
    bool plain = !id[strspn(id, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_./")];
    if (!plain || count < 1 || count > 3 || strstr(id, "..") || *id == '.')
        return error_set(err, ERR_NOT_FOUND, "\"%s\" is not a job's id; `gpudeck queue` lists them", id);
    found->namespace = count > 1 ? found->words.items[0] : kube_namespace(backend);
    found->kind = count > 2 ? found->words.items[1] : "";
    found->name = found->words.items[count - 1];
    return true;
}

/* True, with NULL, if the server has none. */
static bool get_if_present(struct backend *backend, const char *api, const char *resource,
                           const struct found_job *found, cJSON **object, const struct cancel *cancel,
                           struct error *err)
{
    struct error cause = {0};
    *object = kube_get(backend, api, found->namespace, resource, found->name, cancel, &cause);
    return *object || cause.kind == ERR_NOT_FOUND || error_set(err, cause.kind, "%s", cause.message);
}

static bool find_lone_pod(struct backend *backend, struct found_job *found, const struct cancel *cancel,
                          struct error *err)
{
    cJSON *pod = NULL;
    if (!found->pods)
        found->pods = cJSON_CreateArray();
    found->kind = "pod";
    return get_if_present(backend, KUBE_CORE, "pods", found, &pod, cancel, err) &&
           (!pod || cJSON_AddItemToArray(found->pods, pod));
}

static bool belongs(const struct found_job *found, const cJSON *pod)
{
    const cJSON *owner = json_first(json_get(pod, "metadata.ownerReferences"));
    if (found->job)
        return text_equal(json_text(owner, "uid"), json_text(found->job, "metadata.uid"));
    char *id = kube_pod_job_id(pod);
    char *wanted = text_format("%s/%s%s%s", found->namespace, found->kind, *found->kind ? "/" : "", found->name);
    bool same = text_equal(id, wanted);
    free(wanted);
    free(id);
    return same;
}

static bool find_pods(struct backend *backend, struct found_job *found, const struct cancel *cancel, struct error *err)
{
    enum { LONGEST_LABEL = 63 };
    const char *label = text_equal(found->kind, "podgroup")                                     ? KUEUE_GROUP_LABEL
                        : !*found->kind && !json_bool(found->job, "spec.manualSelector", false) ? "job-name"
                                                                                                : NULL;
    char *labels = label && strlen(found->name) <= LONGEST_LABEL ? text_format("%s=%s", label, found->name) : NULL;
    found->pods = kube_find(backend, KUBE_CORE, found->namespace, "pods", labels, cancel, err);
    free(labels);
    for (cJSON *pod = found->pods ? found->pods->child : NULL, *next = NULL; pod; pod = next) {
        next = pod->next;
        if (!belongs(found, pod))
            cJSON_Delete(cJSON_DetachItemViaPointer(found->pods, pod));
    }
    return found->pods != NULL;
}

static bool find_job(struct backend *backend, const char *id, struct found_job *found, const struct cancel *cancel,
                     struct error *err)
{
    if (!parse_id(backend, id, found, err))
        return false;
    if (text_equal(found->kind, "pod"))
        return find_lone_pod(backend, found, cancel, err);
    if (!*found->kind && !get_if_present(backend, KUBE_BATCH, "jobs", found, &found->job, cancel, err))
        return false;
    if (!find_pods(backend, found, cancel, err))
        return false;
    bool only_a_name = found->words.count == 1 && !found->job && !json_first(found->pods);
    return !only_a_name || find_lone_pod(backend, found, cancel, err);
}

/* A job of another kind that Kueue holds back has no pods yet. NULL if there is none. */
static cJSON *find_workload(struct backend *backend, const struct found_job *found, const char *id,
                            const struct cancel *cancel)
{
    if (!*found->kind || text_equal(found->kind, "pod") || json_first(found->pods))
        return NULL;
    return kube_find_workload(backend, found->namespace, id, cancel);
}

bool kube_inspect(struct backend *backend, const char *job_id, struct job_status *status, const struct cancel *cancel,
                  struct error *err)
{
    struct found_job found = {0};
    bool ok = find_job(backend, job_id, &found, cancel, err);
    if (ok)
        kube_describe(backend, found.job, found.pods, status, cancel);
    cJSON *workload = ok ? find_workload(backend, &found, job_id, cancel) : NULL;
    if (workload)
        *status = (struct job_status){.phase = PHASE_QUEUED,
                                      .job_id = xstrdup(job_id),
                                      .owner = kube_owner(workload),
                                      .reason = kube_workload_reason(workload),
                                      .submitted_at = kube_time(workload, "metadata.creationTimestamp")};
    cJSON_Delete(workload);
    found_clear(&found);
    return ok;
}

static const char *api_version_of(const struct found_job *found, const cJSON *member)
{
    if (text_equal(found->kind, "jobset"))
        return "jobset.x-k8s.io/v1alpha2";
    JSON_EACH (owner, json_get(member, "metadata.ownerReferences"))
        if (json_bool(owner, "controller", false))
            return json_text(owner, "apiVersion");
    return "";
}

/* Deleting only its pods would bring them back. */
static bool delete_controller(struct backend *backend, const struct found_job *found, const cJSON *member,
                              const struct cancel *cancel, struct error *err)
{
    const char *version = api_version_of(found, member);
    bool plain =
        *version && !version[strspn(version, "abcdefghijklmnopqrstuvwxyz0123456789-./")] && !strstr(version, "..");
    char *api = text_format("/%s/%s", strchr(version, '/') ? "apis" : "api", version);
    cJSON *catalog = plain ? kube_call(kube_client_of(backend), "GET", api, NULL, cancel, err) : NULL, *object = NULL;
    const char *resource = NULL;
    JSON_EACH (entry, json_get(catalog, "resources"))
        if (!resource && strcasecmp(json_text(entry, "kind"), found->kind) == 0 &&
            json_bool(entry, "namespaced", false) && !strchr(json_text(entry, "name"), '/'))
            resource = json_text(entry, "name");
    if (resource)
        object = kube_get(backend, api, found->namespace, resource, found->name, cancel, err);
    else if (catalog || !plain)
        error_set(err, ERR_REFUSED, "gpudeck cannot delete a %s; use kubectl", found->kind);
    bool ok = object && kube_delete(backend, api, resource, object, cancel, err);
    cJSON_Delete(object);
    cJSON_Delete(catalog);
    free(api);
    return ok;
}

static bool delete_found(struct backend *backend, const struct found_job *found, const char *id,
                         const struct cancel *cancel, struct error *err)
{
    if (found->job)
        return kube_delete(backend, KUBE_BATCH, "jobs", found->job, cancel, err);
    cJSON *workload = find_workload(backend, found, id, cancel);
    const cJSON *member = workload ? workload : json_first(found->pods);
    bool ok = true;
    if (!member) {
        ok = error_set(err, ERR_NOT_FOUND, "there is no job %s; `gpudeck queue` lists them", id);
    } else if (!*found->kind || text_equal(found->kind, "pod") || text_equal(found->kind, "podgroup")) {
        JSON_EACH (pod, found->pods)
            ok = ok && kube_delete(backend, KUBE_CORE, "pods", pod, cancel, err);
    } else {
        ok = delete_controller(backend, found, member, cancel, err);
    }
    cJSON_Delete(workload);
    return ok;
}

bool kube_cancel_job(struct backend *backend, const char *job_id, const struct cancel *cancel, struct error *err)
{
    struct found_job found = {0};
    bool ok = find_job(backend, job_id, &found, cancel, err) && delete_found(backend, &found, job_id, cancel, err);
    found_clear(&found);
    return ok;
}

bool kube_diagnose(struct backend *backend, const char *job_id, document_fn *on_document, void *context,
                   const struct cancel *cancel, struct error *err)
{
    struct found_job found = {0};
    struct strbuf warnings = {0};
    bool ok = find_job(backend, job_id, &found, cancel, err);
    if (ok) {
        kube_add_warnings(kube_client_of(backend), found.namespace, found.job, found.pods, &warnings, cancel);
        on_document(context, "events", strbuf_text(&warnings));
        kube_send_description("job", found.job, on_document, context);
        kube_send_description("pods", found.pods, on_document, context);
    }
    strbuf_clear(&warnings);
    found_clear(&found);
    return ok;
}
