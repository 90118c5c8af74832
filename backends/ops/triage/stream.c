#include "backends/ops/triage/stream.h"

#include "backends/base/memory.h"
#include "backends/ops/triage/redact.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* Ranks flush their buffers as they die, so only a new attempt's worth of steps outlives a launcher's report. */
enum { STEPS_TO_OUTLIVE_FATAL = 20, LIFE_TO_OUTLIVE = 25 };
/* In lines: from an error to the notice of its retry, from a notice to its traceback, and between frames. */
enum { RETRY_WITHIN = 2, NOTICE_WITHIN = 2, FRAME_WITHIN = 12 };
enum { DAY = 86400, STAMP_WITHIN = 200, EVIDENCE_LEAD = 200, MAX_FRAMES_BYTES = 16384 };

struct triage_hit {
    const struct signature *signature;
    struct finding finding;
    struct label label;
    bool ends_traceback, uncaught;
    int steps_since, life_since;
    int not_after; /* the first time of day that the log gives from its line on */
};

static int two_digits(const char *text)
{
    if (!isdigit((unsigned char)text[0]) || !isdigit((unsigned char)text[1]))
        return -1;
    return (text[0] - '0') * 10 + text[1] - '0';
}

/* Formats differ in all but HH:MM:SS, so streams are compared by that alone. A bar's [1:02:03<4:05:06] is no time. */
static int time_in(const char *line)
{
    for (const char *colon = strchr(line, ':'); colon && colon - line < STAMP_WITHIN; colon = strchr(colon + 1, ':')) {
        if (colon - line < 2 || two_digits(colon - 2) < 0 || two_digits(colon + 1) < 0)
            continue;
        if (colon[3] != ':' || two_digits(colon + 4) < 0)
            continue;
        if (colon[6] == '<' || (colon - line > 2 && colon[-3] == '<'))
            return 0;
        return 1 + two_digits(colon - 2) * 3600 + two_digits(colon + 1) * 60 + two_digits(colon + 4);
    }
    return 0;
}

static bool precedes(int time_of_day, int other)
{
    int ahead = ((other - time_of_day) % DAY + DAY) % DAY;
    return time_of_day && other && ahead > 0 && ahead < DAY / 2;
}

static bool is_nan(const struct triage_hit *hit)
{
    return text_equal(hit->signature->kind, NAN_LOSS);
}

/* Whether ordinary logging after it suggests that it was caught. */
static bool may_be_survived(const struct triage_hit *hit)
{
    return !hit->uncaught && !hit->signature->fatal && !hit->signature->is_users && !is_nan(hit);
}

static bool is_doubtful(const struct triage_hit *hit)
{
    return hit->ends_traceback && may_be_survived(hit) && hit->life_since + hit->steps_since > 0;
}

static void drop_hit(struct triage_stream *stream, size_t i)
{
    stream->hit_count--;
    memmove(&stream->hits[i], &stream->hits[i + 1], (stream->hit_count - i) * sizeof *stream->hits);
    if (stream->hit_count)
        return;
    stream->first_failure = (struct label){0};
    stream->summary = SUMMARY_AHEAD;
}

void triage_step(struct triage_stream *stream)
{
    for (size_t i = stream->hit_count; i-- > 0;) {
        struct triage_hit *hit = &stream->hits[i];
        if (is_nan(hit))
            continue;
        hit->steps_since++;
        if (hit->steps_since >= (hit->signature->fatal ? STEPS_TO_OUTLIVE_FATAL : STEPS_TO_OUTLIVE))
            drop_hit(stream, i);
    }
}

static bool same_rank(const struct label *a, const struct label *b)
{
    return a->form && a->form == b->form && a->rank == b->rank;
}

static bool is_taken_back(const struct triage_stream *stream, struct triage_hit *hit, enum sign sign,
                          const struct label *writer)
{
    if (sign == SIGN_SUCCESS)
        return !is_nan(hit) && !hit->signature->is_users && !hit->signature->fatal;
    if (!may_be_survived(hit) || (hit->label.form && writer->form && !same_rank(&hit->label, writer)))
        return false;
    if (sign == SIGN_RETRY)
        return stream->lines - hit->finding.line <= RETRY_WITHIN;
    hit->life_since++;
    return hit->life_since >= LIFE_TO_OUTLIVE;
}

