#include "backends/ops/telemetry/poller.h"

#include "backends/io/clock.h"
#include "backends/ops/telemetry/source.h"

#include <stdlib.h>

enum { DEFAULT_PERIOD = 30, GPUS_A_SECOND = 600 /* which keeps a huge fleet to about 1% of a core */ };

struct poller {
    struct source *source;
    int past_seconds;
    void (*changed)(void *context);
    void *context;
    struct cancel *cancel;
    pthread_t thread;

    pthread_mutex_t lock;
    struct snapshot *snapshot;
    bool fresh;
    struct gpu_samples samples;
    char *problem;
};

/* Gives the seconds until the next. */
static int poll_once(struct poller *poller, int period)
{
    pthread_mutex_lock(&poller->lock);
    struct snapshot *snapshot = snapshot_retain(poller->snapshot);
    pthread_mutex_unlock(&poller->lock);

    struct error err = {0};
    struct gpu_samples samples = {.since = poller->past_seconds ? clock_unix() - poller->past_seconds : 0};
    bool ok = source_sample(poller->source, snapshot, &samples, poller->cancel, &err);
    if (ok)
        poller->past_seconds = 0;
    if (samples.refresh_seconds > 0 || ok)
        period = samples.refresh_seconds > 0 ? samples.refresh_seconds : DEFAULT_PERIOD;
    samples.refresh_seconds = period = MAX(period, snapshot->gpus_total / GPUS_A_SECOND);
    snapshot_release(snapshot);

    pthread_mutex_lock(&poller->lock);
    gpu_samples_clear(&poller->samples);
    free(poller->problem);
    poller->samples = samples;
    poller->problem = ok ? NULL : xstrdup(err.message);
    poller->fresh = true;
    pthread_mutex_unlock(&poller->lock);
    poller->changed(poller->context);
    return period;
}

static void *run(void *context)
{
    struct poller *poller = context;
    int period = DEFAULT_PERIOD;
    do
        period = poll_once(poller, period);
    while (cancel_sleep(poller->cancel, period * 1000LL, NULL));
    return NULL;
}

struct poller *poller_start(struct backend *backend, struct snapshot *snapshot, int past_seconds,
                            void (*changed)(void *context), void *context)
{
    struct error err;
    struct source *source = source_new(backend, &err);
    if (!source || source->kind == SOURCE_NONE) {
        source_free(source);
        return NULL;
    }
    struct poller *poller = xcalloc(1, sizeof *poller);
    *poller = (struct poller){source, past_seconds, changed, context, cancel_new()};
    poller->snapshot = snapshot_retain(snapshot);
    pthread_mutex_init(&poller->lock, NULL);
    if (pthread_create(&poller->thread, NULL, run, poller) != 0)
        abort();
    return poller;
}

void poller_set_snapshot(struct poller *poller, struct snapshot *snapshot)
{
    pthread_mutex_lock(&poller->lock);
    struct snapshot *old = poller->snapshot;
    poller->snapshot = snapshot_retain(snapshot);
    pthread_mutex_unlock(&poller->lock);
    snapshot_release(old);
}

bool poller_take(struct poller *poller, struct gpu_samples *samples, char **problem)
{
    pthread_mutex_lock(&poller->lock);
    bool fresh = poller->fresh;
    *samples = poller->samples;
    *problem = poller->problem;
    poller->samples = (struct gpu_samples){0};
    poller->problem = NULL;
    poller->fresh = false;
    pthread_mutex_unlock(&poller->lock);
    return fresh;
}

void poller_cancel(struct poller *poller)
{
    cancel_fire(poller->cancel);
}

void poller_free(struct poller *poller)
{
    if (!poller)
        return;
    poller_cancel(poller);
    pthread_join(poller->thread, NULL);
    pthread_mutex_destroy(&poller->lock);
    source_free(poller->source);
    snapshot_release(poller->snapshot);
    gpu_samples_clear(&poller->samples);
    cancel_free(poller->cancel);
    free(poller->problem);
    free(poller);
}
