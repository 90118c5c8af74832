#define _GNU_SOURCE /* strcasestr, which macOS has too */
#include "widgets/filter.h"

#include <string.h>

const char *filter_find(const char *text, const char *wanted)
{
    return strcasestr(text, wanted);
}

bool filter_matches(const struct strlist *words, const char *const *texts)
{
    for (size_t i = 0; i < words->count; i++) {
        bool negated = words->items[i][0] == '!', found = false;
        const char *word = words->items[i] + negated;
        for (const char *const *text = texts; *text && !found; text++)
            found = filter_find(*text, word);
        if (*word && found == negated)
            return false;
    }
    return true;
}
