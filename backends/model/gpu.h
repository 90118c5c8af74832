/* Readings of GPUs. A number that was not measured is NAN, never 0. */
#ifndef GPUDECK_MODEL_GPU_H
#define GPUDECK_MODEL_GPU_H
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct gpu_sample {
    char node[128];
    char uuid[48]; /* the identity; indexes differ inside containers */
    int index;
    bool lost;
    int64_t sampled_at;
    const char *source; /* static text: "nvidia-smi", "prometheus", ... */
    float util_pct, mem_used_mib, mem_total_mib, power_w, power_limit_w, temp_c;
};

/* Starts zeroed. */
struct gpu_samples {
    struct gpu_sample *items;
    size_t count;
};

/* Appends a sample whose readings are all unknown. */
struct gpu_sample *gpu_samples_add(struct gpu_samples *samples, const char *node, int index, const char *source,
                                   int64_t sampled_at);
void gpu_samples_clear(struct gpu_samples *samples);

#endif
