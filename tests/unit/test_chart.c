#include "widgets/chart.h"

#include "tests/unit/checks.h"

#include <locale.h>
#include <math.h>

static char *picture(const struct chart *chart, int width, int height)
{
    static const struct theme theme;
    struct canvas canvas = {0};
    struct strbuf text = {0};
    chart_draw(surface_inset(canvas_begin(&canvas, width + 2, height + 2, &theme), 1, 1), chart);
    for (int y = 0; y < height + 2; y++) {
        canvas_row_text(&canvas, y, &text);
        strbuf_puts(&text, "\n");
    }
    canvas_clear(&canvas);
    return strbuf_take(&text);
}

TEST(a_line_has_a_scale_and_unknown_values_leave_a_gap)
{
    struct chart_series series = {(const float[]){9, 9, NAN, 1, 1}, (const float[]){0, 3, 4, 6, 9}, 5};
    assert_made(picture(&(struct chart){&series, 1}, 7, 2), "\n 9┤⠉⠉\n 1┤   ⣀⣀\n\n");
    assert_made(picture(&(struct chart){&series, 1, .has_limit = true, .limit = 5}, 7, 3),
                "\n 9┤⠉⠉\n 5┤╌╌╌╌╌\n 1┤   ⣀⣀\n\n");
    series = (struct chart_series){(const float[]){NAN}, NULL, 1};
    assert_made(picture(&(struct chart){&series, 1, 0, 100}, 7, 1), "\n no data\n\n");
}

TEST(any_values_stay_inside_any_size)
{
    static const float choices[] = {0, 1, -1, 7.5F, 3e38F, -3e38F, 1e-30F, NAN, INFINITY};
    uint64_t seed = 1;
    for (int round = 0; round < 2000; round++) {
        float values[6];
        for (int i = 0; i < 6; i++)
            values[i] = choices[seeded_below(&seed, 9)];
        struct chart_series series = {values, NULL, seeded_below(&seed, 7)};
        struct chart chart = {
            &series, 1, 0, seeded_below(&seed, 2), .has_limit = round % 2, .limit = values[5], .last_label = "end"};
        char *text = picture(&chart, (int)seeded_below(&seed, 40), (int)seeded_below(&seed, 8));
        assert_true(*text == '\n' && text_ends(text, "\n\n"));
        free(text);
    }
}

int main(void)
{
    setlocale(LC_CTYPE, "");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_line_has_a_scale_and_unknown_values_leave_a_gap),
        cmocka_unit_test(any_values_stay_inside_any_size),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
