#include "backends/ops/triage/signatures.h"

#include "backends/base/memory.h"
#include "backends/formats/yaml.h"
#include "backends/ops/triage/literals.h"
#include "backends/system/user_regex.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MAX_USERS_SIGNATURES = 10000, MAX_WORDS = MAX_USERS_SIGNATURES / 64 + 16, MAX_PATTERN_LINE = 4096 };

static const char builtin_text[] =
#include "signatures.yaml.h"
    ;

/* A signature's lists that are looked for in a line. Each has a bit for each signature. */
enum list { LIST_TEXT, LIST_ALSO, LIST_UNLESS, LISTS };

struct signatures {
    struct signature *items;
    size_t count;
    struct literals literals;
    size_t words;                          /* of one list's bits */
    uint64_t unindexed[LISTS * MAX_WORDS]; /* the lists that are empty, or have a text too short for `literals` */
    struct arena texts;
    atomic_bool finished;
};

const struct setting signature_settings[] = {
    {"kind", SETTING_TEXT, "a short name for the cause", .required = true},
    {"category", SETTING_TEXT, "such as data/storage", .required = true},
    {"text", SETTING_WORDS, "what the line holds; of a list, any one"},
    {"also", SETTING_WORDS, "what it holds too; of a list, any one"},
    {"unless", SETTING_WORDS, "what it must not hold"},
    {"pattern", SETTING_TEXT, "an extended regular expression that the line matches"},
    {"within", SETTING_WORDS, "what a frame of the traceback above it holds; of a list, any one"},
    {"withdrawn_by", SETTING_TEXT, "text of a later line that takes it back"},
    {"strength", SETTING_TEXT, "cause (the default), symptom, echo, consequence or harmless"},
    {"shows", SETTING_TEXT, "what it tells of other errors: caught, retry, life, success, stop or noise"},
    {"fatal", SETTING_BOOL, "a process has surely ended"},
    {"while_waiting", SETTING_BOOL, "counts only if training never began"},
    {"node_at_fault", SETTING_BOOL, "the machine is broken"},
    {"advice", SETTING_TEXT, "one line on what to do next"},
    {0},
};

/* "infra" will do for "infra/scheduling", and "crash" for "training crash". */
static int choice_index(const char *typed, const char *const *choices)
{
    for (int i = 0; choices[i]; i++) {
        struct strlist words = {0};
        strlist_add(&words, choices[i]);
        strlist_split(&words, choices[i], "/ ");
        bool found = false;
        for (size_t word = 0; word < words.count; word++)
            found |= strcasecmp(words.items[word], typed) == 0;
        strlist_clear(&words);
        if (found)
            return i;
    }
    return -1;
}

static bool read_choices(struct signature *signature, const cJSON *entry, struct error *err)
{
    int category = choice_index(json_text(entry, "category"), category_names);
    if (category < 0)
        return error_set(err, ERR_USAGE,
                         "unknown category '%s'; use infra/scheduling, training crash, metric regression, "
                         "controller bug, data/storage or unclear",
                         json_text(entry, "category"));
    int strength = choice_index(text_or(json_text(entry, "strength"), "cause"),
                                WORDS("harmless", "consequence", "echo", "symptom", "cause"));
    if (strength < 0)
        return error_set(err, ERR_USAGE, "unknown strength '%s'; use cause, symptom, echo, consequence or harmless",
                         json_text(entry, "strength"));
    int shows =
        choice_index(json_text(entry, "shows"), WORDS("", "caught", "retry", "life", "success", "stop", "noise"));
    if (shows < 0)
        return error_set(err, ERR_USAGE,
                         "a signature cannot show '%s'; use caught, retry, life, success, stop or noise",
                         json_text(entry, "shows"));
    signature->category = (enum category)category;
    signature->strength = (enum strength)strength;
    signature->shows = (enum sign)shows;
    return true;
}

static void read_texts(struct strlist *texts, const cJSON *entry, const char *key)
{
    const cJSON *value = json_key(entry, key);
    if (*json_text(value, ""))
        strlist_add(texts, json_text(value, ""));
    JSON_EACH (item, value) {
        if (*json_text(item, ""))
            strlist_add(texts, json_text(item, ""));
    }
}

static bool add_signature(struct signatures *signatures, const cJSON *entry, const char *file, struct error *err)
{
    struct signature *signature = ARRAY_PUSH(signatures->items, signatures->count);
    *signature = (struct signature){
        .kind = arena_text(&signatures->texts, json_text(entry, "kind")),
        .advice = arena_text(&signatures->texts, json_text(entry, "advice")),
        .withdrawn_by = arena_text(&signatures->texts, json_text(entry, "withdrawn_by")),
        .while_waiting = json_bool(entry, "while_waiting", false),
        .fatal = json_bool(entry, "fatal", false),
        .node_at_fault = json_bool(entry, "node_at_fault", false),
    };
    read_texts(&signature->texts, entry, "text");
    read_texts(&signature->also, entry, "also");
    read_texts(&signature->unless, entry, "unless");
    read_texts(&signature->within, entry, "within");
    if (!read_choices(signature, entry, err))
        return settings_blame(entry, file, err);
    if (signature->texts.count || *json_text(entry, "pattern"))
        return regex_read(&signature->regex, entry, "pattern", 0, file, err);
    error_set(err, ERR_USAGE, "a signature needs 'text' or 'pattern', or it would match every line");
    return settings_blame(entry, file, err);
}

struct signatures *signatures_new(void)
{
    return xcalloc(1, sizeof(struct signatures));
}