static void take_sign(struct triage_stream *stream, enum sign sign, const char *line)
{
    if (sign == SIGN_CAUGHT || sign == SIGN_RETRY)
        stream->handled_line = stream->lines;
    bool takes_back = sign == SIGN_RETRY || sign == SIGN_LIFE || sign == SIGN_SUCCESS;
    if (!stream->hit_count || !takes_back)
        return;
    struct label writer = label_of(line);
    for (size_t i = stream->hit_count; i-- > 0;) {
        if (is_taken_back(stream, &stream->hits[i], sign, &writer))
            drop_hit(stream, i);
    }
}

static void begin_traceback(struct triage_stream *stream)
{
    struct traceback *traceback = &stream->traceback;
    strbuf_truncate(&traceback->frames, 0);
    traceback->open = true;
    traceback->uncaught = false;
    traceback->last_line = stream->lines;
    traceback->handled = stream->handled_line && stream->lines - stream->handled_line <= NOTICE_WITHIN;
}

/* A caught exception's traceback begins at the frame that caught it, and an uncaught one's at the top. */
static void follow_traceback(struct triage_stream *stream, const char *line)
{
    struct traceback *traceback = &stream->traceback;
    if (strstr(line, "Traceback (most recent call last)")) {
        begin_traceback(stream);
        return;
    }
    if (traceback->open && stream->lines - traceback->last_line > FRAME_WITHIN)
        traceback->open = false;
    const char *frame = strstr(line, "File \"");
    if (!frame) {
        if (traceback->handled && strstr(line, "above exception"))
            stream->handled_line = stream->lines;
        return;
    }
    if (!traceback->open)
        begin_traceback(stream);
    if (!traceback->frames.length)
        traceback->uncaught = strstr(frame, "in <module>") || strstr(frame, "in _run_module_as_main");
    traceback->last_line = stream->lines;
    if (traceback->frames.length < MAX_FRAMES_BYTES)
        strbuf_printf(&traceback->frames, "%.500s\n", frame);
}

static void follow_summary(struct triage_stream *stream, const char *line)
{
    if (stream->summary == SUMMARY_AHEAD && strstr(line, "Root Cause (first observed failure)"))
        stream->summary = SUMMARY_OPEN;
    else if (stream->summary == SUMMARY_OPEN && label_read_summary(&stream->first_failure, line))
        stream->summary = SUMMARY_READ;
}

/* Without a viewer's "[time] task=ID | " prefix, and of a long line the part that matched. */
static const char *quoted_part(const char *line, const struct signature *signature)
{
    const char *bar = *line == '[' && strstr(line, "] task=") ? strstr(line, " | ") : NULL;
    const char *start = bar ? bar + 3 : line, *match = signature_text_in(&signature->texts, start);
    if (!match || match - start < 2 * EVIDENCE_LEAD)
        return start + strspn(start, " \t");
    for (start = match - EVIDENCE_LEAD; (*start & 0xC0) == 0x80 && start < match;)
        start++;
    return start;
}

/* What follows an order to stop, or a rank's own loss of its peers, is only their effect. */
static enum strength strength_after(const struct triage_stream *stream, const struct triage_hit *hit)
{
    if (hit->signature->strength != STRENGTH_SYMPTOM || hit->signature->category == CATEGORY_INFRA)
        return hit->signature->strength;
    for (const struct triage_hit *earlier = stream->hits; earlier < hit; earlier++) {
        bool own_echo = earlier->signature->strength == STRENGTH_ECHO && same_rank(&earlier->label, &hit->label);
        if (earlier->signature->shows == SIGN_STOP || (own_echo && hit->label.form == RANK_GLOBAL))
            return STRENGTH_CONSEQUENCE;
    }
    return STRENGTH_SYMPTOM;
}

static void describe_hit(const struct triage_stream *stream, struct triage_hit *hit, const char *line)
{
    const struct signature *signature = hit->signature;
    struct finding *finding = &hit->finding;
    /* The whole line, since a secret that is cut in two is no longer known. */
    char *clean = redact(line, strlen(line));
    hit->label = label_of(clean);
    hit->not_after = time_in(line);
    finding_set(finding, signature->category, signature->kind, "%s", quoted_part(clean, signature));
    free(clean);
    finding->strength = strength_after(stream, hit);
    finding->line = stream->lines;
    finding->time_of_day = stream->time_of_day;
    finding->node_at_fault = signature->node_at_fault;
    SET_TEXT(finding->source, "%s", stream->source);
    SET_TEXT(finding->advice, "%s", signature->advice);
}

