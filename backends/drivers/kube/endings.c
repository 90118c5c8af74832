#include "backends/drivers/kube/endings.h"

#include "backends/drivers/kube/objects.h"
#include "backends/drivers/kube/resources.h"
#include "backends/drivers/kube/runs.h"
#include "backends/drivers/kube/verdict.h"

#include "backends/base/sort.h"

#include <stdlib.h>
#include <string.h>

enum { DEEPEST_TEMPLATE = 12, MOST_REPLICAS = 1000000 };

/* One maker or pod. */
struct kube_piece {
    const char *id, *run_id;
    const char *owner, *variant, *priority, *session;
    struct kube_verdict verdict; /* its reason is in the arena */
    int64_t created_at;
    int pods, gpus;
    bool is_pod, is_batch_job;
    bool counts; /* the queue would have shown it */
};

static bool is_new(struct kube_endings *endings, const cJSON *object)
{
    const char *uid = json_text(object, "metadata.uid");
    if (*uid && text_map_get(&endings->taken, uid))
        return false;
    text_map_put(&endings->taken, uid, endings);
    return true;
}

static struct kube_piece *add_piece(struct kube_endings *endings, const char *id, const cJSON *object,
                                    const struct kube_demand *demand, struct kube_verdict verdict)
{
    struct arena *texts = &endings->texts;
    const cJSON *spec = demand->gpu_spec;
    char *owner = kube_owner(object), *reason = verdict.reason;
    struct short_text variant = kube_wanted_variant(spec);
    verdict.reason = (char *)arena_text(texts, reason);
    struct kube_piece *piece = ARRAY_PUSH(endings->pieces, endings->count);
    *piece = (struct kube_piece){
        .id = arena_text(texts, id),
        .owner = arena_text(texts, owner),
        .variant = arena_text(texts, text_or(kube_annotation(object, KUBE_VARIANT_NOTE), variant.text)),
        .priority = arena_text(texts, json_text(spec, "priorityClassName")),
        .session = arena_text(texts, kube_annotation(object, KUBE_SESSION_NOTE)),
        .verdict = verdict,
        .created_at = kube_time(object, "metadata.creationTimestamp"),
        .pods = demand->pods,
        .gpus = demand->gpus,
        .counts = demand->gpus || text_equal(kube_label(object, KUBE_MANAGER_LABEL), KUBE_MANAGER),
    };
    free(reason);
    free(owner);
    return piece;
}

/* Every kind nests pod templates in its own way, but all count them by the same two words. */
static void add_templates(struct kube_demand *demand, const cJSON *value,
                          int64_t copies, /* NOLINT(misc-no-recursion) */
                          int depth)
{
    if (json_key(value, "containers")) {
        kube_demand_add(demand, copies, value);
        return;
    }
    int64_t at_once = json_int(value, "replicas", json_int(value, "parallelism", 1));
    int64_t times = MIN(at_once, json_int(value, "completions", at_once));
    times = CLAMP(times, 0, MOST_REPLICAS);
    JSON_EACH (member, value)
        if (member->child && depth < DEEPEST_TEMPLATE)
            add_templates(demand, member, MIN(copies * times, MOST_REPLICAS), depth + 1);
}

void kube_endings_take_maker(struct kube_endings *endings, const cJSON *maker)
{
    if (!is_new(endings, maker))
        return;
    struct strlist ids = {0};
    struct kube_demand demand = {0};
    if (!endings->links.record_size)
        endings->links = kube_no_links;
    kube_lineage(maker, &ids);
    kube_link(&endings->links, strlist_words(&ids));
    add_templates(&demand, json_get(maker, "spec"), 1, 0);
    struct kube_piece *piece = add_piece(endings, ids.items[0], maker, &demand, kube_maker_verdict(maker));
    piece->is_batch_job = strchr(piece->id, '/') == strrchr(piece->id, '/');
    strlist_clear(&ids);
}

/* What keeps its pods running has no end of its own. */
static bool is_service(const char *id)
{
    for (const char *const *kind =
             WORDS("/deployment/", "/replicaset/", "/statefulset/", "/daemonset/", "/leaderworkerset/");
         *kind; kind++)
        if (strstr(id, *kind))
            return true;
    return false;
}

