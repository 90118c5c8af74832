/* Colours and attributes. The terminal gets the nearest that it can show. */
#ifndef GPUDECK_WIDGETS_STYLE_H
#define GPUDECK_WIDGETS_STYLE_H
#include <stddef.h>
#include <stdint.h>

#define COLOUR_DEFAULT 0U /* the terminal's own */
#define COLOUR_INDEXED(index) (0x1000000U | (uint32_t)(index))
#define COLOUR_RGB(red, green, blue) (0x2000000U | (uint32_t)(red) << 16 | (uint32_t)(green) << 8 | (uint32_t)(blue))

enum {
    STYLE_BOLD = 1,
    STYLE_DIM = 2,
    STYLE_ITALIC = 4,
    STYLE_UNDERLINE = 8,
    STYLE_BLINK = 16,
    STYLE_REVERSE = 32,
    STYLE_HIDDEN = 64,
    STYLE_STRIKE = 128,
};

struct style {
    uint32_t fg, bg, attributes;
};

/* 0xRRGGBB, by xterm's palette for an indexed colour. */
uint32_t colour_to_rgb(uint32_t colour);
/* The nearest on a terminal with 0, 8, 16, 256 or 1 << 24 colours. */
uint32_t colour_reduce(uint32_t colour, int colours);
/* Applies the parameters of one `ESC [ ... m`, given without those ends. */
void style_apply_sgr(struct style *style, const char *parameters, size_t length);

#endif
