#include "backends/backend.h"

const struct driver kube_driver = {.type = "kube"};