void kube_endings_take_pod(struct kube_endings *endings, const cJSON *pod)
{
    char *id = kube_pod_run_id(pod);
    if (!is_service(id) && is_new(endings, pod)) {
        const cJSON *spec = json_get(pod, "spec");
        struct kube_demand demand = {spec, 1, kube_pod_gpus(spec)};
        struct kube_piece *piece = add_piece(endings, id, pod, &demand, kube_pod_verdict(pod));
        piece->is_pod = true;
        piece->counts |= json_first(json_get(spec, "resourceClaims")) != NULL;
    }
    free(id);
}

/* What stands for the whole run comes first, then its other makers, then its pods, oldest first. */
static int by_run(const void *left, const void *right)
{
    const struct kube_piece *a = left, *b = right;
    int order = strcmp(a->run_id, b->run_id);
    order = order ? order : a->is_pod - b->is_pod;
    order = order ? order : text_equal(b->id, b->run_id) - text_equal(a->id, a->run_id);
    return order ? order : (a->created_at > b->created_at) - (a->created_at < b->created_at);
}

static void sort_pieces(struct kube_endings *endings)
{
    for (size_t i = 0; i < endings->count; i++)
        endings->pieces[i].run_id = kube_climb(&endings->links, endings->pieces[i].id);
    stable_sort(endings->pieces, endings->count, sizeof *endings->pieces, by_run);
}

struct run_pieces {
    const struct kube_piece *first, *end;
};

static struct run_pieces run_at(const struct kube_endings *endings, size_t index)
{
    struct run_pieces run = {&endings->pieces[index], &endings->pieces[index]};
    while (run.end < endings->pieces + endings->count && text_equal(run.end->run_id, run.first->run_id))
        run.end++;
    return run;
}

static const struct kube_piece *head_of(struct run_pieces run)
{
    return !run.first->is_pod && text_equal(run.first->id, run.first->run_id) ? run.first : NULL;
}

/* The first to fail by itself in the last attempt: the others were stopped after it, or lost it as a peer. */
static const struct kube_piece *find_culprit(struct run_pieces run, bool among_pods)
{
    const struct kube_piece *culprit = NULL;
    for (const struct kube_piece *piece = run.first; piece < run.end; piece++) {
        if (piece->is_pod != among_pods || piece->verdict.outcome <= OUTCOME_SUCCEEDED)
            continue;
        bool was_stopped = piece->verdict.outcome == OUTCOME_CANCELLED;
        if (!culprit || (culprit->verdict.outcome == OUTCOME_CANCELLED && !was_stopped)) {
            culprit = piece;
            continue;
        }
        bool is_next_attempt = piece->created_at >= culprit->verdict.ended_at;
        if (!was_stopped && (is_next_attempt || piece->verdict.ended_at < culprit->verdict.ended_at))
            culprit = piece;
    }
    return culprit;
}

/* Where the object of the whole run is gone, or may not be read. */
static bool judge_by_parts(struct run_pieces run, struct kube_verdict *verdict)
{
    const struct kube_piece *culprit = find_culprit(run, run.first->is_pod);
    bool went_on = false;
    int64_t ended_at = 0;
    for (const struct kube_piece *piece = run.first; piece < run.end; piece++) {
        if (!piece->verdict.outcome)
            return false;
        ended_at = MAX(ended_at, piece->verdict.ended_at);
        went_on |= culprit && piece->created_at > culprit->verdict.ended_at;
    }
    *verdict = culprit ? culprit->verdict : run.first->verdict;
    verdict->ended_at = ended_at;
    if (went_on)
        *verdict = (struct kube_verdict){OUTCOME_NONE, UNKNOWN, 0, ended_at, "a part failed, and a later one did not"};
    return true;
}

