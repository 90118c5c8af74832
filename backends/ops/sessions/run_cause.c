#include "backends/ops/sessions/run_cause.h"

#include "backends/model/command_marks.h"
#include "backends/ops/triage/redact.h"
#include "backends/ops/triage/triage.h"

#include <stdlib.h>
#include <string.h>

enum { LONGEST_LAST_WORDS = 200, FIRST_SIGNAL_STATUS = 129 };

/* What stands before a rank's start is of an earlier command or attempt. */
static bool is_outdated(const cJSON *line, const char *id)
{
    int64_t rank = json_int(line, "node", 0);
    for (const cJSON *later = line; later; later = later->next)
        if (json_int(later, "node", 0) == rank && command_mark_is_start(json_text(later, "text"), id))
            return true;
    return false;
}

/* Gives the failed rank's last line, or "". */
static char *read_lines(struct triage *triage, const struct command_api *commands, const struct session_run *run,
                        const cJSON *lines)
{
    char *last_words = xstrdup("");
    bool has_ended = false;
    JSON_EACH (line, lines) {
        int rank = (int)json_int(line, "node", 0);
        const char *text = json_text(line, "text"), *mark = strstr(text, COMMAND_MARK);
        size_t length = mark ? (size_t)(mark - text) : strlen(text);
        if (rank != run->failed_rank || is_outdated(line, run->id))
            continue;
        bool is_afterwards = has_ended || (commands->is_exit_notice && commands->is_exit_notice(text));
        /* What the scheduler adds afterwards can explain only a signal. */
        if (!is_afterwards || run->exit_code >= FIRST_SIGNAL_STATUS)
            triage_read(triage, &(struct triage_origin){.rank = rank}, text, length);
        if (!is_afterwards && strspn(text, " \t") < length) {
            free(last_words);
            last_words = redact(text, length);
        }
        has_ended |= mark && strstr(mark, " exited with status ");
    }
    return last_words;
}

char *run_cause(const struct config *config, const struct command_api *commands, const struct session_run *run,
                const cJSON *lines, const char *reason)
{
    if (run->failed_rank < 0)
        return text_printable(text_or(reason, ""));
    struct triage *triage = triage_new(config, NULL);
    if (!triage)
        triage = triage_new(NULL, NULL);
    char *last_words = read_lines(triage, commands, run, lines);
    if (run->exit_code >= FIRST_SIGNAL_STATUS)
        triage_tell_end(triage, &(struct triage_origin){.rank = run->failed_rank},
                        &(struct triage_end){.exit_code = run->exit_code, .reason = reason});
    struct finding finding;
    char *cause = triage_verdict(triage, &finding) ? text_format("%s: %s", finding.kind, finding.evidence)
                                                   : text_format("%.*s", LONGEST_LAST_WORDS, last_words);
    char *printable = text_printable(cause);
    free(cause);
    free(last_words);
    triage_free(triage);
    return printable;
}
