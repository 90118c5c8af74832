/* A supervised `kubectl port-forward` to the controller's Service. Any number of threads may share one. */
#ifndef GPUDECK_IRIS_TUNNEL_H
#define GPUDECK_IRIS_TUNNEL_H
#include "backends/drivers/kube/client.h"

struct tunnel;

/* Starts nothing yet. */
struct tunnel *tunnel_new(const struct kube_client *kube, const char *namespace, const char *service, int port);
void tunnel_free(struct tunnel *tunnel); /* accepts NULL */
/* Its port on 127.0.0.1, after starting kubectl if it is not running. 0 on failure. */
int tunnel_port(struct tunnel *tunnel, const struct cancel *cancel, struct error *err);
/* Ends the kubectl that serves `port`, which can live on after its connection has died. */
void tunnel_drop(struct tunnel *tunnel, int port);

#endif
