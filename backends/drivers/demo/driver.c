/* The demo behind the driver interface. */
#include "backends/drivers/demo/demo.h"
#include "backends/drivers/demo/enter.sh.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MAX_GPUS = 400000 };

static const struct setting settings[] = {
    {"model", SETTING_TEXT, "H100 (the default), GB200 or B300"},
    {"gpus", SETTING_INT, "size of the fleet, up to 400000"},
    {"sample_sessions", SETTING_BOOL, "start with a session already held"},
    {0},
};

static void discover(cJSON *entries)
{
    for (const struct demo_model *model = demo_models; model->variant; model++) {
        cJSON *entry = json_push_object(entries);
        json_set_text(entry, "name", model->backend_name);
        json_set_text(entry, "type", "demo");
        json_set_text(entry, "model", model->variant);
        json_set_text(entry, "sample_sessions", "true");
        json_set_text(cJSON_AddObjectToObject(entry, "preset"), "nodes", "2");
        if (model == demo_models && !text_empty(getenv("GPUDECK_DEMO_GPUS")))
            json_set_text(entry, "gpus", getenv("GPUDECK_DEMO_GPUS"));
    }
}

static bool open_demo(struct backend *backend, struct error *err)
{
    const char *variant = text_or(json_text(backend->settings, "model"), demo_models->variant);
    const struct demo_model *model = demo_models;
    while (model->variant && strcasecmp(model->variant, variant) != 0)
        model++;
    if (!model->variant)
        return error_set(err, ERR_USAGE, "the demo has no model %s; use H100, GB200 or B300", variant);
    int64_t gpus = json_int(backend->settings, "gpus", (int64_t)strlen(model->layout) * model->gpus_per_node);
    if (gpus < model->gpus_per_node || gpus > MAX_GPUS)
        return error_set(err, ERR_USAGE, "a demo fleet has from %d to %d GPUs", model->gpus_per_node, MAX_GPUS);
    struct demo *demo = xcalloc(1, sizeof *demo);
    demo->model = model;
    demo->node_count = (int)(gpus / model->gpus_per_node);
    backend->identity = text_format("demo:%s", backend->name);
    demo->ledger_path = text_format("%s/simulated/%s.json", backend->state_dir, backend->name);
    backend->state = demo;
    return true;
}

static void close_demo(struct backend *backend)
{
    struct demo *demo = backend->state;
    if (demo)
        free(demo->ledger_path);
    free(demo);
}

static struct snapshot *fetch(struct backend *backend, const struct cancel *cancel, struct error *err)
{
    struct demo_world world;
    if (!demo_world_load(&world, backend, cancel, err))
        return NULL;
    struct snapshot *snapshot = demo_snapshot(&world);
    demo_world_clear(&world);
    return snapshot;
}

static bool plan(struct backend *backend, struct request *request, struct strlist *notes, const struct cancel *cancel,
                 struct error *err)
{
    (void)notes, (void)cancel;
    const struct demo *demo = backend->state;
    const struct demo_model *model = demo->model;
    if (!text_empty(request->gpu_variant) && strcasecmp(request->gpu_variant, model->variant) != 0)
        return error_set(err, ERR_USAGE, "%s has no %s GPUs; it has %s", backend->name, request->gpu_variant,
                         model->variant);
    if (request->gpus_per_node > model->gpus_per_node || request->nodes > demo->node_count)
        return error_set(err, ERR_REFUSED, "that could never start: %s has %d nodes of %d GPUs; ask for less",
                         backend->name, demo->node_count, model->gpus_per_node);
    text_assign(&request->gpu_variant, model->variant);
    if (!request->gpus_per_node)
        request->gpus_per_node = model->gpus_per_node;
    return true;
}

