/* cmocka, with the headers that it needs first and a few assertions of our own. */
#ifndef GPUDECK_TESTS_CHECKS_H
#define GPUDECK_TESTS_CHECKS_H
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define TEST(name) static void name(void **state __attribute__((unused)))

/* Compares a string that the caller would have to free, and frees it. */
#define assert_made(made, expected) \
    do { \
        char *made_ = (made); \
        assert_string_equal(made_, expected); \
        free(made_); \
    } while (0)

#define assert_mentions(text, part) \
    do { \
        if (!strstr(text, part)) \
            fail_msg("\"%s\" is not in \"%s\"", part, text); \
    } while (0)

/* The same numbers on every machine, for property tests. */
static inline uint32_t seeded_below(uint64_t *seed, uint32_t limit)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*seed >> 33) % limit;
}

#endif