bool signatures_add(struct signatures *signatures, const cJSON *list, const char *file, struct error *err)
{
    JSON_EACH (entry, list) {
        if (signatures->count == MAX_USERS_SIGNATURES) {
            error_set(err, ERR_USAGE, "there may be at most %d signatures", MAX_USERS_SIGNATURES);
            return settings_blame(entry, file, err);
        }
        if (!add_signature(signatures, entry, file, err))
            return false;
        signatures->items[signatures->count - 1].is_users = true;
    }
    return true;
}

static bool add_builtin(struct signatures *signatures, struct error *err)
{
    static const char file[] = "signatures.yaml";
    static const struct setting top[] = {{"signatures", SETTING_LIST, "", signature_settings}, {0}};
    cJSON *document = yaml_parse(builtin_text, sizeof builtin_text - 1, file, err);
    bool ok = document && settings_check(document, top, NULL, file, err);
    JSON_EACH (entry, json_key(document, "signatures"))
        ok = ok && add_signature(signatures, entry, file, err);
    cJSON_Delete(document);
    return ok;
}

static size_t mark_of(const struct signatures *signatures, enum list list, size_t index)
{
    return list * signatures->words * 64 + index;
}

static void index_texts(struct signatures *signatures, const struct strlist *texts, size_t mark)
{
    bool unindexed = texts->count == 0;
    for (size_t i = 0; i < texts->count; i++) {
        if (strlen(texts->items[i]) < LITERAL_SHORTEST)
            unindexed = true;
        else
            literals_add(&signatures->literals, texts->items[i], mark);
    }
    signatures->unindexed[mark / 64] |= (uint64_t)unindexed << mark % 64;
}

static const struct signature *builtin_of_kind(const struct signatures *signatures, const char *kind)
{
    for (size_t i = 0; i < signatures->count; i++) {
        if (!signatures->items[i].is_users && text_equal(signatures->items[i].kind, kind))
            return &signatures->items[i];
    }
    return NULL;
}

static void finish(struct signatures *signatures)
{
    struct error problem = {0};
    if (!add_builtin(signatures, &problem))
        error_fatal(problem.message);
    signatures->words = (signatures->count + 63) / 64;
    for (size_t i = 0; i < signatures->count; i++) {
        struct signature *signature = &signatures->items[i];
        const struct signature *first = builtin_of_kind(signatures, signature->kind);
        if (first && !*signature->advice)
            signature->advice = first->advice;
        index_texts(signatures, &signature->texts, mark_of(signatures, LIST_TEXT, i));
        index_texts(signatures, &signature->also, mark_of(signatures, LIST_ALSO, i));
        index_texts(signatures, &signature->unless, mark_of(signatures, LIST_UNLESS, i));
    }
    signatures->finished = true;
}

static void finish_once(struct signatures *signatures)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    if (signatures->finished)
        return;
    pthread_mutex_lock(&lock);
    if (!signatures->finished)
        finish(signatures);
    pthread_mutex_unlock(&lock);
}

void signatures_free(struct signatures *signatures)
{
    for (size_t i = 0; i < signatures->count; i++) {
        struct signature *signature = &signatures->items[i];
        strlist_clear(&signature->texts);
        strlist_clear(&signature->also);
        strlist_clear(&signature->unless);
        strlist_clear(&signature->within);
        regex_free(signature->regex);
    }
    free(signatures->items);
    literals_clear(&signatures->literals);
    arena_clear(&signatures->texts);
    free(signatures);
}

const struct signature *signatures_of_kind(struct signatures *signatures, const char *kind)
{
    finish_once(signatures);
    return builtin_of_kind(signatures, kind);
}

const char *signature_text_in(const struct strlist *texts, const char *line)
{
    for (size_t i = 0; i < texts->count; i++) {
        const char *found = strstr(line, texts->items[i]);
        if (found)
            return found;
    }
    return NULL;
}

struct search {
    const struct signatures *signatures;
    const char *line, *frames;
    uint64_t found[LISTS * MAX_WORDS];
};

static bool has_bit(const uint64_t *bits, size_t mark)
{
    return bits[mark / 64] >> mark % 64 & 1;
}

static bool holds(const struct search *search, enum list list, size_t index, const struct strlist *texts)
{
    size_t mark = mark_of(search->signatures, list, index);
    if (has_bit(search->found, mark))
        return true;
    return has_bit(search->signatures->unindexed, mark) && signature_text_in(texts, search->line);
}

static bool matches(const struct search *search, size_t index)
{
    const struct signature *signature = &search->signatures->items[index];
    if (signature->texts.count && !holds(search, LIST_TEXT, index, &signature->texts))
        return false;
    if (signature->also.count && !holds(search, LIST_ALSO, index, &signature->also))
        return false;
    if (signature->within.count && !signature_text_in(&signature->within, search->frames))
        return false;
    if (holds(search, LIST_UNLESS, index, &signature->unless))
        return false;
    if (!signature->regex)
        return true;
    char start[MAX_PATTERN_LINE];
    SET_TEXT(start, "%.*s", MAX_PATTERN_LINE - 1, search->line);
    return regexec(signature->regex, start, 0, NULL, 0) == 0;
}

const struct signature *signatures_match(struct signatures *signatures, const char *line, const char *frames)
{
    finish_once(signatures);
    struct search search;
    search.signatures = signatures;
    search.line = line;
    search.frames = frames;
    memset(search.found, 0, LISTS * signatures->words * sizeof *search.found); /* the rest is 4 KiB, and unused */
    literals_find(&signatures->literals, line, strlen(line), search.found);
    for (size_t word = 0; word < signatures->words; word++) {
        for (uint64_t bits = search.found[word] | signatures->unindexed[word]; bits; bits &= bits - 1) {
            size_t index = word * 64 + (size_t)__builtin_ctzll(bits);
            if (matches(&search, index))
                return &signatures->items[index];
        }
    }
    return NULL;
}