static bool submit(struct backend *backend, struct session *session, const struct cancel *cancel, struct error *err)
{
    struct demo_ledger ledger;
    if (!demo_ledger_open(&ledger, backend, cancel, err))
        return false;
    const cJSON *holder = demo_ledger_holder(&ledger, "token", session->token);
    if (!holder)
        holder = demo_ledger_add(&ledger, session->token, session->owner, &session->request);
    text_assign(&session->job_id, json_text(holder, "id"));
    return demo_ledger_close(&ledger, err);
}

static const char *waiting_reason(const struct job *listing, enum job_phase phase)
{
    if (phase == PHASE_QUEUED)
        return listing->reason;
    return phase == PHASE_STARTING ? "pulling the image" : "";
}

static void describe(const struct demo_world *world, const struct demo_job *job, struct job_status *status)
{
    const struct job *listing = &job->listing;
    enum job_phase phase = demo_job_phase(job, world->now);
    *status = (struct job_status){
        .phase = phase,
        .outcome = phase == PHASE_ENDED ? job->outcome : OUTCOME_NONE,
        .job_id = xstrdup(listing->id),
        .owner = xstrdup(listing->user),
        .reason = xstrdup(phase == PHASE_ENDED ? job->cause : waiting_reason(listing, phase)),
        .submitted_at = listing->submitted_at,
        .running_since = phase >= PHASE_RUNNING && listing->started_at ? listing->started_at + DEMO_START_SECONDS : 0,
        .ended_at = phase == PHASE_ENDED ? job->ends_at : 0,
        .expires_at = listing->expires_at,
    };
    status->life.never_ready = phase < PHASE_RUNNING;
    status->life.ready_at = status->running_since;
    status->life.marked = phase == PHASE_RUNNING;
    if (job->child_id && demo_world_job(world, job->child_id))
        strlist_add(&status->children, job->child_id);
    for (int rank = 0; phase != PHASE_ENDED && rank < listing->nodes; rank++) {
        struct short_text node = demo_node_name(world->demo, job->nodes[rank]);
        char address[] = "127.0.0.1", *pod = text_format("%s-%d", listing->name, rank);
        struct place place = {node.text, pod, address, .gpus = listing->gpus / listing->nodes,
                              .running = phase == PHASE_RUNNING};
        places_add(&status->places, phase == PHASE_QUEUED ? &(struct place){0} : &place);
        free(pod);
    }
}

/* By token if one is given, else by id. */
static bool look_up(struct backend *backend, const char *token, const char *job_id, struct job_status *status,
                    const struct cancel *cancel, struct error *err)
{
    struct demo_world world;
    if (!demo_world_load(&world, backend, cancel, err))
        return false;
    job_status_clear(status);
    const struct demo_job *job = token ? NULL : demo_world_job(&world, job_id);
    for (size_t i = 0; token && i < world.job_count; i++) {
        if (text_equal(world.jobs[i].listing.token, token))
            job = &world.jobs[i];
    }
    if (job)
        describe(&world, job, status);
    demo_world_clear(&world);
    return true;
}

static bool observe(struct backend *backend, const struct session *session, struct job_status *status,
                    const struct cancel *cancel, struct error *err)
{
    return look_up(backend, session->token, NULL, status, cancel, err);
}

static bool inspect(struct backend *backend, const char *job_id, struct job_status *status, const struct cancel *cancel,
                    struct error *err)
{
    return look_up(backend, NULL, job_id, status, cancel, err);
}

static bool set_life(struct backend *backend, const struct session *session, struct job_status *status,
                     int64_t ready_at, int64_t expires_at, const struct cancel *cancel, struct error *err)
{
    (void)ready_at;
    struct demo_ledger ledger;
    if (!demo_ledger_open(&ledger, backend, cancel, err))
        return false;
    cJSON *holder = demo_ledger_holder(&ledger, "token", session->token);
    bool live = holder && !json_int(holder, "ended_at", 0);
    if (live) {
        json_set_count(holder, "expires_at", expires_at);
        ledger.changed = true;
    }
    if (!demo_ledger_close(&ledger, err))
        return false;
    if (!live)
        return error_set(err, ERR_NOT_FOUND, "%s has ended; allocate again", session->request.name);
    status->expires_at = expires_at;
    return true;
}

