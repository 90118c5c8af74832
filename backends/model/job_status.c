#include "backends/model/job_status.h"

#include "backends/io/memory.h"

#include <stdlib.h>

void places_add(struct places *places, const struct place *place)
{
    struct place copy = *place;
    copy.node = xstrdup(place->node);
    copy.pod = xstrdup(place->pod);
    copy.address = xstrdup(place->address);
    copy.scope = xstrdup(place->scope);
    copy.container = xstrdup(place->container);
    *ARRAY_PUSH(places->items, places->count) = copy;
}

void places_copy(struct places *to, const struct places *from)
{
    struct places copy = {0};
    for (size_t i = 0; i < from->count; i++)
        places_add(&copy, &from->items[i]);
    places_clear(to);
    *to = copy;
}

void places_clear(struct places *places)
{
    for (size_t i = 0; i < places->count; i++) {
        struct place *place = &places->items[i];
        free(place->node);
        free(place->pod);
        free(place->address);
        free(place->scope);
        free(place->container);
    }
    free(places->items);
    *places = (struct places){0};
}

void job_status_clear(struct job_status *status)
{
    free(status->job_id);
    free(status->owner);
    free(status->reason);
    places_clear(&status->places);
    strlist_clear(&status->children);
    strlist_clear(&status->history);
    *status = (struct job_status){0};
}

const char *job_phase_name(enum job_phase phase)
{
    static const char *const names[] = {"absent", "queued", "starting", "running", "stopping", "ended"};
    return names[phase];
}
