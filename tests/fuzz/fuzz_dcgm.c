/* A scrape of dcgm-exporter, and what the hub then does with its samples. */
#include "backends/ops/telemetry/dcgm.h"
#include "backends/ops/telemetry/feed.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = xstrndup((const char *)data, size);
    struct strlist lines = {0};
    struct gpu_samples samples = {0};
    struct dcgm_reader reader = {&samples, "fuzz"};
    strlist_split(&lines, text, "\n");
    for (size_t i = 0; i < lines.count; i++)
        dcgm_read_line(&reader, lines.items[i], "node", 100000);
    dcgm_finish(&reader);

    struct rules rules;
    struct feed feed = {0};
    rules_load(NULL, &rules, NULL);
    feed_ingest(&feed, &samples, (struct series_shape){30, 600, 75}, 120, 100000);
    feed_judge_fleet(&feed, &rules, NULL, 100000);
    cJSON_Delete(node_gpus_to_json((struct node_gpus){feed.layer->samples.items, feed.layer->samples.count}, 100000));
    feed_clear(&feed);
    strlist_clear(&lines);
    free(text);
    return 0;
}
