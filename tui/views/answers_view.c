/* The commands that answer a question, as a page: why, usage, history, stacks, topo and doctor. */
#include "backends/io/secret.h"
#include "backends/ops/session.h"
#include "backends/ops/stacks.h"
#include "backends/ops/why.h"
#include "tui/cli/use_tables.h"
#include "tui/describe.h"
#include "widgets/box.h"
#include "widgets/log_view.h"

#include <stdlib.h>
#include <string.h>

enum { HANGING_INDENT = 4, MIN_WIDTH = 20 };

extern const struct view answers_view;

/* Lives until both its task has ended and its page was left. */
struct question {
    const char *name; /* the action's, which is also the command's */
    struct config *config;
    struct backend *backend;
    struct session *session;
    char *job_id, *owner, *title;
    struct task *task;
    struct strlist lines, problems;
    int64_t answered_at;
    int width; /* that the page was laid out for */
};

static struct question *shown;
static struct log_view *page;

static void question_free(struct question *question)
{
    session_free(question->session);
    free(question->job_id);
    free(question->owner);
    free(question->title);
    strlist_clear(&question->lines);
    strlist_clear(&question->problems);
    free(question);
}

static bool asks(const struct question *question, const char *name)
{
    return strcmp(question->name, name) == 0;
}

static bool ask_target(struct question *question, const struct target *target, const struct cancel *cancel,
                       struct error *err)
{
    if (asks(question, "stacks")) {
        cJSON *json = stacks_dump(question->config, target, &question->lines, &question->problems, cancel, err);
        bool dumped = json != NULL;
        cJSON_Delete(json);
        return dumped;
    }
    struct topologies nodes = {0};
    struct checks checks = {0};
    bool topo = asks(question, "topo");
    bool ok = topo ? topologies_read(question->config, target, &nodes, cancel, err)
                   : doctor_target(question->config, target, &checks, cancel, err);
    if (ok)
        topo ? topology_lines(&nodes, &question->lines) : checks_lines(&checks, &question->lines);
    topologies_clear(&nodes);
    checks_clear(&checks);
    return ok;
}

static bool ask_history(struct question *question)
{
    struct sessions sessions = {0};
    sessions_history(question->config, &sessions);
    sessions_load(question->config, &sessions);
    for (size_t i = 0; i < sessions.count / 2; i++) {
        struct session *older = sessions.items[i];
        sessions.items[i] = sessions.items[sessions.count - 1 - i];
        sessions.items[sessions.count - 1 - i] = older;
    }
    cJSON *unused = cJSON_CreateArray();
    history_lines(question->config, &sessions, 0, &question->lines, unused, unused);
    strlist_extend(&question->problems, strlist_words(&sessions.problems));
    cJSON_Delete(unused);
    sessions_clear(&sessions);
    return true;
}

static bool work(void *context, const struct cancel *cancel, struct error *err)
{
    struct question *question = context;
    if (asks(question, "history"))
        return ask_history(question);
    struct target *target = question->session ? target_of_session(question->config, question->session, cancel, err)
                                              : target_of_job(question->backend, question->job_id, cancel, err);
    bool ok = target != NULL;
    /* Ids are reused, and the consent was for one owner's job. */
    if (ok && !target_is_own(target) && !text_equal(target->owner, question->owner))
        ok = error_set(err, ERR_CONFLICT, "job '%s' is now %s's; choose it again", target->job_id, target->owner);
    ok = ok && ask_target(question, target, cancel, err);
    target_free(target);
    return ok;
}

static void add_line(const char *line, bool stands_out, int width)
{
    char *redacted = secret_redact(line), *printable = text_printable(redacted);
    const char *rest = printable;
    int indent = 0;
    do {
        size_t length = wrapped_row_length(rest, strlen(rest), width - indent);
        char *row = text_format("%s%*s%.*s\033[0m", stands_out ? "\033[1m" : "", indent, "", (int)length, rest);
        log_view_add(page, NULL, row, strlen(row));
        free(row);
        rest += length + strspn(rest + length, " ");
        indent = HANGING_INDENT;
    } while (*rest);
    free(printable);
    free(redacted);
}

