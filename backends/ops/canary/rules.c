#include "backends/ops/canary/rules.h"

#include "backends/base/clock.h"
#include "backends/system/files.h"
#include "backends/system/user_regex.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MINUTE = 60 };

const struct setting canary_settings[] = {
    [GATE_STEPS] = {"min_steps", SETTING_TEXT, "the last step must be at least this"},
    [GATE_LOSS] = {"max_loss", SETTING_TEXT, "the last loss must be at most this"},
    [GATE_WALL_CLOCK] = {"max_wall_clock", SETTING_TEXT, "the longest training time, as seconds or a duration"},
    [GATE_THROUGHPUT] = {"min_throughput", SETTING_TEXT, "a share of the last passing runs' throughput, such as 80%"},
    {"metrics", SETTING_TEXT, "path or URL of tracker_metrics.jsonl; may hold {run_id} and {output_path}"},
    {"match", SETTING_TEXT, "a regular expression for the names of canary jobs"},
    WATCH_SETTINGS,
    {"start_limit", SETTING_DURATION, "the longest wait for training to start"},
    {"grace", SETTING_DURATION, "how long fatal trouble may stand before the run is given up"},
    {"expect_every", SETTING_DURATION, "with --forever, the longest gap between runs"},
    {"ci_url", SETTING_TEXT, "link to the CI run; may hold {run_id} and {ci_run}"},
    {"wandb_url", SETTING_TEXT, "link to the W&B run; may hold {run_id}"},
    {"webhook_env", SETTING_TEXT, "the variable that holds the Slack webhook's URL"},
    {"signatures", SETTING_LIST, "more failure signatures", signature_settings},
    {0},
};

/* "80%", "80" and "0.8" are the same. */
static bool read_share(char *text, double *percent)
{
    bool marked = text_ends(text, "%");
    if (marked)
        text[strlen(text) - 1] = '\0';
    text_trim(text);
    if (strcasecmp(text, "none") == 0)
        *percent = 0;
    else if (!text_to_double(text, percent))
        return false;
    if (!marked && *percent <= 1)
        *percent = round(*percent * 1e4) / 100;
    return *percent >= 0 && *percent <= 100;
}

static bool set_share(struct canary_rules *rules, const char *text, const char *origin, struct error *err)
{
    char *trimmed = xstrdup(text);
    text_trim(trimmed);
    bool ok = !*trimmed || read_share(trimmed, &rules->limits[GATE_THROUGHPUT]);
    free(trimmed);
    if (!ok)
        return error_set(err, ERR_USAGE,
                         "%s must be a share of the last passing runs' throughput, such as 80%%, not '%s'", origin,
                         text);
    return true;
}

bool canary_rules_set_limit(struct canary_rules *rules, enum gate_index gate, const char *text, const char *origin,
                            struct error *err)
{
    if (gate == GATE_THROUGHPUT)
        return set_share(rules, text, origin, err);
    char *trimmed = xstrdup(text);
    text_trim(trimmed);
    double number = NAN;
    int64_t seconds;
    if (!*trimmed)
        number = rules->limits[gate];
    else if (!text_to_double(trimmed, &number))
        number = gate == GATE_WALL_CLOCK && duration_parse(trimmed, &seconds, NULL) ? (double)seconds : NAN;
    free(trimmed);
    if (!isfinite(number))
        return error_set(err, ERR_USAGE, "%s must be a number%s, not '%s'", origin,
                         gate == GATE_WALL_CLOCK ? " of seconds or a duration such as 2h" : "", text);
    rules->limits[gate] = number;
    return true;
}

static void read_text(struct canary_rules *rules, const char **field, const cJSON *map, const char *key)
{
    if (*json_text(map, key))
        *field = arena_text(&rules->texts, json_text(map, key));
}

static void read_metrics_place(struct canary_rules *rules, const cJSON *map, const char *file)
{
    const char *place = json_text(map, "metrics");
    read_text(rules, &rules->metrics, map, "metrics");
    if (!*place || *place == '{' || strstr(place, "://") || !file)
        return;
    char *folder = path_folder(file), *path = path_resolve(folder, place);
    rules->metrics = arena_text(&rules->texts, path);
    free(path);
    free(folder);
}

