/* JSON, then a session record: whatever is read can be written and read again. */
#include "backends/model/session.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    cJSON *json = json_parse((const char *)data, size, NULL);
    struct session *session = session_from_record(json, NULL);
    cJSON_Delete(json);
    if (!session)
        return 0;
    cJSON *record = session_to_record(session);
    char *text = json_print(record, true);
    cJSON *again = json_parse(text, strlen(text), NULL);
    struct session *copy = session_from_record(again, NULL);
    if (!copy || !text_equal(copy->token, session->token) || copy->state != session->state || session_gpus(copy) < 0)
        abort();
    session_free(copy);
    cJSON_Delete(again);
    free(text);
    cJSON_Delete(record);
    session_free(session);
    return 0;
}
