#include "backends/model/endpoint.h"

#include "backends/model/snapshot.h"

#include <math.h>
#include <stdlib.h>
#include <strings.h>

struct gpu_device *gpu_catalog_add(struct gpu_catalog *catalog, const char *id, const char *name, const char *pool)
{
    struct gpu_device *device = ARRAY_PUSH(catalog->items, catalog->count);
    *device = (struct gpu_device){xstrdup(id), xstrdup(text_or(name, id)), xstrdup(pool), UNKNOWN, NAN};
    return device;
}

const struct gpu_device *gpu_catalog_find(const struct gpu_catalog *catalog, const char *id_or_name)
{
    const struct gpu_device *named = NULL;
    for (size_t i = 0; i < catalog->count; i++) {
        if (strcasecmp(catalog->items[i].id, id_or_name) == 0)
            return &catalog->items[i];
        if (!named && strcasecmp(catalog->items[i].name, id_or_name) == 0)
            named = &catalog->items[i];
    }
    return named;
}

void gpu_catalog_copy(struct gpu_catalog *empty, const struct gpu_catalog *from)
{
    for (size_t i = 0; i < from->count; i++) {
        const struct gpu_device *device = &from->items[i];
        struct gpu_device *copy = gpu_catalog_add(empty, device->id, device->name, device->pool);
        copy->memory_gb = device->memory_gb;
        copy->price_per_hour = device->price_per_hour;
    }
    empty->warning = from->warning ? xstrdup(from->warning) : NULL;
}

void gpu_catalog_clear(struct gpu_catalog *catalog)
{
    for (size_t i = 0; i < catalog->count; i++) {
        free(catalog->items[i].id);
        free(catalog->items[i].name);
        free(catalog->items[i].pool);
    }
    free(catalog->items);
    free(catalog->warning);
    *catalog = (struct gpu_catalog){0};
}

void gpu_selection_clear(struct gpu_selection *selection)
{
    strlist_clear(&selection->pools);
    strlist_clear(&selection->excluded);
}

struct endpoint *endpoints_add(struct endpoints *endpoints, const char *id, const char *name)
{
    struct endpoint *endpoint = ARRAY_PUSH(endpoints->items, endpoints->count);
    endpoint->id = xstrdup(id);
    endpoint->name = xstrdup(name);
    endpoint->jobs_queued = endpoint->jobs_running = endpoint->workers_running = endpoint->workers_idle = UNKNOWN;
    endpoint->workers_starting = endpoint->workers_throttled = endpoint->workers_unhealthy = UNKNOWN;
    return endpoint;
}

void endpoints_clear(struct endpoints *endpoints)
{
    for (size_t i = 0; i < endpoints->count; i++) {
        struct endpoint *endpoint = &endpoints->items[i];
        free(endpoint->id);
        free(endpoint->name);
        gpu_selection_clear(&endpoint->selection);
        strlist_clear(&endpoint->worker_devices);
        strlist_clear(&endpoint->asked);
        strlist_clear(&endpoint->allowed);
        strlist_clear(&endpoint->drift);
    }
    free(endpoints->items);
    *endpoints = (struct endpoints){0};
}
