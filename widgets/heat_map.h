/* Groups of items, each a run of cells, shown as finely as there is room for: every cell with the
 * item's label, every cell, one cell for each item, or one cell for several items. */
#ifndef GPUDECK_WIDGETS_HEAT_MAP_H
#define GPUDECK_WIDGETS_HEAT_MAP_H
#include "widgets/keys.h"
#include "widgets/spans.h"

/* Each has a glyph of its own. From HEAT_IDLE on they are trouble. */
enum heat_state {
    HEAT_LEVEL,
    HEAT_FREE,
    HEAT_HELD, /* with no reading */
    HEAT_UNKNOWN,
    HEAT_CLOSED,
    HEAT_IDLE,
    HEAT_SUSPECT,
    HEAT_DOWN,
    HEAT_STATES
};

struct heat_cell {
    enum heat_state state;
    float level;  /* from 0 to 1, for HEAT_LEVEL */
    bool marked;  /* a folded cell that holds a marked item */
    bool trouble; /* a folded cell that hides trouble among its items */
};

enum { HEAT_MAX_CELLS = 64 };

struct heat_item {
    const char *label;
    bool marked;
    int cell_count;
    struct heat_cell cells[HEAT_MAX_CELLS];
};

struct heat_group {
    char label[64];
    size_t first, count;         /* its items; the groups' runs follow each other, and none is empty */
    int most_cells, label_width; /* of its items */
    bool stale;
};

struct heat_layout {
    bool labelled;
    size_t fold;      /* items in one cell; 0 while each item shows all its cells */
    int margin, room; /* columns for the labels of groups, and for items */
    size_t rows;
    bool spaced; /* a blank row between groups, where all fits with room to spare */
};

struct heat_map {
    /* The owner sets these, and leaves the rest zeroed. */
    void (*item)(void *context, size_t index, struct heat_item *item);
    void *context;
    struct heat_group *groups;
    size_t group_count, item_count;
    bool expanded; /* never folds, but scrolls */

    size_t cursor, top;
    struct heat_layout layout; /* as last drawn */
    struct surface area;
    unsigned states_shown;
    bool marks_shown;
    struct heat_cell *folded; /* kept between frames, since folding reads every item */
    size_t folded_by;
};

/* Call when items or their cells changed. */
void heat_map_changed(struct heat_map *map);
/* The rows that it would take at this width, given at most `height`. */
int heat_map_rows(const struct heat_map *map, int width, int height);
void heat_map_draw(struct heat_map *map, struct surface surface, bool focused);
/* Arrows, pages, ends, clicks and the wheel. */
bool heat_map_input(struct heat_map *map, const struct event *event);
/* Adds the glyphs of the states in the mask, with their names. */
void heat_legend(unsigned states, const char *const names[HEAT_STATES], struct spans *text);
void heat_cell_describe(struct heat_cell cell, struct spans *text);
void heat_map_clear(struct heat_map *map);

#endif
