/* A canary every few minutes, shaped like Marin's: a CPU parent, and a GPU child that logs as Levanter does. */
#include "backends/drivers/demo/demo.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <time.h>

/* The child's times count from its start, the others from the parent's. All are seconds. */
enum {
    PERIOD = 240,
    CHILD_SUBMITTED = 4,
    CHILD_STARTED = 14,
    COMPILING = 4,
    FIRST_STEP = 16,
    STEP_SECONDS = 2,
    STEPS = 100,
    NAN_STEP = 93,
    WIND_DOWN = 8,
    FIRST_RUN = 107,
    HEAD_START = 130, /* the first run is half done when the demo opens */
};

static bool diverges(int64_t run)
{
    return run % 4 == 1;
}

static int64_t last_step_second(int64_t run)
{
    return FIRST_STEP + STEP_SECONDS * (diverges(run) ? NAN_STEP : STEPS - 1);
}

static struct short_text utc_text(int64_t when, const char *separator, bool colons)
{
    struct short_text day, result;
    struct tm parts;
    gmtime_r(&(time_t){(time_t)when}, &parts);
    strftime(day.text, sizeof day.text, "%Y%m%d", &parts);
    const char *colon = colons ? ":" : "";
    snprintf(result.text, sizeof result.text, "%.8s%s%02d%s%02d%s%02d", day.text, separator, parts.tm_hour, colon,
             parts.tm_min, colon, parts.tm_sec);
    return result;
}

static void add_run(struct demo_world *world, int node, int64_t run, int64_t start)
{
    const char *name = demo_world_text(world, "iris-run-job-%s", utc_text(start, "-", false).text);
    const char *child_name = demo_world_text(world, "grug-train-canary-gpu-%" PRId64 "-1", run);
    struct job parent = {.id = demo_world_text(world, "/runner/%s", name),
                         .name = name,
                         .user = "runner",
                         .nodes = 1,
                         .priority = "production",
                         .submitted_at = start,
                         .started_at = start};
    struct job child = parent;
    child.id = demo_world_text(world, "%s/%s", parent.id, child_name);
    child.name = child_name;
    child.parent_id = parent.id;
    child.gpus = world->demo->model->gpus_per_node;
    child.reason = "Resources: its node is booting";
    child.submitted_at = start + CHILD_SUBMITTED;
    child.started_at = start + CHILD_STARTED;
    int64_t end = child.started_at + last_step_second(run) + WIND_DOWN;

    struct demo_job *job = demo_world_add(world, &parent, node);
    job->load = LOAD_DISPATCHER;
    job->serial = run;
    job->ends_at = end + 2;
    job->child_id = child.id;
    job = demo_world_add(world, &child, node);
    job->load = LOAD_CANARY;
    job->serial = run;
    job->ends_at = end;
}

void demo_add_canaries(struct demo_world *world, int node, int64_t epoch)
{
    int64_t origin = epoch - HEAD_START, current = (world->now - origin) / PERIOD;
    for (int64_t turn = current - 3; turn <= current; turn++)
        add_run(world, node, FIRST_RUN + turn, origin + turn * PERIOD);
}

bool demo_canary_is_training(const struct demo_job *job, int64_t when)
{
    int64_t second = when - job->listing.started_at;
    return second >= FIRST_STEP && second <= last_step_second(job->serial);
}

static void add_prefix(const struct demo_job *job, int64_t second, char level, const char *logger, struct strbuf *line)
{
    strbuf_printf(line, "%c%s 140211358226240 %s ", level, utc_text(job->listing.started_at + second, " ", true).text,
                  logger);
}

static void add_progress(const struct demo_job *job, int64_t second, struct strbuf *line)
{
    int done = (int)((second - FIRST_STEP) / STEP_SECONDS) + 1;
    int left = (STEPS - done) * STEP_SECONDS, elapsed = (int)second - COMPILING;
    double loss = 6.55 + 4.9 * exp(-done / 27.0) + 0.14 * (demo_noise(job->serial, done) - 0.5);
    add_prefix(job, second, 'I', "tqdm_loggable.tqdm_logging", line);
    strbuf_printf(line,
                  "Progress on:train %.*fit/%dit rate:%.1fs/it remaining:%02d:%02d elapsed:%02d:%02d postfix:loss=%.3g",
                  done < 10 ? 2 : done < 100, (double)done, STEPS, (double)STEP_SECONDS, left / 60, left % 60,
                  elapsed / 60, elapsed % 60, loss);
}

void demo_canary_line(const struct demo_job *job, int64_t second, struct strbuf *line)
{
    int64_t run = job->serial, last = last_step_second(run);
    if (job->load == LOAD_DISPATCHER) {
        if (second != CHILD_SUBMITTED)
            return;
        add_prefix(job, second, 'I', "experiments.grug.dispatch", line);
        strbuf_printf(line, "Dispatching grug training via Fray: grug-train-canary-gpu-%" PRId64 "-1", run);
    } else if (second == DEMO_START_SECONDS) {
        strbuf_printf(line, "wandb: Syncing run canary-gpu-%" PRId64 "-1", run);
    } else if (second == DEMO_START_SECONDS + 1) {
        strbuf_printf(line, "wandb: View run at https://wandb.example/demo/runs/canary-gpu-%" PRId64 "-1", run);
    } else if (second == COMPILING) {
        add_prefix(job, second, 'I', "tqdm_loggable.tqdm_logging", line);
        strbuf_printf(line, "Progress on:train -/%d rate:- remaining:? elapsed:00:00 postfix:-", STEPS);
    } else if (second == last && diverges(run)) {
        add_prefix(job, second, 'E', "experiments.grug.moe.train", line);
        strbuf_printf(line, "NaN loss at step %d. Stopping training.", NAN_STEP);
    } else if (second >= FIRST_STEP && second <= last && (second - FIRST_STEP) % STEP_SECONDS == 0) {
        add_progress(job, second, line);
    } else if (second == last + 1) {
        add_prefix(job, second, 'I', "levanter.checkpoint", line);
        strbuf_printf(line, "Saving checkpoint at step %d.", diverges(run) ? NAN_STEP : STEPS);
    } else if (second == last + WIND_DOWN - 2) {
        add_prefix(job, second, 'I', "levanter.tracker.wandb", line);
        strbuf_puts(line, "Finishing wandb run...");
    }
}
