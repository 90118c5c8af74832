/* The built-in failure signatures. The first that a line matches is the one that counts. */
#include "backends/ops/canary/rules.h"

const struct signature builtin_signatures[] = {
    {NAN_LOSS, CATEGORY_CRASH, STRENGTH_CAUSE, "NaN loss at step"},
    {NAN_LOSS, CATEGORY_CRASH, STRENGTH_CAUSE, "loss=", .pattern = "(^|[^_/a-z])loss=-?(nan|inf)([^a-z]|$)"},
    {"GPU out of memory", CATEGORY_CRASH, STRENGTH_CAUSE, "RESOURCE_EXHAUSTED", "Out of memory"},
    {"GPU out of memory", CATEGORY_CRASH, STRENGTH_CAUSE, "_bfc) ran out of memory", .pattern = "allocate [^ ]+ [(]"},
    {"GPU out of memory", CATEGORY_CRASH, STRENGTH_CAUSE, "CUDA out of memory"},
    {"host out of memory", CATEGORY_CRASH, STRENGTH_CAUSE, "OOMKilled"},
    {"CUDA launch failure", CATEGORY_CRASH, STRENGTH_CAUSE, "CUDA_ERROR_LAUNCH_FAILED"},
    {"CUDA illegal address", CATEGORY_CRASH, STRENGTH_CAUSE, "CUDA_ERROR_ILLEGAL_ADDRESS"},

    {"GPU fault", CATEGORY_INFRA, STRENGTH_CAUSE, "NVRM: Xid", .pattern = "[)]: (48|74|79|94|95|119|120),"},
    {"GPU fault", CATEGORY_INFRA, STRENGTH_CAUSE, "CUDA_ERROR_ECC_UNCORRECTABLE"},
    {"preemption", CATEGORY_INFRA, STRENGTH_CAUSE, "Preempt", .pattern = "Preempt(ing|ed)([^a-zA-Z]|$)"},
    {"preemption", CATEGORY_INFRA, STRENGTH_CAUSE, "Evicted"},
    {"preemption", CATEGORY_INFRA, STRENGTH_CAUSE, "TASK_STATE_PREEMPTED"},
    {"worker failure", CATEGORY_INFRA, STRENGTH_CAUSE, "_STATE_WORKER_FAILED"},
    {"image pull", CATEGORY_INFRA, STRENGTH_CAUSE, "ErrImagePull", .while_waiting = true},
    {"image pull", CATEGORY_INFRA, STRENGTH_CAUSE, "ImagePullBackOff", .while_waiting = true},
    {"image pull", CATEGORY_INFRA, STRENGTH_CAUSE, "Failed to pull image", .while_waiting = true},
    {"no quota", CATEGORY_INFRA, STRENGTH_CAUSE, "CWOverQuota", .while_waiting = true},
    {"no quota", CATEGORY_INFRA, STRENGTH_CAUSE, "quota_exceeded", .while_waiting = true},
    {"no capacity", CATEGORY_INFRA, STRENGTH_CAUSE, "CWInsufficientCapacity", .while_waiting = true},
    {"no capacity", CATEGORY_INFRA, STRENGTH_CAUSE, "max node group size reached", .while_waiting = true},
    {"unschedulable", CATEGORY_INFRA, STRENGTH_CAUSE, "JOB_STATE_UNSCHEDULABLE"},
    {"unschedulable", CATEGORY_INFRA, STRENGTH_SYMPTOM, "FailedScheduling", .while_waiting = true},
    {"unschedulable", CATEGORY_INFRA, STRENGTH_SYMPTOM, "Insufficient nvidia.com/gpu", .while_waiting = true},
    {"unschedulable", CATEGORY_INFRA, STRENGTH_SYMPTOM, "untolerated taint", .while_waiting = true},
    {"collective timeout", CATEGORY_INFRA, STRENGTH_SYMPTOM, "may be stuck", "rendezvous.cc",
     .withdrawn_by = "Thread is unstuck"},
    {"collective timeout", CATEGORY_INFRA, STRENGTH_SYMPTOM, "Barrier timed out"},
    {"collective timeout", CATEGORY_INFRA, STRENGTH_SYMPTOM, "IBV_WC_RETRY_EXC_ERR"},
    {"collective timeout", CATEGORY_INFRA, STRENGTH_SYMPTOM, "Watchdog caught collective operation timeout"},

    {"storage access", CATEGORY_DATA, STRENGTH_CAUSE, "PermissionError: Forbidden"},
    {"storage throttling", CATEGORY_DATA, STRENGTH_CAUSE, "SlowDown"},
    {"storage access", CATEGORY_DATA, STRENGTH_CAUSE, "InvalidRegion"},
    {"storage error", CATEGORY_DATA, STRENGTH_CAUSE, "An error occurred (", ") when calling"},
    {"disk full", CATEGORY_DATA, STRENGTH_CAUSE, "No space left on device"},

    {"job lost by the controller", CATEGORY_CONTROLLER, STRENGTH_CAUSE, "is absent from the database"},
    {"controller crash", CATEGORY_CONTROLLER, STRENGTH_SYMPTOM, "CrashLoopBackOff", "controller"},

    {"failed step", CATEGORY_UNCLEAR, STRENGTH_CONSEQUENCE, "step(s) failed"},
    {"crash", CATEGORY_CRASH, STRENGTH_CONSEQUENCE, "Fatal error in grug training loop"},
    {"interpreter crash", CATEGORY_CRASH, STRENGTH_SYMPTOM, "Fatal Python error:"},
    {"interpreter crash", CATEGORY_CRASH, STRENGTH_SYMPTOM, "Segmentation fault"},
    /* A traceback's last line, after any prefix that a log viewer added. */
    {"exception", CATEGORY_CRASH, STRENGTH_SYMPTOM, "Error", .pattern = "(^|[]|Z:] )[A-Za-z0-9_.]*Error(: |$)"},
    {"exception", CATEGORY_CRASH, STRENGTH_SYMPTOM, "Exception", .pattern = "(^|[]|Z:] )[A-Za-z0-9_.]*Exception(: |$)"},
    {0},
};
