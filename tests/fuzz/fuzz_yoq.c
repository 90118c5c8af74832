/* The input as a server's address, as a job's id, and as {"agents", "apps"}. */
#include "backends/drivers/yoq/yoq.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = xstrndup((const char *)data, size);
    char *url = yoq_server_url(text, NULL), *path = yoq_job_path(text, "stop", NULL);
    if ((url && strpbrk(url, "@?# ")) || (path && (strstr(path, "/../") || strpbrk(path, "%?# "))))
        abort();
    cJSON *json = json_parse((const char *)data, size, NULL);
    struct snapshot *snapshot = snapshot_new();
    yoq_describe(snapshot, json_key(json, "agents"), json_key(json, "apps"), &(struct training_jobs){0});
    snapshot_release(snapshot);
    cJSON_Delete(json);
    free(url);
    free(path);
    free(text);
    return 0;
}
