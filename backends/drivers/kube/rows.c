#include "backends/drivers/kube/rows.h"

#include "backends/base/sort.h"
#include "backends/drivers/kube/runs.h"

#include <stdlib.h>
#include <string.h>

static void link_makers(struct kube_table *links, const struct kube_table *makers)
{
    struct kube_entry **entries = kube_table_entries(makers);
    for (struct kube_entry **entry = entries; *entry; entry++) {
        part_pointer maker = (part_pointer)(*entry)->record;
        struct strlist ids = {0};
        strlist_split(&ids, maker->part_ids, " ");
        strlist_add(&ids, maker->job_id);
        kube_link(links, strlist_words(&ids));
        strlist_clear(&ids);
    }
    free(entries);
}

/* A Workload of pods goes where they go. */
static const char *run_of(const struct kube_rows *rows, const struct kube_tables *tables, part_pointer part)
{
    const struct kube_entry *pod = *part->owner_uid ? kube_table_find(tables->pods, part->owner_uid) : NULL;
    return kube_climb(&rows->links, pod ? ((part_pointer)pod->record)->job_id : part->job_id);
}

static const char *reason_of(const struct kube_tables *tables, const char *uid, part_pointer part)
{
    if (!part->podless || *part->reason)
        return part->reason;
    const struct kube_entry *refusal = tables->refusals ? kube_table_find(tables->refusals, uid) : NULL;
    return refusal ? *(const char *const *)refusal->record : KUBE_NO_POD_YET;
}

/* Most records need no change, and are not copied. */
static part_pointer resolve(struct kube_rows *rows, const struct kube_tables *tables, const char *uid,
                            part_pointer part)
{
    const char *run = run_of(rows, tables, part), *reason = reason_of(tables, uid, part);
    if (run == part->job_id && reason == part->reason)
        return part;
    struct part_record *copy = arena_alloc(&rows->memory, sizeof *copy);
    *copy = *part;
    copy->job_id = run;
    copy->reason = reason;
    char *ids = text_format("%s %s", part->part_ids, part->job_id);
    copy->part_ids = arena_text(&rows->memory, ids);
    free(ids);
    return copy;
}

static void gather(struct kube_rows *rows, struct kube_claimed *claimed, const struct kube_table *table)
{
    struct kube_entry **entries = kube_table_entries(table);
    for (struct kube_entry **entry = entries; *entry; entry++) {
        part_pointer part = (part_pointer)(*entry)->record;
        bool is_only_a_link = part->source == PART_MAKER && !part->podless && *part->part_ids;
        if (part->source == PART_POD)
            part = kube_claimed_part(claimed, *entry);
        if (part && !is_only_a_link)
            *ARRAY_PUSH(rows->parts, rows->count) = resolve(rows, claimed->tables, (*entry)->key, part);
    }
    free(entries);
}

static int by_run_then_node(const void *left, const void *right)
{
    part_pointer a = *(const part_pointer *)left, b = *(const part_pointer *)right;
    int order = strcmp(a->job_id, b->job_id);
    if (!order)
        order = strcmp(a->node, b->node);
    return order ? order : b->source - a->source;
}

void kube_rows_gather(struct kube_rows *rows, struct kube_claimed *claimed)
{
    const struct kube_tables *tables = claimed->tables;
    *rows = (struct kube_rows){.links = kube_no_links};
    for (size_t i = 0; i < COUNT(tables->makers); i++)
        if (tables->makers[i])
            link_makers(&rows->links, tables->makers[i]);
    for (size_t i = 0; i < COUNT(tables->makers); i++)
        if (tables->makers[i])
            gather(rows, claimed, tables->makers[i]);
    gather(rows, claimed, tables->pods);
    gather(rows, claimed, tables->jobs);
    gather(rows, claimed, tables->workloads);
    stable_sort(rows->parts, rows->count, sizeof(part_pointer), by_run_then_node);
}

/* Kueue knows best why a job waits, then its Job, then a pod that has no node. */
static int reason_weight(part_pointer part)
{
    if (!*part->reason)
        return 0;
    if (text_equal(part->reason, KUBE_NO_POD_YET))
        return 1;
    if (part->source != PART_POD)
        return 3 + part->source;
    return *part->node ? 2 : 3;
}

static void describe_job(struct job *job, const part_pointer *parts, size_t count)
{
    int best_reason = 0;
    for (size_t i = 0; i < count; i++) {
        part_pointer part = parts[i];
        if (!job->user || text_starts(job->user, "ns/"))
            job->user = part->owner;
        if (reason_weight(part) > best_reason) {
            best_reason = reason_weight(part);
            job->reason = part->reason;
        }
        job->gpu_variant = text_or(job->gpu_variant, part->variant);
        job->gpu_model = text_or(job->gpu_model, part->model);
        job->priority = text_or(job->priority, part->priority);
        job->queue = text_or(job->queue, part->queue);
        job->precedence = job->precedence ? job->precedence : part->precedence;
        job->token = text_or(job->token, part->token);
        job->session_name = text_or(job->session_name, part->session);
        job->submitted_at = clock_earlier(job->submitted_at, part->created_at);
        job->started_at = clock_earlier(job->started_at, part->started_at);
        job->expires_at = clock_earlier(job->expires_at, part->expires_at);
    }
    job->name = text_or(job->session_name, strrchr(job->id, '/') + 1);
}

