#include "backends/ops/telemetry/series.h"

#include <math.h>

struct series *series_new(struct series_shape shape)
{
    size_t capacity = (size_t)(shape.span / shape.step) + 1;
    struct series *series = xcalloc(1, sizeof *series + capacity * sizeof(struct point));
    series->step = (uint16_t)shape.step;
    series->capacity = (uint16_t)capacity;
    return series;
}

static unsigned pack(float value, unsigned unknown)
{
    return isnan(value) ? unknown : (unsigned)CLAMP(value + 0.5F, 0, (float)unknown - 1);
}

static struct point point_of(const struct gpu_sample *sample)
{
    uint8_t use = (uint8_t)pack(gpu_use(sample), POINT_UNKNOWN);
    return (struct point){
        .power_w = (uint16_t)pack(sample->power_w, POWER_UNKNOWN),
        .use = use,
        .peak_use = use,
        .memory_pct = (uint8_t)pack(gpu_memory_pct(sample), POINT_UNKNOWN),
        .temp_c = (uint8_t)pack(sample->temp_c, POINT_UNKNOWN),
        .clock = (uint8_t)pack(sample->sm_clock_mhz / CLOCK_UNIT_MHZ, POINT_UNKNOWN),
        .present = !sample->lost,
        .throttled = gpu_is_throttled(sample),
        .tensor_active = sample->tensor_pct >= 1,
    };
}

void series_add(struct series *series, const struct gpu_sample *sample, int bridge)
{
    if (sample->sampled_at <= 0 || sample->sampled_at < series->newest_at)
        return;
    int64_t last_slot = series->newest_at / series->step, slot = sample->sampled_at / series->step;
    struct point last = series->points[last_slot % series->capacity], point = point_of(sample);
    if (slot == last_slot && last.present && last.peak_use != POINT_UNKNOWN)
        point.peak_use = point.use == POINT_UNKNOWN ? last.peak_use : MAX(last.peak_use, point.use);

    struct point between = sample->sampled_at - series->newest_at <= bridge ? last : (struct point){0};
    for (int64_t gap = MAX(last_slot + 1, slot - series->capacity); gap < slot; gap++)
        series->points[gap % series->capacity] = between;
    series->points[slot % series->capacity] = point;
    series->newest_at = sample->sampled_at;
}

const struct point *series_at(const struct series *series, int64_t time)
{
    if (!series || time < 0)
        return NULL;
    int64_t slot = time / series->step, age = series->newest_at / series->step - slot;
    if (age < 0 || age >= series->capacity)
        return NULL;
    const struct point *point = &series->points[slot % series->capacity];
    return point->present ? point : NULL;
}

const struct point *member_at(const struct member *member, int64_t time)
{
    const struct point *point = series_at(member->series, time);
    return point ? point : series_at(member->fallback, time);
}
