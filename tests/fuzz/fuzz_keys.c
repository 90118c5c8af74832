/* The key decoder, on bytes cut into reads of any size, feeding a line editor. */
#include "backends/io/memory.h"
#include "widgets/line_edit.h"

#include <stdlib.h>
#include <string.h>

static void on_event(void *context, const struct event *event)
{
    struct line_edit *edit = context;
    line_edit_input(edit, event);
    key_name(event->key);
    if (edit->cursor > strlen(edit->text) || strchr(edit->text, '\033'))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct key_decoder decoder = {0};
    struct line_edit edit = {0};
    for (size_t at = 1, step = size ? 1 + data[0] % 40 : 1; at < size; at += step)
        keys_feed(&decoder, (const char *)data + at, MIN(step, size - at), on_event, &edit);
    keys_flush(&decoder, on_event, &edit);
    keys_clear(&decoder);
    key_parse(edit.text);
    return 0;
}
