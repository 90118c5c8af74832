#include "backends/drivers/iris/workspace.h"

#include "backends/drivers/iris/cluster_file.h"
#include "backends/io/checkout.h"
#include "backends/io/files.h"
#include "backends/io/memory.h"

#include <fnmatch.h>
#include <regex.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { PYPROJECT_LIMIT = 4 << 20 };

/* What Iris's client leaves out always, and unless the project includes it. */
static const char NEVER[] = "(^|/)(\\.git|\\.venv|venv|target|node_modules|__pycache__|\\.(mypy|pytest|ruff)_cache|"
                            "[^/]*\\.egg-info)(/|$)|(^|/)(\\.marin\\.yaml|gha-creds-[^/]+\\.json)$|\\.(mov|pyc|so)$";
static const char NOT_BY_DEFAULT[] = "(^|/)(docs|tests|journeys-out|\\.(agents|claude|codex|github))(/|$)|"
                                     "(^|/)(AGENTS|TESTING|OPS)\\.md$|\\.ipynb$";

struct rules {
    regex_t never, not_by_default, *excluded;
    size_t excluded_count;
    struct strlist included;
};

static const char *next_line(const char *text)
{
    text += strcspn(text, "\n");
    return text + (*text == '\n');
}

static void read_strings(const char *at, struct strlist *values)
{
    while (*at && *at != ']') {
        if (*at != '"' && *at != '\'') {
            at = *at == '#' ? next_line(at) : at + 1;
            continue;
        }
        struct strbuf value = {0};
        char quote = *at++;
        for (; *at && *at != quote; at++) {
            at += quote == '"' && *at == '\\' && at[1];
            strbuf_add(&value, at, 1);
        }
        at += *at == quote;
        if (value.length)
            strlist_add(values, value.data);
        strbuf_clear(&value);
    }
}

void workspace_bundle_setting(const char *toml, const char *key, struct strlist *values)
{
    bool inside = false;
    for (const char *line = toml; *line; line = next_line(line)) {
        line += strspn(line, " \t");
        if (*line == '[')
            inside = text_starts(line, "[tool.iris.bundle]");
        if (!inside || !text_starts(line, key))
            continue;
        const char *value = line + strlen(key) + strspn(line + strlen(key), " \t=");
        if (*value == '[') {
            read_strings(value + 1, values);
            return;
        }
    }
}

/* Python's patterns, in the spellings that projects use for paths. */
static bool compile_python_pattern(regex_t *compiled, const char *pattern)
{
    struct strbuf posix = {0};
    for (const char *at = pattern; *at; at++) {
        bool group = text_starts(at, "(?:"), escape = *at == '\\' && at[1];
        if (escape && at[1] == 'd')
            strbuf_puts(&posix, "[0-9]");
        else
            strbuf_add(&posix, at, 1 + escape);
        at += group ? 2 : escape;
    }
    bool ok =
        !strstr(strbuf_text(&posix), "(?") && regcomp(compiled, strbuf_text(&posix), REG_EXTENDED | REG_NOSUB) == 0;
    strbuf_clear(&posix);
    return ok;
}

static bool read_rules(const char *folder, struct rules *rules, struct error *err)
{
    struct strbuf toml = {0};
    struct strlist patterns = {0};
    char *path = text_format("%s/pyproject.toml", folder);
    bool ok = file_read(path, PYPROJECT_LIMIT, &toml, err);
    regcomp(&rules->never, NEVER, REG_EXTENDED | REG_NOSUB);
    regcomp(&rules->not_by_default, NOT_BY_DEFAULT, REG_EXTENDED | REG_NOSUB);
    workspace_bundle_setting(strbuf_text(&toml), "include", &rules->included);
    workspace_bundle_setting(strbuf_text(&toml), "exclude", &patterns);
    rules->excluded = xcalloc(patterns.count + 1, sizeof *rules->excluded);
    for (size_t i = 0; ok && i < patterns.count; i++) {
        ok = compile_python_pattern(&rules->excluded[i], patterns.items[i]) ||
             error_set(err, ERR_USAGE, "%s: cannot read the exclude pattern '%s'; simplify it, or pass --no-bundle",
                       path, patterns.items[i]);
        rules->excluded_count += ok;
    }
    free(path);
    strlist_clear(&patterns);
    strbuf_clear(&toml);
    return ok;
}

static void clear_rules(struct rules *rules)
{
    regfree(&rules->never);
    regfree(&rules->not_by_default);
    while (rules->excluded_count)
        regfree(&rules->excluded[--rules->excluded_count]);
    free(rules->excluded);
    strlist_clear(&rules->included);
}

static bool matches(const regex_t *pattern, const char *path)
{
    return regexec(pattern, path, 0, NULL, 0) == 0;
}

static bool glob_matches(const char *glob, const char *path)
{
    const char *deep = strstr(glob, "**/"); /* any number of folders, none included */
    char *shallow = deep ? text_format("%.*s%s", (int)(deep - glob), glob, deep + 3) : NULL;
    bool found =
        fnmatch(glob, path, strstr(glob, "**") ? 0 : FNM_PATHNAME) == 0 || (shallow && glob_matches(shallow, path));
    free(shallow);
    return found;
}

static bool forbidden(const struct rules *rules, const char *path)
{
    for (size_t i = 0; i < rules->excluded_count; i++)
        if (matches(&rules->excluded[i], path))
            return true;
    return matches(&rules->never, path);
}

static bool wanted(const struct rules *rules, const char *path)
{
    if (forbidden(rules, path) || strpbrk(path, "\r\n")) /* git takes one name a line */
        return false;
    for (size_t i = 0; i < rules->included.count; i++)
        if (glob_matches(rules->included.items[i], path))
            return true;
    return !matches(&rules->not_by_default, path);
}

/* A link travels as its target's content, so the target must be a file that could travel itself. */
static bool safe_to_read(const char *folder, const char *path, const struct rules *rules, const struct strlist *listed)
{
    char *full = text_format("%s/%s", folder, path), *target = realpath(full, NULL);
    size_t skip = strlen(folder);
    struct stat info;
    bool safe =
        target && stat(target, &info) == 0 && S_ISREG(info.st_mode) &&
        (text_equal(full, target) || (text_starts(target, folder) && target[skip] == '/' &&
                                      strlist_has(listed, target + skip + 1) && !forbidden(rules, target + skip + 1)));
    free(target);
    free(full);
    return safe;
}

bool workspace_find(struct workspace *workspace, const struct cancel *cancel, struct error *err)
{
    workspace->folder = folder_holding("pyproject.toml");
    if (!workspace->folder)
        return true;
    struct error problem = {0};
    char *root = checkout_root(workspace->folder, cancel, &problem);
    if (!root)
        return problem.kind == ERR_NOT_FOUND || error_set(err, problem.kind, "%s", problem.message);
    free(root);

    struct rules rules = {0};
    struct strlist listed = {0};
    bool ok = read_rules(workspace->folder, &rules, err) && checkout_files(workspace->folder, &listed, cancel, err);
    for (size_t i = 0; ok && i < listed.count; i++)
        if (wanted(&rules, listed.items[i]) && safe_to_read(workspace->folder, listed.items[i], &rules, &listed))
            strlist_add(&workspace->files, listed.items[i]);
    strlist_clear(&listed);
    clear_rules(&rules);
    return ok;
}

void workspace_clear(struct workspace *workspace)
{
    free(workspace->folder);
    workspace->folder = NULL;
    strlist_clear(&workspace->files);
}
