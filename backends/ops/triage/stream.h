/* The failures that still stand in one log, read a line at a time and in bounded memory.
 * A stronger signature beats a weaker one, and of equals the earliest wins. */
#ifndef GPUDECK_OPS_TRIAGE_STREAM_H
#define GPUDECK_OPS_TRIAGE_STREAM_H
#include "backends/ops/progress/training.h"
#include "backends/ops/triage/label.h"
#include "backends/ops/triage/signatures.h"

/* A progress bar logs once more as a crash closes it, so one step proves nothing. */
enum { STEPS_TO_OUTLIVE = 2 };

/* The Python traceback being read, or the last one. */
struct traceback {
    struct strbuf frames;
    long last_line; /* of its heading or its newest frame */
    bool open;      /* no exception has ended it yet */
    bool uncaught;  /* it reaches the top of the program */
    bool handled;   /* the program said that it goes on */
};

/* Starts zeroed, but for `source` and `origin`. Times of day are as in a finding. */
struct triage_stream {
    char source[256];
    struct label origin; /* the task and the node whose log it is, where known */
    long lines;
    int time_of_day;
    int step_times[STEPS_TO_OUTLIVE]; /* of the last steps, oldest first */
    struct triage_hit *hits;          /* at most one for each signature */
    size_t hit_count;

    struct traceback traceback;
    long handled_line;          /* the last that announced a handled error */
    struct label first_failure; /* by the launcher's account */
    enum { SUMMARY_AHEAD, SUMMARY_OPEN, SUMMARY_READ } summary;
};

/* `news` is what training_read_line made of it. Gives the finding if the line adds one; it lasts until the next call.
 */
const struct finding *triage_line(struct triage_stream *stream, struct signatures *signatures, const char *line,
                                  enum line_news news);
/* The same for a log with a `training` of its own, which this feeds. Gives what that made of the line. */
enum line_news triage_trainer_line(struct triage_stream *stream, struct signatures *signatures,
                                   struct training *training, const char *line);
/* Calls `read` with each part of a raw line between carriage returns, without escapes, since a progress bar may
 * write over an error. The parts count as one line of the stream. */
void triage_each_part(struct triage_stream *stream, const char *raw, size_t length,
                      void (*read)(void *context, const char *part), void *context);
/* Counts a step that was logged in another stream. What training outlives by two steps was no cause. */
void triage_step(struct triage_stream *stream);
/* True if all its findings bear a time before that of the other's last line. */
bool triage_is_behind(const struct triage_stream *stream, const struct triage_stream *other);
/* Replaces *best if this stream has a better finding. */
void triage_choose(const struct triage_stream *stream, bool training_began, struct finding *best);
/* The same for logs that were read one after another: leaves out what the steps in `trainer` outlived, by their times.
 * `trainer` is NULL if training never began. */
void triage_choose_beside(const struct triage_stream *stream, const struct triage_stream *trainer,
                          struct finding *best);
void triage_clear(struct triage_stream *stream);

#endif
