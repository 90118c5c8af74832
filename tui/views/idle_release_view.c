/* Opts a session in to release when idle, or out again. */
#include "backends/io/clock.h"
#include "backends/ops/activity.h"
#include "backends/ops/session.h"
#include "tui/app.h"

#include <stdlib.h>
#include <strings.h>

struct change {
    struct config *config;
    struct session *session;
    int64_t seconds;
};

static void change_free(struct change *change)
{
    session_free(change->session);
    free(change);
}

static bool save(void *context, const struct cancel *cancel, struct error *err)
{
    struct change *change = context;
    /* So that it counts from now, and idleness from before the consent releases nothing. */
    activity_note(change->config, change->session);
    return session_set_idle_release(change->config, change->session, change->seconds, cancel, err);
}

static void saved(struct app *app, void *context, const struct error *err)
{
    struct change *change = context;
    const char *name = change->session->request.name;
    if (err)
        app_error(app, err);
    else if (change->seconds)
        app_activity(app, NULL, "%s will be released once idle for %s", name, duration_text(change->seconds).text);
    else
        app_activity(app, NULL, "%s will be kept while idle", name);
    app_refresh_sessions(app);
    change_free(change);
}

static void typed(struct app *app, void *context, const char *text)
{
    struct change *change = context;
    struct error err;
    if (text && (strcasecmp(text, "none") == 0 || duration_parse(text, &change->seconds, &err))) {
        app_work(app, save, saved, change);
        return;
    }
    if (text)
        app_error(app, &err);
    change_free(change);
}

static void ask(struct app *app, const struct selection *selection)
{
    struct change *change = xcalloc(1, sizeof *change);
    *change = (struct change){app_config(app), session_copy(selection->session)};
    char *prompt = text_format("Release %s when idle for (a time, or none)", selection->session->request.name);
    app_ask(app, prompt, selection->session->request.idle_release ? "none" : "1h", typed, change);
    free(prompt);
}

static bool is_held(struct app *app, const struct selection *selection)
{
    (void)app;
    return selection->session->state < SESSION_RELEASING;
}

static const struct action actions[] = {
    {"idle-release", "i", NULL, "Release it once idle for a time, or no longer", ON_SESSION, .mutates = true,
     .offered = is_held, .run = ask},
    {0},
};

const struct view idle_release_view = {.title = "Idle release", .actions = actions};
