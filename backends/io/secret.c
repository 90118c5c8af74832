#include "backends/io/secret.h"

#include "backends/io/memory.h"
#include "backends/io/text.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { SHORTEST_SECRET = 8 };

static pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
static struct strlist secrets;

void secret_register(const char *value)
{
    /* Each line apart, since logs are redacted a line at a time. */
    struct strlist lines = {0};
    strlist_split(&lines, value, "\r\n");
    pthread_rwlock_wrlock(&lock);
    for (size_t i = 0; i < lines.count; i++)
        if (strlen(lines.items[i]) >= SHORTEST_SECRET)
            strlist_add_once(&secrets, lines.items[i]);
    pthread_rwlock_unlock(&lock);
    strlist_clear(&lines);
}

char *secret_redact(const char *text)
{
    /* Marked first and replaced after, so that secrets which overlap are both hidden. */
    text = text ? text : "";
    bool *hidden = NULL;
    pthread_rwlock_rdlock(&lock);
    for (size_t i = 0; i < secrets.count; i++) {
        for (const char *at = text; (at = strstr(at, secrets.items[i])); at++) {
            hidden = hidden ? hidden : xcalloc(strlen(text), sizeof *hidden);
            memset(hidden + (at - text), true, strlen(secrets.items[i]));
        }
    }
    pthread_rwlock_unlock(&lock);
    if (!hidden)
        return xstrdup(text);

    struct strbuf redacted = {0};
    for (size_t i = 0; text[i]; i++) {
        if (!hidden[i])
            strbuf_add(&redacted, text + i, 1);
        else if (i == 0 || !hidden[i - 1])
            strbuf_puts(&redacted, "[redacted]");
    }
    free(hidden);
    return strbuf_take(&redacted);
}