/* Of one signature's matches the first stands, unless the program went on from it. */
static bool make_room(struct triage_stream *stream, const struct signature *signature, bool uncaught)
{
    for (size_t i = 0; i < stream->hit_count; i++) {
        struct triage_hit *hit = &stream->hits[i];
        if (hit->signature != signature)
            continue;
        if (is_doubtful(hit) || (uncaught && hit->ends_traceback && may_be_survived(hit))) {
            drop_hit(stream, i);
            return true;
        }
        hit->steps_since = hit->life_since = 0;
        hit->not_after = 0;
        return false;
    }
    return true;
}

static const struct finding *add_hit(struct triage_stream *stream, const struct signature *signature, const char *line)
{
    struct traceback *traceback = &stream->traceback;
    bool ends_traceback = traceback->open, uncaught = ends_traceback && traceback->uncaught;
    traceback->open = false;
    if (ends_traceback && traceback->handled && !uncaught && !signature->is_users && !signature->fatal)
        return NULL;
    if (!make_room(stream, signature, uncaught))
        return NULL;
    struct triage_hit *hit = ARRAY_PUSH(stream->hits, stream->hit_count);
    *hit = (struct triage_hit){.signature = signature, .ends_traceback = ends_traceback, .uncaught = uncaught};
    describe_hit(stream, hit, line);
    if (signature->fatal && !stream->first_failure.form && !*stream->first_failure.node)
        stream->first_failure = hit->label;
    return &hit->finding;
}

static void pass_time(struct triage_stream *stream, const char *line, enum line_news news)
{
    int time_of_day = time_in(line);
    if (time_of_day)
        stream->time_of_day = time_of_day;
    if (news == NEWS_STEP) {
        memmove(stream->step_times, stream->step_times + 1, sizeof stream->step_times - sizeof *stream->step_times);
        stream->step_times[STEPS_TO_OUTLIVE - 1] = stream->time_of_day;
        triage_step(stream);
    }
    for (size_t i = stream->hit_count; i-- > 0;) {
        struct triage_hit *hit = &stream->hits[i];
        if (!hit->not_after)
            hit->not_after = time_of_day;
        if (*hit->signature->withdrawn_by && strstr(line, hit->signature->withdrawn_by))
            drop_hit(stream, i);
    }
}

static const struct signature *identify(struct triage_stream *stream, struct signatures *signatures, const char *line)
{
    stream->lines++;
    follow_traceback(stream, line);
    if (stream->hit_count)
        follow_summary(stream, line);
    return signatures_match(signatures, line, stream->traceback.open ? strbuf_text(&stream->traceback.frames) : "");
}

static const struct finding *weigh(struct triage_stream *stream, struct signatures *signatures, const char *line,
                                   const struct signature *signature, enum line_news news)
{
    pass_time(stream, line, news);
    if (news == NEWS_DIVERGED)
        return add_hit(stream, signatures_of_kind(signatures, NAN_LOSS), line);
    if (!signature)
        return NULL;
    if (signature->strength)
        return add_hit(stream, signature, line);
    take_sign(stream, signature->shows, line);
    return NULL;
}

const struct finding *triage_line(struct triage_stream *stream, struct signatures *signatures, const char *line,
                                  enum line_news news)
{
    return weigh(stream, signatures, line, identify(stream, signatures, line), news);
}

enum line_news triage_trainer_line(struct triage_stream *stream, struct signatures *signatures,
                                   struct training *training, const char *line)
{
    const struct signature *signature = identify(stream, signatures, line);
    bool is_noise = signature && signature->shows == SIGN_NOISE;
    enum line_news news = is_noise ? NEWS_NONE : training_read_line(training, line);
    weigh(stream, signatures, line, signature, news);
    return news;
}

/* A log that went through a browser or a chat has them for spaces. */
static void replace_no_break_spaces(char *text)
{
    char *kept = strstr(text, "\xC2\xA0");
    if (!kept)
        return;
    for (const char *at = kept; *at; at++, kept++) {
        *kept = *at;
        if (at[0] == '\xC2' && at[1] == '\xA0') {
            *kept = ' ';
            at++;
        }
    }
    *kept = '\0';
}

