/* Finds the API key where RunPod's own tools keep it. */
#include "backends/drivers/runpod/runpod.h"
#include "backends/io/files.h"
#include "backends/io/secret.h"

#include <stdlib.h>
#include <string.h>

#define KEY_FILE "~/.runpod/config.toml"

/* A bare or quoted TOML word, which ends at one of `stops` if bare. Keys need no escapes. */
static char *word_at(const char *text, const char *stops)
{
    text += strspn(text, " \t");
    if (*text == '"' || *text == '\'')
        return xstrndup(text + 1, strcspn(text + 1, (char[]){*text, '\0'}));
    return xstrndup(text, strcspn(text, stops));
}

char *runpod_key_in(const char *toml, const char *profile)
{
    struct strlist lines = {0};
    strlist_split(&lines, text_starts(toml, "\xEF\xBB\xBF") ? toml + 3 : toml, "\r\n");
    char *table = NULL, *in_profile = NULL, *at_top = NULL;
    for (size_t i = 0; i < lines.count; i++) {
        char *line = lines.items[i];
        text_trim(line);
        if (line[0] == '[') {
            free(table);
            table = word_at(line + 1, " \t]");
        } else if (strchr(line, '=')) {
            char *name = word_at(line, " \t="), *value = word_at(strchr(line, '=') + 1, " \t#");
            if (*value && table && text_equal(table, profile) && text_equal(name, "api_key"))
                text_assign(&in_profile, value);
            else if (*value && !table && (text_equal(name, "apikey") || text_equal(name, "apiKey")))
                text_assign(&at_top, value);
            free(name);
            free(value);
        }
    }
    if (!in_profile && at_top && text_equal(profile, "default"))
        in_profile = xstrdup(at_top);
    free(at_top);
    free(table);
    strlist_clear(&lines);
    return in_profile;
}

static char *key_from_file(const char *profile, struct error *err)
{
    char *path = path_resolve(NULL, KEY_FILE), *key = NULL;
    struct strbuf text = {0};
    if (!file_exists(path) || file_read(path, 1 << 20, &text, err)) {
        key = runpod_key_in(strbuf_text(&text), text_or(profile, "default"));
        if (!key && *profile)
            error_set(err, ERR_AUTH, KEY_FILE " has no api_key under [%s]; add one, or change `profile`", profile);
        else if (!key)
            error_set(err, ERR_AUTH, "no RunPod key; set RUNPOD_API_KEY, or api_key under [default] in " KEY_FILE);
    }
    strbuf_clear(&text);
    free(path);
    return key;
}

char *runpod_key(const cJSON *settings, struct error *err)
{
    const char *profile = json_text(settings, "profile"), *variable = getenv("RUNPOD_API_KEY");
    char *key = !*profile && !text_empty(variable) ? xstrdup(variable) : key_from_file(profile, err);
    if (key) {
        text_trim(key);
        secret_register(key);
    }
    return key;
}
