/* Every action with the keys in force, the map's legend, and what each backend lacks. */
#include "tui/core.h"
#include "tui/fleet_map.h"
#include "widgets/box.h"
#include "widgets/sheet.h"

enum { COLUMN_WIDTH = 56 };

extern const struct view general_view, log_keys_view;

static struct sheet sheet = {COLUMN_WIDTH, ROLE_KEY};

static void add_binding(struct app *app, const struct binding *binding)
{
    struct strbuf keys = {0};
    struct spans text = {0};
    bool off = binding->action.mutates && app->config->read_only;
    for (const int *key = binding->keys; *key; key++)
        strbuf_printf(&keys, "%s%s", keys.length ? " " : "", key_name(*key).text);
    spans_add(&text, off ? ROLE_DIM : ROLE_TEXT, "%s%s", text_or(binding->action.help, ""),
              off ? " (read-only: off)" : "");
    spans_item(&text, ROLE_DIM, ":%s", binding->action.name);
    if (keys.length || !text_starts(binding->action.name, "theme-")) {
        sheet_add_spans(&sheet, strbuf_text(&keys), &text);
    }
    strbuf_clear(&keys);
}

/* Under which heading an action is listed. */
static const char *section_of(const struct binding *binding)
{
    const struct action *action = &binding->action;
    if (action->on)
        return action->on & ON_BACKEND   ? "On a row"
               : action->on & ON_SESSION ? "On a session or job"
                                         : "On a job or node";
    if (!action->global || binding->view == &general_view || binding->view == &log_keys_view)
        return binding->view->title;
    return "Anywhere";
}

static void build(struct app *app)
{
    struct strlist sections = {0};
    struct spans legend = {0};
    const struct view *below = app->stack[app->depth - 2];
    if (below->tab != 1)
        strlist_add(&sections, below->log ? log_keys_view.title : below->title);
    for (const char *const *first =
             WORDS("On a session or job", "Anywhere", "On a row", "On a job or node", "Overview");
         *first; first++)
        strlist_add_once(&sections, *first);
    strlist_add_once(&sections, general_view.title);
    for (size_t i = 0; i < app->binding_count; i++)
        if (!app->bindings[i].view->dialog)
            strlist_add_once(&sections, section_of(&app->bindings[i]));

    for (size_t i = 0; i < sections.count; i++) {
        size_t before = sheet.count;
        for (const struct binding *binding = app->bindings; binding < app->bindings + app->binding_count; binding++) {
            if (!text_equal(section_of(binding), sections.items[i]))
                continue;
            if (sheet.count == before)
                sheet_heading(&sheet, sections.items[i]);
            add_binding(app, binding);
        }
    }
    sheet_heading(&sheet, "The map: one cell is one GPU");
    fleet_legend(~0U, MAP_USE, &legend);
    sheet_add_spans(&sheet, "", &legend);
    sheet_add(&sheet, "*", ROLE_TEXT, "A node of one of your sessions. An underlined, folded cell hides trouble.");
    for (struct backend *const *backend = app_backends(app); *backend; backend++) {
        if ((*backend)->driver->limits && !strlist_has(&sections, (*backend)->driver->limits)) {
            strlist_add(&sections, (*backend)->driver->limits);
            sheet_heading(&sheet, (*backend)->name);
            sheet_add(&sheet, (*backend)->driver->type, ROLE_TEXT, "%s", (*backend)->driver->limits);
        }
    }
    strlist_clear(&sections);
}

static void draw(struct app *app, struct surface body)
{
    struct spans more = {0}, note = {0};
    if (!sheet.count)
        build(app);
    sheet_draw(&sheet, surface_inset(body, 2, 1));
    sheet_describe(&sheet, &more);
    spans_add(&note, ROLE_DIM, "in shells, press %s first", app_key(app, "prefix").text);
    draw_border(body, &(struct box){"Help", .top_right = &note, .bottom_right = &more});
}

static bool input(struct app *app, const struct event *event)
{
    (void)app;
    return sheet_input(&sheet, event);
}

static void closed(struct app *app)
{
    (void)app;
    sheet_clear(&sheet);
    sheet.top = 0;
}

const struct view help_view = {.title = "Help", .draw = draw, .input = input, .closed = closed};