void triage_each_part(struct triage_stream *stream, const char *raw, size_t length,
                      void (*read)(void *context, const char *part), void *context)
{
    long before = stream->lines;
    for (size_t start = 0, end; start < length; start = end + 1) {
        const char *found = memchr(raw + start, '\r', length - start);
        end = found ? (size_t)(found - raw) : length;
        char *part = text_as_shown(raw + start, end - start);
        replace_no_break_spaces(part);
        stream->lines = before;
        read(context, part);
        free(part);
    }
    stream->lines = before + 1;
}

bool triage_is_behind(const struct triage_stream *stream, const struct triage_stream *other)
{
    return stream->hit_count && precedes(stream->hits[stream->hit_count - 1].finding.time_of_day, other->time_of_day);
}

/* The launcher's account fills in what the line leaves out, where both can mean the same process. */
static struct label completed_label(const struct triage_stream *stream, const struct triage_hit *hit)
{
    struct label label = hit->label;
    const struct label *told = &stream->first_failure;
    if (hit->signature->category == CATEGORY_INFRA && !hit->signature->node_at_fault)
        return label;
    if (label.form >= RANK_GLOBAL && !same_rank(&label, told))
        return label;
    if (label.form == RANK_TASK && told->form == RANK_TASK && label.rank != told->rank)
        return label;
    if (told->form > label.form) {
        label.form = told->form;
        label.rank = told->rank;
    }
    if (!*label.node) {
        SET_TEXT(label.node, "%s", told->node);
        label.node_is_schedulers = told->node_is_schedulers;
    }
    return label;
}

static void place_finding(const struct triage_stream *stream, const struct triage_hit *hit, struct finding *finding)
{
    struct label label = completed_label(stream, hit);
    const struct label *origin = &stream->origin;
    if (label.form == RANK_PEER) {
        finding->rank = label.rank;
        SET_TEXT(finding->node, "%s", label.node);
        return;
    }
    /* The rank that waited in vain is not the one that failed. */
    if (hit->signature->strength == STRENGTH_ECHO && hit->signature->category != CATEGORY_CRASH)
        return;
    bool counts_from_zero = !origin->form || origin->rank == 0;
    if (label.form > RANK_LOCAL || (label.form == RANK_LOCAL && counts_from_zero))
        finding->rank = label.rank;
    else if (origin->form)
        finding->rank = origin->rank;
    const char *node = label.node_is_schedulers ? label.node : text_or(origin->node, label.node);
    char *clean = redact(node, strlen(node));
    SET_TEXT(finding->node, "%s", clean);
    free(clean);
}

static bool beats(const struct finding *finding, enum strength strength, const struct finding *best)
{
    if (strength != best->strength)
        return strength > best->strength;
    return !text_equal(finding->source, best->source) && precedes(finding->time_of_day, best->time_of_day);
}

static void choose(const struct triage_stream *stream, bool training_began, int trained_until, struct finding *best)
{
    for (size_t i = 0; i < stream->hit_count; i++) {
        const struct triage_hit *hit = &stream->hits[i];
        if (training_began && hit->signature->while_waiting)
            continue;
        if (may_be_survived(hit) && precedes(hit->not_after, trained_until))
            continue;
        enum strength strength = is_doubtful(hit) ? MIN(hit->finding.strength, STRENGTH_ECHO) : hit->finding.strength;
        if (!beats(&hit->finding, strength, best))
            continue;
        *best = hit->finding;
        best->strength = strength;
        place_finding(stream, hit, best);
    }
}

void triage_choose(const struct triage_stream *stream, bool training_began, struct finding *best)
{
    choose(stream, training_began, 0, best);
}

void triage_choose_beside(const struct triage_stream *stream, const struct triage_stream *trainer, struct finding *best)
{
    choose(stream, trainer != NULL, trainer && trainer != stream ? trainer->step_times[0] : 0, best);
}

void triage_clear(struct triage_stream *stream)
{
    free(stream->hits);
    strbuf_clear(&stream->traceback.frames);
    stream->hits = NULL;
    stream->hit_count = 0;
    stream->traceback = (struct traceback){0};
    stream->first_failure = (struct label){0};
    stream->summary = SUMMARY_AHEAD;
}
