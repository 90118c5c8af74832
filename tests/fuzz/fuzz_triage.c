/* A failed job's log, through the built-in signatures. */
#include "backends/base/lines.h"
#include "backends/ops/triage/stream.h"

#include <stdlib.h>

static struct signatures *builtin;

static void read_part(void *stream, const char *part)
{
    triage_line(stream, builtin, part, text_starts(part, "step") ? NEWS_STEP : NEWS_NONE);
}

static bool read_line(void *stream, const char *raw, size_t length)
{
    triage_each_part(stream, raw, length, read_part, stream);
    struct finding best = {0};
    triage_choose(stream, false, &best);
    if (best.strength && (!*best.kind || !*best.advice || best.rank < -1))
        abort();
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!builtin)
        builtin = signatures_new();
    struct triage_stream stream = {0};
    struct line_splitter splitter = {read_line, &stream};
    lines_feed(&splitter, (const char *)data, size);
    lines_finish(&splitter);
    triage_clear(&stream);
    return 0;
}
