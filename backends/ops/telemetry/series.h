/* The recent past of one GPU, at eight bytes a point. */
#ifndef GPUDECK_OPS_TELEMETRY_SERIES_H
#define GPUDECK_OPS_TELEMETRY_SERIES_H
#include "backends/model/gpu.h"

enum { POINT_UNKNOWN = 0xFF, POWER_UNKNOWN = 0xFFFF, CLOCK_UNIT_MHZ = 15 /* as the clocks step */ };

/* The last reading in one step of time. */
struct point {
    uint16_t power_w;
    uint8_t use, peak_use; /* the peak is of all readings in the step, so that a burst is not missed */
    uint8_t memory_pct, temp_c, clock;
    uint8_t present : 1, throttled : 1, tensor_active : 1;
};

/* In seconds. Two readings at most `bridge` apart vouch for the time between them. */
struct series_shape {
    int step, span, bridge;
};

struct series {
    int64_t newest_at;
    uint16_t step, capacity;
    struct point points[];
};

struct series *series_new(struct series_shape shape); /* for free() */
/* Ignores a sample older than the newest. */
void series_add(struct series *series, const struct gpu_sample *sample, int bridge);
/* NULL where nothing is known. Accepts a NULL series. */
const struct point *series_at(const struct series *series, int64_t time);

/* One GPU with its past. Where two sources see it, the second fills the gaps of the first. */
struct member {
    struct gpu_sample *gpu;
    const struct series *series, *fallback;
};
const struct point *member_at(const struct member *member, int64_t time);

/* Starts zeroed. */
struct members {
    struct member *items;
    size_t count;
};

#endif
