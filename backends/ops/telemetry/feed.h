/* All that one source has said: the newest sample of each GPU, and its past. */
#ifndef GPUDECK_OPS_TELEMETRY_FEED_H
#define GPUDECK_OPS_TELEMETRY_FEED_H
#include "backends/ops/telemetry/layer.h"
#include "backends/ops/telemetry/rules.h"

/* Starts zeroed. */
struct feed {
    struct layer *layer;
    struct member *members; /* one for each of the layer's samples */
};

/* Makes a new layer. A GPU that the batch lacks stays for some minutes, and goes stale. Clears the batch. */
void feed_ingest(struct feed *feed, struct gpu_samples *batch, struct series_shape shape, int stale_after, int64_t now);
void feed_clear(struct feed *feed);
struct members feed_node(const struct feed *feed, const char *node);

/* What is known of a job's share of one node. */
struct share {
    const char *job_id;
    const char *pod; /* may be NULL */
    int gpus;        /* 0 if they are not whole GPUs */
    bool alone;      /* no other job has any there */
};
/* Appends those of a node's GPUs that are the job's; none if that cannot be told. */
void members_add_share(struct members *members, struct members node, const struct share *share);

/* Applies the rules to a newly ingested fleet, and to each job of the snapshot. */
void feed_judge_fleet(struct feed *feed, const struct rules *rules, const struct snapshot *snapshot, int64_t now);

#endif
