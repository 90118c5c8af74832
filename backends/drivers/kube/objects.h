/* What gpudeck reads from any pod, Job or Kueue Workload. Results are borrowed unless said otherwise. */
#ifndef GPUDECK_KUBE_OBJECTS_H
#define GPUDECK_KUBE_OBJECTS_H
#include "backends/formats/json.h"

/* Marks on the Jobs that gpudeck makes, and on their pods. Other releases and laptops read them. */
#define KUBE_MANAGER_LABEL "app.kubernetes.io/managed-by"
#define KUBE_MANAGER "gpudeck"
#define KUBE_TOKEN_LABEL "gpudeck/token"
#define KUBE_OWNER_NOTE "gpudeck/owner"
#define KUBE_SESSION_NOTE "gpudeck/session"
#define KUBE_TERMS_NOTE "gpudeck/terms"
#define KUBE_READY_NOTE "gpudeck/ready-at"
#define KUBE_PATIENCE_NOTE "gpudeck/patience"
#define KUBE_VARIANT_NOTE "gpudeck/variant"
#define KUBE_WITHDRAWN_NOTE "gpudeck/withdrawn"

#define KUEUE_QUEUE_LABEL "kueue.x-k8s.io/queue-name"

const char *kube_label(const cJSON *object, const char *key);
const char *kube_annotation(const cJSON *object, const char *key);
int64_t kube_time(const cJSON *object, const char *path);
/* The condition of that type if its status is `holds`, else NULL. */
const cJSON *kube_condition(const cJSON *object, const char *type, bool holds);
bool kube_is_deleted(const cJSON *object);
/* The entry of its ownerReferences that controls it, or NULL. */
const cJSON *kube_controller(const cJSON *object);
/* Who the object says it belongs to, else "ns/NAMESPACE", which is no user's name. The caller frees it. */
char *kube_owner(const cJSON *object);

/* A job's id is NAMESPACE/NAME for a Job, else NAMESPACE/KIND/NAME. These give the lowest level, which may be only a
 * part of a run (see runs.h). The caller frees each. */
char *kube_id(const cJSON *in_namespace, const char *kind, const char *name);
char *kube_job_id(const cJSON *job);
char *kube_pod_job_id(const cJSON *pod);
char *kube_workload_job_id(const cJSON *workload);

/* The Kueue pod group that is its job, or "". */
const char *kube_pod_group(const cJSON *pod);
bool kube_pod_is_over(const cJSON *pod);
/* Also while its sidecars stop, which its phase waits for. */
bool kube_pod_has_succeeded(const cJSON *pod);
/* Why it does not run, or why it failed; "" if all is well. The caller frees it. */
char *kube_pod_reason(const cJSON *pod);

bool kube_job_is_over(const cJSON *job);
/* How many pods it runs at once. */
int kube_job_size(const cJSON *job);
/* When its deadline falls, by the server's clock; 0 if none runs. */
int64_t kube_job_deadline(const cJSON *job);
/* Why it is suspended or going, or "". */
const char *kube_job_reason(const cJSON *job);

/* Why Kueue holds it back; "" once admitted. The caller frees it. */
char *kube_workload_reason(const cJSON *workload);

#endif
