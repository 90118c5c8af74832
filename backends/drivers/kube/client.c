#include "backends/drivers/kube/client.h"

#include "backends/drivers/kube/login.h"
#include "backends/io/clock.h"
#include "backends/io/memory.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum {
    THROTTLED_ATTEMPTS = 6,
    LONGEST_THROTTLE_MS = 30 * 1000,
    FIRST_PLUGIN_PAUSE_MS = 2 * 1000,
    LONGEST_PLUGIN_PAUSE_MS = 120 * 1000,
    NEGLIGIBLE_SKEW_SECONDS = 2,
};

struct kube_client {
    struct kubeconfig config; /* as it was at opening */
    struct kube_address address;
    _Atomic int64_t clock_skew;

    pthread_mutex_t lock; /* held while a plugin runs, so that only one does */
    struct kube_login *login;
    /* A plugin that failed rests, as each run may open a browser. */
    struct error plugin_failure;
    int64_t plugin_pause_ms, plugin_rests_until;
};

struct kube_client *kube_client_open(const struct kube_address *address, struct error *err)
{
    struct kubeconfig config;
    if (!kubeconfig_load(&config, address, err))
        return NULL;
    struct kube_client *client = xcalloc(1, sizeof *client);
    client->config = config;
    client->address = (struct kube_address){config.files, config.context, config.namespace};
    pthread_mutex_init(&client->lock, NULL);
    return client;
}

void kube_client_free(struct kube_client *client)
{
    if (!client)
        return;
    kube_login_release(client->login);
    kubeconfig_clear(&client->config);
    pthread_mutex_destroy(&client->lock);
    free(client);
}

const struct kube_address *kube_client_address(const struct kube_client *client)
{
    return &client->address;
}

const char *kube_client_server(const struct kube_client *client)
{
    return client->config.server;
}

int64_t kube_clock_skew(struct kube_client *client)
{
    return client->clock_skew;
}

/* Reads the kubeconfig afresh, since signing in rewrites it. */
static bool renew_login(struct kube_client *client, bool asked, const struct cancel *cancel, struct error *err)
{
    struct kubeconfig fresh;
    if (!kubeconfig_load(&fresh, &client->address, err))
        return false;
    struct error cause = {0};
    if (!text_equal(fresh.server, client->config.server)) {
        error_set(&cause, ERR_USAGE, "context \"%s\" now names %s instead of %s; start gpudeck again", fresh.context,
                  fresh.server, client->config.server);
    } else if (!json_get(fresh.user, "exec")) {
        client->login = kube_login_new(&fresh, asked, cancel, &cause);
    } else if (!asked && clock_monotonic_ms() < client->plugin_rests_until) {
        cause = client->plugin_failure;
    } else if ((client->login = kube_login_new(&fresh, asked, cancel, &cause))) {
        client->plugin_pause_ms = client->plugin_rests_until = 0;
    } else if (cause.kind == ERR_AUTH) {
        client->plugin_failure = cause;
        client->plugin_pause_ms = CLAMP(client->plugin_pause_ms * 2, FIRST_PLUGIN_PAUSE_MS, LONGEST_PLUGIN_PAUSE_MS);
        client->plugin_rests_until = clock_monotonic_ms() + client->plugin_pause_ms;
    }
    kubeconfig_clear(&fresh);
    return client->login || error_set(err, cause.kind, "%s", cause.message);
}

static bool lock_login(struct kube_client *client, const struct cancel *cancel, struct error *err)
{
    while (pthread_mutex_trylock(&client->lock) != 0)
        if (!cancel_sleep(cancel, 5, err))
            return false;
    return true;
}

static void drop_login(struct kube_client *client)
{
    kube_login_release(client->login);
    client->login = NULL;
}

/* A reference to a login that has not expired, and is not the one that was `refused`. */
static struct kube_login *take_login(struct kube_client *client, const struct kube_login *refused,
                                     const struct cancel *cancel, struct error *err)
{
    if (!lock_login(client, cancel, err))
        return NULL;
    const struct kube_login *old = client->login;
    if (old && (old == refused || (old->expires_at && old->expires_at <= clock_unix())))
        drop_login(client);
    struct kube_login *login = client->login || renew_login(client, false, cancel, err) ? client->login : NULL;
    if (login)
        atomic_fetch_add(&login->references, 1);
    pthread_mutex_unlock(&client->lock);
    return login;
}

bool kube_log_in(struct kube_client *client, const struct cancel *cancel, struct error *err)
{
    if (!lock_login(client, cancel, err))
        return false;
    drop_login(client);
    bool ok = renew_login(client, true, cancel, err);
    pthread_mutex_unlock(&client->lock);
    return ok;
}

