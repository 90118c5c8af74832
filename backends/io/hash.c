#include "backends/io/hash.h"

#include <inttypes.h>
#include <stdio.h>

struct short_text hash_text(const char *text)
{
    uint64_t hash = 0xcbf29ce484222325;
    for (; *text; text++)
        hash = (hash ^ (unsigned char)*text) * 0x100000001b3;
    struct short_text digits;
    snprintf(digits.text, sizeof digits.text, "%016" PRIx64, hash);
    return digits;
}
