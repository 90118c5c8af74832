#include "backends/base/clock.h"

#include "backends/base/memory.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* Time asleep must count, or data from before a suspend would look fresh. On macOS it does anyway. */
#ifdef CLOCK_BOOTTIME
#define STEADY_CLOCK CLOCK_BOOTTIME
#else
#define STEADY_CLOCK CLOCK_MONOTONIC
#endif

enum { MINUTE = 60, HOUR = 3600, DAY = 86400, YEAR = 366 * DAY };
static const struct unit {
    char letter;
    int seconds;
} units[] = {{'d', DAY}, {'h', HOUR}, {'m', MINUTE}, {'s', 1}};

static int64_t read_ms(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

int64_t clock_unix(void)
{
    return clock_unix_ms() / 1000;
}

int64_t clock_unix_ms(void)
{
    return read_ms(CLOCK_REALTIME);
}

int64_t clock_monotonic_ms(void)
{
    return read_ms(STEADY_CLOCK);
}

int64_t clock_lead(int64_t theirs, int64_t asked_at)
{
    enum { NEGLIGIBLE_SECONDS = 2 };
    int64_t now = clock_unix();
    if (theirs > now + NEGLIGIBLE_SECONDS)
        return theirs - now;
    return theirs < asked_at - NEGLIGIBLE_SECONDS ? theirs - asked_at : 0;
}

int64_t clock_earlier(int64_t a, int64_t b)
{
    return a && b ? MIN(a, b) : MAX(a, b);
}

int64_t clock_jitter(int64_t ms)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return ms * (750 + now.tv_nsec / 1000 % 501) / 1000;
}

bool duration_parse(const char *text, int64_t *seconds, struct error *err)
{
    int64_t total = 0;
    const char *at = text;
    for (size_t i = 0; i < COUNT(units) && isdigit((unsigned char)*at); i++) {
        char *end;
        long long count = strtoll(at, &end, 10);
        if (tolower((unsigned char)*end) == units[i].letter) {
            total += MIN(count, YEAR + 1) * units[i].seconds;
            at = end + 1 + strspn(end + 1, " ");
        }
    }
    if (at == text || *at)
        return error_set(err, ERR_USAGE, "'%s' is not a duration; write it like 90s, 30m, 4h, 1h30m or 2d", text);
    if (total > YEAR)
        return error_set(err, ERR_USAGE, "'%s' is over the limit of a year; give a shorter duration", text);
    *seconds = total;
    return true;
}

struct short_text duration_text(int64_t seconds)
{
    struct short_text result;
    seconds = MAX(seconds, 0);
    const struct unit *unit = units;
    while (unit->seconds > 1 && seconds < unit->seconds)
        unit++;
    int length =
        snprintf(result.text, sizeof result.text, "%lld%c", (long long)(seconds / unit->seconds), unit->letter);
    int rest = unit->seconds > 1 ? (int)(seconds % unit->seconds) / unit[1].seconds : 0;
    if (rest)
        snprintf(result.text + length, sizeof result.text - (size_t)length, "%d%c", rest, unit[1].letter);
    return result;
}

int64_t rfc3339_parse(const char *text)
{
    struct tm fields = {0};
    const char *zone = text ? strptime(text, "%Y-%m-%dT%H:%M:%S", &fields) : NULL;
    if (!zone)
        return 0;
    if (*zone == '.')
        zone += 1 + strspn(zone + 1, "0123456789");
    struct tm offset = {0};
    bool has_offset = (*zone == '+' || *zone == '-') && strptime(zone + 1, "%H:%M", &offset);
    if (!has_offset && toupper((unsigned char)*zone) != 'Z')
        return 0;
    int64_t unix_seconds = timegm(&fields) + (*zone == '-' ? 1 : -1) * (offset.tm_hour * HOUR + offset.tm_min * MINUTE);
    return MAX(unix_seconds, 0);
}

struct short_text rfc3339_text(int64_t unix_seconds)
{
    struct short_text result = {""};
    struct tm fields;
    if (gmtime_r(&(time_t){unix_seconds}, &fields))
        strftime(result.text, sizeof result.text, "%Y-%m-%dT%H:%M:%SZ", &fields);
    return result;
}

struct short_text clock_text(int64_t unix_seconds)
{
    struct short_text result = {"?"};
    struct tm then, now;
    if (localtime_r(&(time_t){unix_seconds}, &then) && localtime_r(&(time_t){clock_unix()}, &now)) {
        bool today = then.tm_yday == now.tm_yday && then.tm_year == now.tm_year;
        strftime(result.text, sizeof result.text, today ? "%H:%M" : "%b %d %H:%M", &then);
    }
    return result;
}