/* Sentences break at spaces; tables stay whole, and scroll sideways. */
static void lay_out(struct question *question, int width)
{
    bool tabular = asks(question, "usage") || asks(question, "history") || asks(question, "topo");
    question->width = width;
    log_view_reset(page);
    for (size_t i = 0; i < question->problems.count; i++)
        add_line(question->problems.items[i], true, width);
    for (size_t i = 0; i < question->lines.count; i++) {
        const char *line = question->lines.items[i];
        bool stands_out = text_starts(line, "== ") || text_starts(line, "FAIL") || text_starts(line, "Suspect");
        add_line(line, stands_out, tabular && !stands_out ? INT16_MAX : width);
    }
}

static void answered(struct app *app, void *context, const struct error *err)
{
    (void)app;
    struct question *question = context;
    question->task = NULL;
    if (question != shown) {
        question_free(question);
        return;
    }
    if (err)
        strlist_add(&question->problems, err->message);
    question->answered_at = clock_unix();
    question->width = 0;
}

static void ask_why(struct app *app, struct question *question)
{
    const struct snapshot *snapshot = app_snapshot(app, question->backend);
    const struct job *job = snapshot ? snapshot_job(snapshot, question->job_id) : NULL;
    if (job)
        cJSON_Delete(why_explain(question->backend, snapshot, job, app_sessions(app), clock_unix(), &question->lines));
    else
        strlist_add(&question->lines, "It is not in the queue now.");
}

static void ask_usage(struct app *app, struct question *question)
{
    struct holdings jobs = {0}, users = {0};
    for (struct backend *const *backend = app_backends(app); *backend; backend++)
        if (!app_same_cluster(app, *backend))
            holdings_add_jobs(&jobs, *backend, app_snapshot(app, *backend), app_readings(app));
    holdings_sum_users(&jobs, &users);
    holdings_lines(&jobs, &users, &question->lines);
    holdings_clear(&jobs);
    holdings_clear(&users);
}

static void ask(struct app *app, const struct selection *selection)
{
    (void)selection;
    if (shown->task)
        return;
    strlist_clear(&shown->lines);
    strlist_clear(&shown->problems);
    if (asks(shown, "why") || asks(shown, "usage")) {
        asks(shown, "why") ? ask_why(app, shown) : ask_usage(app, shown);
        answered(app, shown, NULL);
    } else {
        shown->task = app_work(app, work, answered, shown);
    }
}

static void closed(struct app *app)
{
    (void)app;
    if (shown && shown->task)
        task_cancel(shown->task);
    else if (shown)
        question_free(shown);
    if (page)
        log_view_free(page);
    shown = NULL;
    page = NULL;
}

static void show(struct app *app, void *context, bool agreed)
{
    if (!agreed) {
        question_free(context);
        return;
    }
    closed(app);
    shown = context;
    page = log_view_new();
    log_view_toggle(page, LOG_FOLLOW);
    ask(app, NULL);
    if (!app_showing(app, &answers_view))
        app_push(app, &answers_view);
}

static void open_answer(struct app *app, const struct selection *selection)
{
    static const char *const titles[][2] = {
        {"why", "Why it waits"}, {"usage", "Held against used"}, {"history", "Your sessions"},
        {"stacks", "Stacks"},    {"topo", "Topology"},           {"doctor", "Acceptance check"},
    };
    size_t kind = 0;
    while (kind + 1 < COUNT(titles) && !text_equal(titles[kind][0], app_action_name(app)))
        kind++;
    struct question *question = xcalloc(1, sizeof *question);
    *question = (struct question){titles[kind][0], app_config(app)};
    if (asks(question, "usage") || asks(question, "history")) {
        question->title = xstrdup(titles[kind][1]);
        show(app, question, true);
        return;
    }
    const struct session *session = selection->session;
    const struct job *job = selection->job;
    question->backend = selection->backend;
    question->session = session ? session_copy(session) : NULL;
    question->job_id = xstrdup(session ? session->job_id : job->id);
    question->owner = xstrdup(session ? session->owner : job->user);
    question->title =
        text_format("%s: %s", titles[kind][1], session ? session->request.name : text_or(job->name, job->id));
    if (session || asks(question, "why") || job_is_own(selection->backend, job))
        show(app, question, true);
    else
        app_confirm(app, show, question, "Job %s belongs to %s. Enter it?", job->id,
                    text_or(job->user, "someone else"));
}

