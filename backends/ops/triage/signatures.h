/* What failures look like in a log: the user's signatures, then those of signatures.yaml. */
#ifndef GPUDECK_OPS_TRIAGE_SIGNATURES_H
#define GPUDECK_OPS_TRIAGE_SIGNATURES_H
#include "backends/ops/triage/finding.h"
#include "backends/system/settings.h"

#include <regex.h>

#define NAN_LOSS "NaN loss" /* the one kind that fails a job which succeeded */

/* What a line tells of the errors around it. */
enum sign { SIGN_NONE, SIGN_CAUGHT, SIGN_RETRY, SIGN_LIFE, SIGN_SUCCESS, SIGN_STOP, SIGN_NOISE };

/* See signature_settings. Absent texts are "". */
struct signature {
    const char *kind, *advice, *withdrawn_by;
    enum category category;
    enum strength strength; /* STRENGTH_NONE is harmless */
    enum sign shows;
    struct strlist texts, also, unless, within;
    regex_t *regex;
    bool while_waiting, fatal, node_at_fault;
    bool is_users;
};

struct signatures;

extern const struct setting signature_settings[];

struct signatures *signatures_new(void);
/* `list`, which may be NULL, was read from `file` and checked against signature_settings. The first look-up adds the
 * built-in ones, which takes some milliseconds, and ends the adding. Any thread may look up. */
bool signatures_add(struct signatures *signatures, const cJSON *list, const char *file, struct error *err);
void signatures_free(struct signatures *signatures);

/* The first that the line matches, or NULL. `frames` are those of the traceback that it may end. */
const struct signature *signatures_match(struct signatures *signatures, const char *line, const char *frames);
/* The first built-in one of that kind, or NULL. */
const struct signature *signatures_of_kind(struct signatures *signatures, const char *kind);
/* Where the line holds one of the texts, or NULL. */
const char *signature_text_in(const struct strlist *texts, const char *line);

#endif
