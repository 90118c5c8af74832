/* Decoding the terminal's bytes, and the names of keys. */
#include "backends/io/memory.h"
#include "tests/unit/checks.h"
#include "widgets/keys.h"

static void describe(void *text, const struct event *event)
{
    if (event->kind == EVENT_PASTE)
        strbuf_printf(text, "paste(%.*s) ", (int)event->length, event->bytes);
    else if (event->kind == EVENT_MOUSE)
        strbuf_printf(text, "mouse(%d,%d,%d,%d) ", event->mouse, event->button, event->x, event->y);
    else
        strbuf_printf(text, "%s%s ", event->burst ? "~" : "", key_name(event->key).text);
}

/* Each argument is one read. */
static char *decoded(const char *const *reads)
{
    struct key_decoder decoder = {0};
    struct strbuf text = {0};
    for (; *reads; reads++)
        keys_feed(&decoder, *reads, strlen(*reads), describe, &text);
    if (keys_waiting(&decoder)) {
        strbuf_puts(&text, "... ");
        keys_flush(&decoder, describe, &text);
    }
    keys_clear(&decoder);
    return strbuf_take(&text);
}

TEST(keys_of_the_usual_terminals)
{
    assert_made(decoded(WORDS("\033[A\033OB\033[1;5C\033[5~\033[Z\033[15;2~\033OP")),
                "Up Down Ctrl-Right PgUp Shift-Tab Shift-F5 F1 ");
    assert_made(decoded(WORDS("\r\t\177\003\035\033x\033\r")), "Enter Tab Backspace Ctrl-c Ctrl-] Alt-x Alt-Enter ");
    assert_made(decoded(WORDS("\033[<0;3;4M\033[<0;3;4m\033[<65;1;1M\033[M \"#")),
                "mouse(0,1,2,3) mouse(1,1,2,3) mouse(4,0,0,0) mouse(0,1,1,2) ");
}

TEST(escape_never_waits_but_an_unfinished_sequence_does)
{
    assert_made(decoded(WORDS("\033", "x")), "Esc x ");
    assert_made(decoded(WORDS("\033[1;", "5A", "\xe8\xa8", "\x93")), "Ctrl-Up 訓 ");
    assert_made(decoded(WORDS("\033[")), "... Alt-[ ");
}

TEST(a_paste_is_one_event_however_it_is_cut)
{
    assert_made(decoded(WORDS("\033[200~ax\033[A\ry\033[201~q")), "paste(ax\033[A\ry) ~q ");
    assert_made(decoded(WORDS("\033[20", "0~a", "x\033", "[20", "1~", "q")), "paste(ax) q ");
    assert_made(decoded(WORDS("\033[200~never ends")), "... paste(never ends) ");
}

TEST(text_that_comes_at_once_is_a_burst)
{
    assert_made(decoded(WORDS("max", "a", "jx")), "~m ~a ~x a j x ");
}

TEST(every_name_reads_back)
{
    for (const char *const *name = WORDS("x", "X", "Ctrl-r", "Alt-Left", "Shift-Tab", "Ctrl-]", "Space", "F12", "PgDn",
                                         "Ctrl-Alt-a", "-", "Alt--", "é");
         *name; name++)
        assert_string_equal(key_name(key_parse(*name)).text, *name);
    assert_int_equal(key_parse("CTRL-R"), key_parse("ctrl-r"));
    assert_int_equal(key_parse("shift-x"), 'X');
    assert_int_equal(key_parse("ctrl-i"), KEY_TAB);
    for (const char *const *name = WORDS("", "xx", "ctrl-", "ctrl-1", "f13", "hyper-x"); *name; name++)
        assert_int_equal(key_parse(*name), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(keys_of_the_usual_terminals),
        cmocka_unit_test(escape_never_waits_but_an_unfinished_sequence_does),
        cmocka_unit_test(a_paste_is_one_event_however_it_is_cut),
        cmocka_unit_test(text_that_comes_at_once_is_a_burst),
        cmocka_unit_test(every_name_reads_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