char *kube_bearer_token(struct kube_client *client, const struct cancel *cancel, struct error *err)
{
    struct kube_login *login = take_login(client, NULL, cancel, err);
    char *token = login && login->token ? xstrdup(login->token) : NULL;
    if (login && !token)
        error_set(err, ERR_AUTH, "context \"%s\" has no bearer token; use a context that has", client->config.context);
    kube_login_release(login);
    return token;
}

static void note_clock(struct kube_client *client, const struct http_reply *reply)
{
    int64_t skew = reply->sent_at - clock_unix();
    if (reply->sent_at)
        client->clock_skew = llabs(skew) > NEGLIGIBLE_SKEW_SECONDS ? skew : 0;
}

static bool send_once(struct kube_client *client, const struct kube_login *login, const struct cluster_request *request,
                      struct http_reply *reply, const struct cancel *cancel, struct error *err)
{
    struct strlist headers = {0};
    strlist_extend(&headers, strlist_words(&login->headers));
    strlist_addf(&headers, "Accept: %s", text_or(request->accept, "application/json, */*"));
    char *url = text_format("%s%s", client->config.server, request->path);
    const char *default_type = text_equal(request->method, "PATCH") ? "application/merge-patch+json" : NULL;
    struct http_request call = {
        .method = request->method,
        .url = url,
        .bearer = login->token,
        .headers = strlist_words(&headers),
        .body = request->body,
        .content_type = request->content_type ? request->content_type : default_type,
        .timeout_ms = request->timeout_ms,
        .silence_ms = request->silence_ms,
        .on_body = request->on_body,
        .context = request->context,
    };
    int64_t started = clock_unix();
    bool answered = http_call(login->http, &call, reply, cancel, err);
    if (answered && llabs(clock_unix() - started) <= 1) /* a slow reply's date says little */
        note_clock(client, reply);
    free(url);
    strlist_clear(&headers);
    return answered;
}

static bool explain_status(const struct kube_client *client, const struct http_reply *reply, struct error *err)
{
    if (reply->status == 401)
        return error_set(err, ERR_AUTH, "Login expired or refused for context \"%s\"; sign in again as for kubectl",
                         client->config.context);
    cJSON *status = json_parse(strbuf_text(&reply->body), reply->body.length, NULL);
    const char *message = json_text(status, "message");
    enum error_kind kind = http_error_kind(reply->status);
    if (*message)
        error_set(err, kind, "%s%s", message, kind == ERR_FORBIDDEN ? "; ask the cluster's administrator" : "");
    else if (reply->status == 429)
        error_set(err, kind, "%s is too busy (HTTP 429); try again later", client->config.server);
    else
        error_set(err, kind, "%s answered HTTP %ld; check the kubeconfig's server", client->config.server,
                  reply->status);
    cJSON_Delete(status);
    return false;
}

bool kube_send(struct kube_client *client, const struct cluster_request *request, struct http_reply *reply,
               const struct cancel *cancel, struct error *err)
{
    struct kube_login *login = take_login(client, NULL, cancel, err);
    bool renewed = false, ok = false;
    /* A request that got a 401 or a 429 was not acted on, so even a write can be sent again. */
    for (int attempt = 1; login && send_once(client, login, request, reply, cancel, err); attempt++) {
        if (reply->status == 401 && !renewed) {
            struct kube_login *refused = login;
            login = take_login(client, refused, cancel, err);
            kube_login_release(refused);
            renewed = true;
        } else if (reply->status == 429 && attempt < THROTTLED_ATTEMPTS &&
                   reply->retry_after_ms <= LONGEST_THROTTLE_MS) {
            if (!cancel_sleep(cancel, reply->retry_after_ms + clock_jitter(200 * attempt), err))
                break;
        } else {
            ok = reply->status / 100 == 2 || explain_status(client, reply, err);
            break;
        }
    }
    kube_login_release(login);
    return ok;
}

cJSON *kube_call(struct kube_client *client, const char *method, const char *path, const cJSON *body,
                 const struct cancel *cancel, struct error *err)
{
    char *text = body ? json_print(body, false) : NULL;
    struct http_reply reply = {0};
    cJSON *answer = NULL;
    if (kube_send(client, &(struct cluster_request){.method = method, .path = path, .body = text}, &reply, cancel,
                  err) &&
        !(answer = json_parse(strbuf_text(&reply.body), reply.body.length, NULL)))
        error_set(err, ERR_PARSE, "%s did not answer in JSON; check the kubeconfig's server and any proxy",
                  client->config.server);
    http_reply_clear(&reply);
    free(text);
    return answer;
}
