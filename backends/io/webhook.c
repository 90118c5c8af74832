#include "backends/io/webhook.h"

#include "backends/io/http.h"
#include "backends/io/json.h"
#include "backends/io/memory.h"
#include "backends/io/secret.h"

#include <stdlib.h>
#include <string.h>

enum { ATTEMPTS = 3, LONGEST_WAIT_MS = 30000 };

char *webhook_escape(const char *text)
{
    char *redacted = secret_redact(text), *printable = text_printable(redacted);
    struct strbuf escaped = {0};
    for (const char *c = printable; *c; c++) {
        const char *stand_in = *c == '&' ? "&amp;" : *c == '<' ? "&lt;" : *c == '>' ? "&gt;" : *c == '`' ? "'" : NULL;
        strbuf_add(&escaped, stand_in ? stand_in : c, stand_in ? strlen(stand_in) : 1);
    }
    free(redacted);
    free(printable);
    return strbuf_take(&escaped);
}

bool webhook_post(const char *url, const char *text, const struct cancel *cancel, struct error *err)
{
    secret_register(url);
    const char *host = strstr(url, "://"), *path = host ? strchr(host + 3, '/') : NULL;
    if (path)
        secret_register(path);
    cJSON *message = cJSON_CreateObject();
    json_set_text(message, "text", text);
    char *body = json_print(message, false);
    struct http_client *client = http_client_new(NULL);
    struct http_request request = {.method = "POST", .url = url, .body = body, .timeout_ms = 15000};
    struct http_reply reply = {0};
    bool sent = false;
    for (int attempt = 1; http_call(client, &request, &reply, cancel, err); attempt++) {
        if ((sent = reply.status / 100 == 2))
            break;
        error_set(err, http_error_kind(reply.status), "HTTP %ld %.100s", reply.status, strbuf_text(&reply.body));
        if (attempt == ATTEMPTS || (reply.status != 429 && reply.status < 500) ||
            !cancel_sleep(cancel, CLAMP(reply.retry_after_ms, 1000, LONGEST_WAIT_MS), err))
            break;
    }
    http_reply_clear(&reply);
    http_client_free(client);
    free(body);
    cJSON_Delete(message);
    return sent || error_prefix(err, "posting to the webhook");
}