/* False if it goes on. */
static bool judge(struct run_pieces run, struct kube_verdict *verdict)
{
    const struct kube_piece *head = head_of(run), *culprit = find_culprit(run, true);
    if (head)
        *verdict = head->verdict;
    if (head ? !verdict->outcome : !judge_by_parts(run, verdict))
        return false;
    if (verdict->outcome == OUTCOME_FAILED && culprit && culprit->verdict.outcome != OUTCOME_CANCELLED) {
        verdict->outcome = culprit->verdict.outcome;
        verdict->exit_code = culprit->verdict.exit_code;
        verdict->reason = (char *)text_or(culprit->verdict.reason, verdict->reason);
    }
    return true;
}

/* A maker says what was asked for; pods also count every attempt. */
static void measure(struct run_pieces run, struct job *job)
{
    struct size {
        int64_t pods, gpus;
    } largest = {0}, of_jobs = {0}, of_pods = {0};
    for (const struct kube_piece *piece = run.first; piece < run.end; piece++) {
        struct size *sum = piece->is_pod ? &of_pods : &of_jobs;
        if (piece->counts && (piece->is_pod || piece->is_batch_job))
            *sum = (struct size){sum->pods + piece->pods, sum->gpus + piece->gpus};
        else if (piece->gpus > largest.gpus)
            largest = (struct size){piece->pods, piece->gpus};
    }
    if (!largest.gpus)
        largest = of_jobs.gpus ? of_jobs : of_pods;
    job->nodes = largest.pods ? (int)MIN(largest.pods, INT32_MAX) : UNKNOWN;
    job->gpus = largest.gpus ? (int)MIN(largest.gpus, INT32_MAX) : UNKNOWN;
}

/* False if the queue would never have shown it. */
static bool describe(struct run_pieces run, struct job *job)
{
    bool counts = false, has_pods = run.end[-1].is_pod;
    *job = (struct job){.id = run.first->run_id};
    for (const struct kube_piece *piece = run.first; piece < run.end; piece++) {
        counts |= piece->counts;
        if (!job->user || text_starts(job->user, "ns/"))
            job->user = piece->owner;
        job->gpu_variant = text_or(job->gpu_variant, piece->variant);
        job->priority = text_or(job->priority, piece->priority);
        job->session_name = text_or(job->session_name, piece->session);
        job->submitted_at = clock_earlier(job->submitted_at, piece->created_at);
        /* A maker's own start is before its pods have waited for nodes. */
        if (piece->is_pod == has_pods)
            job->started_at = clock_earlier(job->started_at, piece->verdict.started_at);
    }
    job->name = text_or(job->session_name, strrchr(job->id, '/') + 1);
    measure(run, job);
    return counts;
}

bool kube_endings_need_live_pods(struct kube_endings *endings, int64_t since)
{
    sort_pieces(endings);
    for (size_t at = 0; at < endings->count;) {
        struct run_pieces run = run_at(endings, at);
        struct kube_verdict verdict;
        struct job job;
        at += (size_t)(run.end - run.first);
        bool may_have_more = !head_of(run) && !strstr(run.first->run_id, "/pod/");
        if (may_have_more && judge(run, &verdict) && verdict.ended_at >= since && describe(run, &job))
            return true;
    }
    return false;
}

void kube_endings_give(struct kube_endings *endings, const struct ended_query *query, int64_t skew,
                       struct ended_jobs *jobs)
{
    sort_pieces(endings);
    for (size_t at = 0; at < endings->count;) {
        struct run_pieces run = run_at(endings, at);
        struct kube_verdict verdict;
        struct job job;
        at += (size_t)(run.end - run.first);
        if (!judge(run, &verdict) || !describe(run, &job))
            continue;
        struct ended_job ended = {job, verdict.outcome, verdict.exit_code, verdict.ended_at, job.submitted_at};
        ended.job.reason = verdict.reason;
        int64_t *instants[] = {&ended.job.submitted_at, &ended.job.started_at, &ended.ended_at};
        for (size_t i = 0; i < COUNT(instants); i++)
            *instants[i] -= *instants[i] ? skew : 0;
        if (ended_query_fits(query, job.user, ended.ended_at))
            ended_jobs_add(jobs, &ended);
    }
}

void kube_endings_clear(struct kube_endings *endings)
{
    free(endings->pieces);
    text_map_clear(&endings->taken);
    kube_table_clear(&endings->links);
    arena_clear(&endings->texts);
}
