/* What the hub spends on a fleet of 40,000 GPUs in 2,500 jobs: CPU time for each poll, and memory. */
#include "backends/ops/telemetry/feed.h"

#include <stdio.h>
#include <sys/resource.h>
#include <time.h>

enum { NODES = 5000, GPUS = 8, START = 1800000000, PERIOD = 30, POLLS = 60 };

static struct snapshot *make_snapshot(void)
{
    struct snapshot *snapshot = snapshot_new();
    for (int i = 0; i < NODES; i++) {
        char node[32], job[32];
        snprintf(node, sizeof node, "node-%d", i);
        snprintf(job, sizeof job, "job-%d", i / 2);
        snapshot_add_node(snapshot, &(struct node){node, .gpus_total = GPUS});
        snapshot_add_tenancy(snapshot, &(struct tenancy){job, node, GPUS});
        if (i % 2 == 0)
            snapshot_add_job(snapshot, &(struct job){job, .state = JOB_RUNNING});
    }
    return snapshot_seal(snapshot);
}

int main(void)
{
    struct rules rules;
    struct feed feed = {0};
    struct snapshot *snapshot = make_snapshot();
    rules_load(NULL, &rules, NULL);
    clock_t spent = 0;
    for (int64_t now = START; now < START + POLLS * PERIOD; now += PERIOD) {
        struct gpu_samples batch = {0};
        for (int i = 0; i < NODES * GPUS; i++)
            gpu_samples_add(&batch, snapshot->nodes[i / GPUS].name, i % GPUS, "bench", now)->util_pct =
                i / 16 % 10 ? 95 : 0;
        clock_t before = clock();
        feed_ingest(&feed, &batch, (struct series_shape){PERIOD, rules_span(&rules), 75}, 120, now);
        feed_judge_fleet(&feed, &rules, snapshot, now);
        spent += clock() - before;
    }
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    double ms = 1000.0 * (double)spent / CLOCKS_PER_SEC / POLLS;
    printf(
        "Keeping and judging the readings of %d GPUs takes %.0f ms of CPU a poll (%.2f%% of a core at one each %d s).\n"
        "Peak RSS, on Linux, is %ld MiB.\n",
        NODES * GPUS, ms, ms / PERIOD / 10, PERIOD, usage.ru_maxrss / 1024);
    feed_clear(&feed);
    snapshot_release(snapshot);
    return 0;
}