static bool release(struct backend *backend, const struct session *session, const struct cancel *cancel,
                    struct error *err)
{
    struct demo_ledger ledger;
    if (!demo_ledger_open(&ledger, backend, cancel, err))
        return false;
    cJSON *holder = demo_ledger_holder(&ledger, "token", session->token);
    if (holder)
        demo_ledger_end(&ledger, holder, OUTCOME_CANCELLED);
    return demo_ledger_close(&ledger, err);
}

static bool abandon(struct backend *backend, const struct session *session, struct job_status *status,
                    const struct cancel *cancel, struct error *err)
{
    (void)status;
    return release(backend, session, cancel, err);
}

static bool cancel_job(struct backend *backend, const char *job_id, const struct cancel *cancel, struct error *err)
{
    struct job_status status = {0};
    if (!inspect(backend, job_id, &status, cancel, err))
        return false;
    enum job_phase phase = status.phase;
    job_status_clear(&status);
    if (phase == PHASE_ABSENT)
        return error_set(err, ERR_NOT_FOUND, "%s has no job %s", backend->name, job_id);
    struct demo_ledger ledger;
    if (!demo_ledger_open(&ledger, backend, cancel, err))
        return false;
    cJSON *holder = demo_ledger_holder(&ledger, "id", job_id), *cancelled = json_key(ledger.root, "cancelled");
    if (holder) {
        demo_ledger_end(&ledger, holder, OUTCOME_CANCELLED);
    } else if (phase != PHASE_ENDED && cancelled) {
        json_set_count(cancelled, job_id, ledger.now);
        ledger.changed = true;
    }
    return demo_ledger_close(&ledger, err);
}

static bool diagnose(struct backend *backend, const char *job_id, document_fn *on_document, void *context,
                     const struct cancel *cancel, struct error *err)
{
    struct job_status status = {0};
    if (!inspect(backend, job_id, &status, cancel, err))
        return false;
    char *text = text_format("Job: %s\nPhase: %s\nSimulated by the demo.\n", job_id, job_phase_name(status.phase));
    on_document(context, "job", text);
    on_document(context, "events", status.phase == PHASE_QUEUED ? status.reason : "");
    free(text);
    job_status_clear(&status);
    return true;
}

/* Each node is a folder that also serves as HOME, so that `cp` and `sync` stay off the user's files. */
static bool enter(struct backend *backend, const char *job_id, const struct place *place, const char *const *argv,
                  enum entry_mode mode, struct command *command, struct error *err)
{
    (void)job_id, (void)mode, (void)err;
    STRLIST_ADD(&command->argv, "sh", "-c", enter_sh, "sh");
    strlist_extend(&command->argv, argv);
    strlist_addf(&command->env, "HOME=%s/simulated/%s/%s", backend->state_dir, backend->name, place->node);
    strlist_addf(&command->env, "DEMO_NODE=%s", place->node);
    strlist_addf(&command->env, "PS1=%s (demo) $ ", place->node);
    return true;
}

const struct driver demo_driver = {
    .type = "demo",
    .settings = settings,
    .limits = "Everything is simulated but shells, copies and ports, which are this machine's.",
    .discover = discover,
    .open = open_demo,
    .close = close_demo,
    .fetch = fetch,
    .poll_seconds = 2,
    .sample = demo_sample,
    .sessions = {.plan = plan,
                 .submit = submit,
                 .observe = observe,
                 .set_life = set_life,
                 .abandon = abandon,
                 .release = release,
                 .deadline_keeper = "the simulated scheduler"},
    .session_extras = {.avoids_nodes = true},
    .jobs =
        {.inspect = inspect, .logs = demo_logs, .cancel = cancel_job, .diagnose = diagnose, .ended = demo_list_ended},
    .access = {.enter = enter,
               .ends_with_connection = true,
               .shell_note = "Demo shells are real shells on this machine, each in a scratch folder."},
    .server = {.simulated = true},
};