static bool apply(struct canary_rules *rules, const cJSON *map, const char *file, struct error *err)
{
    for (int gate = 0; gate < GATE_COUNT; gate++) {
        const char *key = canary_settings[gate].name;
        if (!canary_rules_set_limit(rules, (enum gate_index)gate, json_text(map, key), key, err))
            return settings_blame(json_key(map, key), file, err);
    }
    rules->start_limit = settings_duration(map, "start_limit", rules->start_limit);
    rules->expect_every = settings_duration(map, "expect_every", rules->expect_every);
    rules->grace = settings_duration(map, "grace", rules->grace);
    read_metrics_place(rules, map, file);
    read_text(rules, &rules->ci_url, map, "ci_url");
    read_text(rules, &rules->wandb_url, map, "wandb_url");
    read_text(rules, &rules->webhook_env, map, "webhook_env");
    if (strstr(json_text(map, "webhook_env"), "://")) {
        error_set(err, ERR_USAGE, "webhook_env takes the name of a variable: the URL itself is a secret");
        return settings_blame(json_key(map, "webhook_env"), file, err);
    }
    if (!regex_read(&rules->match, map, "match", 0, file, err))
        return false;
    return watch_rules_apply(&rules->watch, map, file, err);
}

static bool apply_environment(struct canary_rules *rules, struct error *err)
{
    static const char *const variables[] = {"CANARY_MIN_STEPS", "CANARY_MAX_LOSS", "CANARY_MAX_WALL_CLOCK",
                                            "CANARY_MIN_THROUGHPUT"};
    for (enum gate_index gate = 0; gate < GATE_COUNT; gate++) {
        if (!canary_rules_set_limit(rules, gate, getenv(variables[gate]), variables[gate], err))
            return false;
    }
    return true;
}

/* Of settings the last one read holds, and of signatures the first that matches. */
static bool read_rules(struct canary_rules *rules, const struct config *config, const cJSON *ferry,
                       const char *ferry_file, struct error *err)
{
    const cJSON *section = NULL;
    const char *file = config ? config->file : NULL;
    if (!regex_compile(&rules->match, "^(grug-train-)?canary-", 0, err))
        return false;
    if (config && !config_section(config, "canary", canary_settings, &section, err))
        return false;
    if (!apply(rules, section, file, err))
        return false;
    if (!apply(rules, ferry, ferry_file, err))
        return false;
    if (!signatures_add(rules->signatures, json_key(ferry, "signatures"), ferry_file, err))
        return false;
    if (!signatures_add(rules->signatures, json_key(section, "signatures"), file, err))
        return false;
    return apply_environment(rules, err);
}

struct canary_rules *canary_rules_load(const struct config *config, const cJSON *ferry, const char *ferry_file,
                                       struct error *err)
{
    struct canary_rules *rules = xcalloc(1, sizeof *rules);
    *rules = (struct canary_rules){
        .limits = {40, 8.0, 7200},
        .start_limit = 45 * MINUTE,
        .expect_every = 28 * 60 * MINUTE,
        .grace = 5 * MINUTE,
        .signatures = signatures_new(),
    };
    watch_rules_init(&rules->watch);
    if (read_rules(rules, config, ferry, ferry_file, err))
        return rules;
    canary_rules_free(rules);
    return NULL;
}

void canary_rules_free(struct canary_rules *rules)
{
    if (!rules)
        return;
    signatures_free(rules->signatures);
    regex_free(rules->match);
    watch_rules_clear(&rules->watch);
    arena_clear(&rules->texts);
    free(rules);
}

bool canary_is_named(const struct canary_rules *rules, const char *name)
{
    return regexec(rules->match, path_name(name), 0, NULL, 0) == 0;
}

char *canary_expand(const char *text, const char *const *pairs)
{
    struct strbuf result = {0};
    while (*text) {
        const char *const *pair = pairs;
        while (*pair && !(*text == '{' && text_starts(text + 1, *pair) && text[1 + strlen(*pair)] == '}'))
            pair += 2;
        if (!*pair) {
            strbuf_add(&result, text++, 1);
        } else if (*pair[1]) {
            strbuf_puts(&result, pair[1]);
            text += strlen(*pair) + 2;
        } else {
            strbuf_clear(&result);
            return NULL;
        }
    }
    return strbuf_take(&result);
}
