/* A line chart in braille dots, with its scale in a gutter on the left. */
#ifndef GPUDECK_WIDGETS_CHART_H
#define GPUDECK_WIDGETS_CHART_H
#include "widgets/surface.h"

/* A value that is not finite is a gap in the line. */
struct chart_series {
    const float *values;
    const float *positions; /* ascending; NULL: 0, 1, 2, ... */
    size_t count;
    enum role role;
};

/* Starts zeroed. Where the two ends of a range are equal, it is fitted to the data. */
struct chart {
    const struct chart_series *series; /* later ones are drawn on top */
    size_t series_count;
    double low, high;   /* values outside are drawn at the edge */
    double first, last; /* of the positions */
    bool has_limit;     /* a dashed level line, which a fitted range takes in */
    double limit;
    const char *unit;                     /* after the numbers of the scale; optional */
    const char *first_label, *last_label; /* under the ends, if there are four rows or more; optional */
};

void chart_draw(struct surface surface, const struct chart *chart);

#endif