static void draw(struct app *app, struct surface body)
{
    struct spans when = {0}, position = {0};
    int width = MAX(MIN_WIDTH, surface_inset(body, 2, 1).width);
    if (!shown->task && shown->width != width)
        lay_out(shown, width);
    log_view_draw(page, surface_inset(body, 2, 1));
    if (!log_view_count(page))
        draw_placeholder(surface_inset(body, 1, 1), shown->task ? "Asking..." : "Nothing.");
    if (shown->task)
        spans_add(&when, ROLE_DIM, "asking");
    else
        spans_add(&when, ROLE_DIM, "as of %s ago", age_text(shown->answered_at).text);
    describe_stale_backends(app, &when);
    log_view_describe(page, &position);
    draw_border(body, &(struct box){shown->title, &when, &position});
}

static struct log_view *shown_page(struct app *app)
{
    (void)app;
    return page;
}

static bool waits(struct app *app, const struct selection *selection)
{
    (void)app;
    if (selection->kind == ON_SESSION)
        return selection->backend && selection->session->state == SESSION_QUEUED;
    return selection->job && selection->job->state == JOB_PENDING;
}

static bool can_be_entered(struct app *app, const struct selection *selection)
{
    (void)app;
    const struct driver *driver = selection->backend ? selection->backend->driver : NULL;
    if (!driver || !driver->enter || driver->simulated)
        return false;
    if (selection->session)
        return selection->session->state == SESSION_READY || selection->session->state == SESSION_DEGRADED;
    return selection->job && selection->job->state == JOB_RUNNING;
}

static void why_words(struct app *app, const struct selection *selection, struct strlist *words)
{
    (void)app;
    if (selection->session)
        STRLIST_ADD(words, "why", "--name", selection->session->request.name);
    else
        STRLIST_ADD(words, "--cluster", selection->backend->name, "why", "--", selection->job->id);
}

static void add_target_words(const struct selection *selection, const char *command, struct strlist *words)
{
    if (selection->session)
        STRLIST_ADD(words, command, "--name", selection->session->request.name);
    else
        STRLIST_ADD(words, command, "--cluster", selection->backend->name, "--job", selection->job->id);
}

#define WORDS_FUNCTION(name, statement) \
    static void name(struct app *app, const struct selection *selection, struct strlist *words) \
    { \
        (void)app; \
        (void)selection; \
        statement; \
    }
WORDS_FUNCTION(stacks_words, add_target_words(selection, "stacks", words))
WORDS_FUNCTION(topo_words, add_target_words(selection, "topo", words))
WORDS_FUNCTION(doctor_words, add_target_words(selection, "doctor", words))
WORDS_FUNCTION(usage_words, strlist_add(words, "usage"))
WORDS_FUNCTION(history_words, STRLIST_ADD(words, "history", "--all"))

static const struct action actions[] = {
    {"why", "W", "why", "Why it waits: what is missing, and who holds it", ON_JOB | ON_SESSION, .offered = waits,
     .run = open_answer, .command = why_words},
    {"stacks", "S", NULL, "Dump every rank's stack, grouping equal ones", ON_JOB | ON_SESSION, .mutates = true,
     .offered = can_be_entered, .run = open_answer, .command = stacks_words},
    {"topo", NULL, NULL, "Its nodes' GPUs, NVLink and InfiniBand", ON_JOB | ON_SESSION, .offered = can_be_entered,
     .run = open_answer, .command = topo_words},
    {"doctor", NULL, NULL, "Check its nodes before trusting them", ON_JOB | ON_SESSION, .offered = can_be_entered,
     .run = open_answer, .command = doctor_words},
    {"usage", "U", NULL, "Held against used, for each user and job", .global = true, .run = open_answer,
     .command = usage_words},
    {"history", "H", NULL, "Your sessions, with GPU-hours held and used", .global = true, .run = open_answer,
     .command = history_words},
    {"ask-again", "r", "again", "Ask again", .run = ask},
    {0},
};

const struct view answers_view = {
    .title = "Answers", .actions = actions, .draw = draw, .log = shown_page, .closed = closed};
