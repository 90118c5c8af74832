#include "backends/io/time_limit.h"

#include "backends/io/clock.h"
#include "backends/io/memory.h"

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

struct time_limit {
    const struct cancel *outer;
    struct cancel *inner;
    int64_t end_ms;
    atomic_bool expired;
    pthread_t thread;
};

static void *wait_for_either(void *context)
{
    struct time_limit *limit = context;
    while (!cancel_fired(limit->outer) && !cancel_fired(limit->inner)) {
        int64_t left = limit->end_ms - clock_monotonic_ms();
        if (left <= 0) {
            limit->expired = true;
            break;
        }
        struct pollfd fds[] = {{cancel_fd(limit->outer), POLLIN}, {cancel_fd(limit->inner), POLLIN}};
        poll(fds, COUNT(fds), (int)MIN(left, 5000));
    }
    cancel_fire(limit->inner);
    return NULL;
}

struct time_limit *time_limit_start(const struct cancel *outer, int64_t seconds)
{
    struct time_limit *limit = xcalloc(1, sizeof *limit);
    limit->outer = outer;
    limit->inner = cancel_new();
    limit->end_ms = seconds ? clock_monotonic_ms() + 1000 * seconds : INT64_MAX;
    if (cancel_fired(outer))
        cancel_fire(limit->inner);
    if (pthread_create(&limit->thread, NULL, wait_for_either, limit) != 0)
        abort();
    return limit;
}

struct cancel *time_limit_cancel(const struct time_limit *limit)
{
    return limit->inner;
}

bool time_limit_expired(const struct time_limit *limit)
{
    return limit->expired;
}

void time_limit_stop(struct time_limit *limit)
{
    cancel_fire(limit->inner);
    pthread_join(limit->thread, NULL);
    cancel_free(limit->inner);
    free(limit);
}
