/* The credentials of one kubeconfig context, and the connections made with them. Shared and never changed. */
#ifndef GPUDECK_KUBE_LOGIN_H
#define GPUDECK_KUBE_LOGIN_H
#include "backends/drivers/kube/kubeconfig.h"

#include <stdatomic.h>

struct kube_login {
    struct http_client *http;
    char *token; /* NULL with a certificate alone */
    struct strlist headers;
    int64_t expires_at; /* 0: good until refused */
    atomic_int references;
};

/* Runs the context's plugin, if it has one. `asked` is as for prompts_possible. */
struct kube_login *kube_login_new(const struct kubeconfig *config, bool asked, const struct cancel *cancel,
                                  struct error *err);
void kube_login_release(struct kube_login *login); /* accepts NULL */

#endif