struct size {
    int nodes, gpus;
};

static void grow(struct size *size, int nodes, int gpus)
{
    size->nodes = MIN(size->nodes + nodes, INT32_MAX / 2);
    size->gpus = MIN(size->gpus + gpus, INT32_MAX / 2);
}

struct tally {
    struct size pods, unmade, asked; /* what there is, what podless makers add, and what Kueue or our Job asks for */
    int placed;
    bool unplaced, unstarted;
};

/* A maker that has pods, or has just got them, is counted through those. */
static bool adds_to_size(part_pointer part, bool has_pods)
{
    return part->source != PART_MAKER || (part->podless && (*part->part_ids || !has_pods));
}

/* A pod that is being deleted still holds its GPUs, but its replacement does not make the job bigger.
 * False if nothing counts. */
static bool take_tally(struct tally *tally, const part_pointer *parts, size_t count, bool *all_leaving)
{
    bool has_pods = false, counts = false;
    for (size_t i = 0; i < count; i++)
        has_pods |= parts[i]->source == PART_POD && !parts[i]->leaving;
    *all_leaving = true;
    for (size_t i = 0; i < count; i++)
        *all_leaving &= parts[i]->leaving || !adds_to_size(parts[i], has_pods);
    struct size workloads = {0}, own_job = {0};
    const char *last_node = "";
    for (size_t i = 0; i < count; i++) {
        part_pointer part = parts[i];
        if (!adds_to_size(part, has_pods))
            continue;
        counts = true;
        if (part->source == PART_MAKER) {
            grow(&tally->unmade, part->pods, part->gpus);
        } else if (part->source != PART_POD) {
            tally->unplaced |= part->source == PART_WORKLOAD;
            grow(part->source == PART_WORKLOAD ? &workloads : &own_job, part->pods, part->gpus);
        } else if (!part->leaving || *all_leaving) {
            tally->unplaced |= !*part->node;
            tally->unstarted |= part->unstarted != 0;
            tally->placed += *part->node != '\0';
            grow(&tally->pods, !*part->node || strcmp(part->node, last_node) != 0, part->gpus);
            last_node = part->node;
        }
    }
    tally->asked = (struct size){MAX(workloads.nodes, own_job.nodes), MAX(workloads.gpus, own_job.gpus)};
    return counts;
}

static bool size_job(struct job *job, const part_pointer *parts, size_t count)
{
    struct tally tally = {0};
    bool all_leaving = false;
    if (!take_tally(&tally, parts, count, &all_leaving))
        return false;
    bool lacks_pods = tally.unmade.nodes || tally.placed < tally.asked.nodes;
    bool lacks_nodes = !all_leaving && (tally.unplaced || lacks_pods);
    grow(&tally.pods, tally.unmade.nodes, tally.unmade.gpus);
    job->nodes = MAX(tally.pods.nodes, tally.asked.nodes);
    job->gpus = MAX(tally.pods.gpus, tally.asked.gpus);
    job->state = lacks_nodes || tally.unstarted ? JOB_PENDING : JOB_RUNNING;
    if (job->state == JOB_RUNNING)
        return true;
    job->started_at = 0;
    if (!lacks_nodes && tally.placed)
        job->wait = WAIT_TO_START;
    else if (!lacks_nodes || (!tally.unplaced && text_empty(job->queue)))
        job->wait = WAIT_HELD;
    return true;
}

static const char *join_part_ids(struct arena *memory, const char *run, const part_pointer *parts, size_t count)
{
    struct strlist ids = {0};
    for (size_t i = 0; i < count; i++)
        strlist_split(&ids, parts[i]->part_ids, " ");
    if (!ids.count)
        return "";
    strlist_sort(&ids);
    struct strbuf text = {0};
    for (size_t i = 0; i < ids.count; i++) {
        bool repeated = i > 0 && text_equal(ids.items[i], ids.items[i - 1]);
        if (!repeated && !text_equal(ids.items[i], run))
            strbuf_printf(&text, "%s%s", text.length ? " " : "", ids.items[i]);
    }
    const char *joined = arena_text(memory, strbuf_text(&text));
    strbuf_clear(&text);
    strlist_clear(&ids);
    return joined;
}

size_t kube_rows_read(struct kube_rows *rows, size_t first, struct job *job)
{
    const part_pointer *parts = rows->parts + first;
    *job = (struct job){.id = parts[0]->job_id};
    size_t count = 1;
    while (first + count < rows->count && strcmp(parts[count]->job_id, job->id) == 0)
        count++;
    describe_job(job, parts, count);
    job->part_ids = join_part_ids(&rows->memory, job->id, parts, count);
    if (!size_job(job, parts, count))
        job->id = NULL;
    bool has_its_pods = job->state == JOB_RUNNING || job->wait != WAIT_HELD;
    if (has_its_pods && text_equal(job->reason, KUBE_NO_POD_YET))
        job->reason = NULL;
    if (job->wait == WAIT_TO_START)
        job->reason = text_or(job->reason, "placed, but not started yet");
    return first + count;
}

void kube_rows_clear(struct kube_rows *rows)
{
    free(rows->parts);
    kube_table_clear(&rows->links);
    arena_clear(&rows->memory);
}
