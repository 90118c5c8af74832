/* A job's log is a function of the second, so any process can replay it and follow it. */
#include "backends/drivers/demo/demo.h"

#include <inttypes.h>
#include <math.h>

enum { STEP_SECONDS = 3 };

static void write_line(const struct demo_job *job, int rank, int64_t second, struct strbuf *line)
{
    if (job->load == LOAD_CANARY || job->load == LOAD_DISPATCHER) {
        demo_canary_line(job, second, line);
    } else if (second == 0) {
        strbuf_printf(line, "rank %d of %d is up with %d GPUs", rank, job->listing.nodes,
                      job->listing.gpus / job->listing.nodes);
    } else if (job->load != LOAD_EMPTY && job->load != LOAD_IDLE && rank == 0 && second % STEP_SECONDS == 0) {
        int64_t step = second / STEP_SECONDS;
        double noise = demo_noise(job->serial, step);
        strbuf_printf(line, "step \033[1m%" PRId64 "\033[0m  loss \033[36m%.4f\033[0m  grad_norm %.2f  tokens/s %.0f",
                      step, 2.1 + 8 / sqrt((double)step) + 0.05 * noise, 0.8 + noise / 2,
                      job->listing.gpus * (11800 + 400 * noise));
    }
}

/* Gives the lines of seconds [from, to) to `on_line`, if set, and counts them; -1 once it says stop. */
static int replay(const struct demo_job *job, int only_rank, int64_t from, int64_t to, log_fn *on_line, void *context)
{
    struct strbuf line = {0};
    int count = 0;
    for (int64_t second = from; second < to && count >= 0; second++) {
        for (int rank = 0; rank < job->listing.nodes && count >= 0; rank++) {
            strbuf_truncate(&line, 0);
            if (only_rank < 0 || rank == only_rank)
                write_line(job, rank, second, &line);
            if (line.length)
                count = !on_line || on_line(context, rank, line.data, line.length) ? count + 1 : -1;
        }
    }
    strbuf_clear(&line);
    return count;
}

static int64_t first_second(const struct demo_job *job, const struct log_query *query, int64_t end)
{
    int64_t second = query->tail ? end : 0;
    for (int lines = 0; second > 0 && lines < query->tail; second--)
        lines += replay(job, query->rank, second - 1, second, NULL, NULL);
    return second;
}

bool demo_logs(struct backend *backend, const char *job_id, const struct log_query *query, log_fn *on_line,
               void *context, const struct cancel *cancel, struct error *err)
{
    for (int64_t next = -1;;) {
        struct demo_world world;
        if (!demo_world_load(&world, backend, cancel, err))
            return false;
        const struct demo_job *job = demo_world_job(&world, job_id);
        if (!job) {
            demo_world_clear(&world);
            return next >= 0 || error_set(err, ERR_NOT_FOUND, "%s has no job %s", backend->name, job_id);
        }
        bool ended = demo_job_phase(job, world.now) == PHASE_ENDED;
        int64_t started_at = job->listing.started_at;
        int64_t end = started_at ? MAX((ended ? job->ends_at : world.now + 1) - started_at, 0) : 0;
        if (next < 0)
            next = first_second(job, query, end);
        bool stopped = replay(job, query->rank, next, end, on_line, context) < 0;
        next = MAX(next, end);
        demo_world_clear(&world);
        if (stopped || ended || !query->follow)
            return true;
        if (!cancel_sleep(cancel, 1000, err))
            return false;
    }
}
