/* Small pictures of fractions from 0 to 1. NAN is unknown, and never looks like 0. */
#ifndef GPUDECK_WIDGETS_GAUGE_H
#define GPUDECK_WIDGETS_GAUGE_H
#include "widgets/spans.h"

/* One of ▁ to ▇, or '?'. Never the full block, so that rows do not melt into each other. */
uint32_t level_glyph(double fraction);
/* That glyph, coloured by load. */
void spans_level(struct spans *spans, double fraction);
/* ■■■■■■···· */
void spans_gauge(struct spans *spans, int width, double fraction, enum role role);
/* ▃▅▇▆ of values between `low` and `high`, averaged down to at most `width` columns; gaps stay blank. */
void spans_sparkline(struct spans *spans, int width, const float *values, size_t count, double low, double high);

#endif
