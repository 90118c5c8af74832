/* Tiles panes over an area, in pages if they do not all fit. Pure arithmetic. */
#ifndef GPUDECK_WIDGETS_SPLIT_H
#define GPUDECK_WIDGETS_SPLIT_H

/* The smallest tile, with its border, that is worth working in. */
enum { SPLIT_MIN_WIDTH = 48, SPLIT_MIN_HEIGHT = 10 };

struct tile {
    int x, y, width, height;
};

/* How many of `count` panes go on a page: at least 1, and evened out between the pages. */
int split_page_size(int count, int width, int height);
/* Where pane `index` of the `count` on a page goes. The tiles cover the area exactly, in reading order. */
struct tile split_tile(int index, int count, int width, int height);
/* The pane beside `index` in a direction, where one of `dx` and `dy` is 1 or -1; -1 at the edge. */
int split_neighbour(int index, int count, int width, int height, int dx, int dy);

#endif
