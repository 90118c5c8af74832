/* Lists of Kubernetes objects, read page by page and item by item, and the watches that follow them. */
#ifndef GPUDECK_KUBE_LIST_H
#define GPUDECK_KUBE_LIST_H
#include "backends/drivers/kube/client.h"

enum kube_change {
    KUBE_RESET,   /* forget every item: the list starts again. `item` is NULL */
    KUBE_PRESENT, /* listed, added or changed */
    KUBE_DELETED,
    KUBE_ALIVE, /* a watch has nothing new. `item` is NULL */
};

/* Starts zeroed but for the first four. */
struct kube_listing {
    const char *path;           /* a collection, with any selectors in its query */
    const char *const *ignored; /* names of members, at any depth, that need not be parsed; may be NULL */
    void (*on_change)(void *context, enum kube_change change, const cJSON *item);
    void *context;

    char version[128]; /* where a watch resumes; empty when a new list is needed */
};

/* Sends KUBE_RESET, then every item. */
bool kube_list(struct kube_client *client, struct kube_listing *listing, const struct cancel *cancel,
               struct error *err);
/* Follows changes from `version` for that many seconds. True if the server ended the watch in good order. */
bool kube_watch(struct kube_client *client, struct kube_listing *listing, int seconds, const struct cancel *cancel,
                struct error *err);
/* A short list as one array, for the caller to free. `labels` is an unescaped label selector, or NULL. */
cJSON *kube_list_items(struct kube_client *client, const char *path, const char *labels, const struct cancel *cancel,
                       struct error *err);

#endif
