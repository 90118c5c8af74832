#include "backends/io/parallel.h"

#include <pthread.h>
#include <stdatomic.h>

enum { MOST_THREADS = 15 };

struct batch {
    void (*work)(void *context, size_t index);
    void *context;
    size_t count;
    atomic_size_t next;
};

static void *take_work(void *context)
{
    struct batch *batch = context;
    for (size_t index; (index = batch->next++) < batch->count;)
        batch->work(batch->context, index);
    return NULL;
}

void parallel_for(size_t count, void (*work)(void *context, size_t index), void *context)
{
    struct batch batch = {work, context, count, 0};
    pthread_t threads[MOST_THREADS];
    size_t started = 0;
    while (started + 1 < count && started < MOST_THREADS &&
           pthread_create(&threads[started], NULL, take_work, &batch) == 0)
        started++;
    take_work(&batch);
    while (started)
        pthread_join(threads[--started], NULL);
}
