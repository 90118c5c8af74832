#include "widgets/screen.h"

#include "backends/io/base64.h"
#include "backends/io/files.h"
#include "backends/io/memory.h"
#include "widgets/painter.h"

#include <langinfo.h>
#include <locale.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

/* Last, since it defines words such as `lines` and `columns`. */
#include <term.h>

enum { MAX_SIDE = 2000 };

static const int crash_signals[] = {SIGSEGV, SIGBUS, SIGABRT, SIGFPE, SIGILL};
static const char mouse_on[] = "\033[?1000h\033[?1002h\033[?1006h", mouse_off[] = "\033[?1006l\033[?1002l\033[?1000l";

static struct {
    struct painter painter;
    struct canvas frame;
    struct strbuf out;
    struct strbuf enter, leave; /* built beforehand, for the signal handler */
    struct termios saved;
    struct sigaction old_handlers[COUNT(crash_signals)];
    volatile sig_atomic_t entered;
    bool mouse;
} screen;

static const char *capability(const char *name)
{
    const char *value = tigetstr(name);
    return value && value != (char *)-1 ? value : "";
}

/* Newer terminals are often missing from the database, and all of them follow xterm. */
static bool find_terminal(void)
{
    const char *names[] = {text_or(getenv("TERM"), "vt100"), "xterm-256color", "vt100"};
    int status;
    for (size_t i = 0; i < COUNT(names); i++)
        if (setupterm(names[i], STDOUT_FILENO, &status) == 0)
            return text_starts(capability("cup"), "\033[");
    return false;
}

static int count_colours(void)
{
    int described = tigetnum("colors");
    if (!text_empty(getenv("NO_COLOR")) || described < 8)
        return 0;
    if (described > 256 || text_equal(getenv("COLORTERM"), "truecolor") || text_equal(getenv("COLORTERM"), "24bit"))
        return 1 << 24;
    return described == 256 ? 256 : described >= 16 ? 16 : 8;
}

/* The user's locale says what the terminal shows, also where it is not installed. Widths need a UTF-8 one. */
static bool choose_locale(void)
{
    const char *name = text_or(getenv("LC_ALL"), text_or(getenv("LC_CTYPE"), text_or(getenv("LANG"), "")));
    if (setlocale(LC_CTYPE, "") && text_equal(nl_langinfo(CODESET), "UTF-8"))
        return true;
    setlocale(LC_CTYPE, "C.UTF-8");
    return strstr(name, "UTF-8") || strstr(name, "utf8");
}

static void on_crash(int number)
{
    screen_leave();
    for (size_t i = 0; i < COUNT(crash_signals); i++)
        sigaction(crash_signals[i], &screen.old_handlers[i], NULL);
    raise(number);
}

bool screen_open(struct error *err)
{
    if (!isatty(STDOUT_FILENO) || tcgetattr(STDIN_FILENO, &screen.saved) != 0)
        return error_set(err, ERR_USAGE, "the dashboard needs a terminal; for plain output see gpudeck --help");
    if (!find_terminal())
        return error_set(err, ERR_USAGE, "this terminal (TERM=%s) cannot show the dashboard; set TERM, as to xterm",
                         text_or(getenv("TERM"), ""));
    screen.painter = (struct painter){count_colours(), choose_locale(), tigetflag("bce") > 0, *capability("civis")};

    /* No wrapping, so that the last cell does not scroll the screen. */
    strbuf_printf(&screen.enter, "%s\033[?7l\033[?2004h", capability("smcup"));
    strbuf_printf(&screen.leave, "%s\033[?2004l\033[?7h\033[0m%s%s", mouse_off,
                  screen.painter.hides_cursor ? "\033[0 q\033[?25h" : "", text_or(capability("rmcup"), "\033[H\033[J"));
    del_curterm(cur_term);

    for (size_t i = 0; i < COUNT(crash_signals); i++)
        sigaction(crash_signals[i], &(struct sigaction){.sa_handler = on_crash}, &screen.old_handlers[i]);
    atexit(screen_leave);
    return true;
}

void screen_close(void)
{
    screen_leave();
    for (size_t i = 0; i < COUNT(crash_signals); i++)
        sigaction(crash_signals[i], &screen.old_handlers[i], NULL);
    painter_forget(&screen.painter);
    canvas_clear(&screen.frame);
    strbuf_clear(&screen.out);
    strbuf_clear(&screen.enter);
    strbuf_clear(&screen.leave);
}

int screen_colours(void)
{
    return screen.painter.colours;
}

void screen_enter(void)
{
    struct termios raw = screen.saved;
    cfmakeraw(&raw);
    screen.entered = true;
    tcsetattr(STDIN_FILENO, TCSANOW, &raw);
    strbuf_printf(&screen.out, "%s%s", screen.enter.data, screen.mouse ? mouse_on : "");
    screen_forget();
}

void screen_leave(void)
{
    if (!screen.entered)
        return;
    screen.entered = false;
    fd_write_all(STDOUT_FILENO, screen.leave.data, screen.leave.length);
    tcsetattr(STDIN_FILENO, TCSANOW, &screen.saved);
}

void screen_set_mouse(bool captured)
{
    screen.mouse = captured;
    if (screen.entered)
        strbuf_puts(&screen.out, captured ? mouse_on : mouse_off);
}

struct surface screen_begin(const struct theme *theme)
{
    struct winsize size = {0};
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || !size.ws_col || !size.ws_row)
        size = (struct winsize){.ws_row = 24, .ws_col = 80};
    return canvas_begin(&screen.frame, MIN(size.ws_col, MAX_SIDE), MIN(size.ws_row, MAX_SIDE), theme);
}

bool screen_present(void)
{
    return screen_present_rows(0, screen.frame.height);
}

bool screen_present_rows(int top, int count)
{
    painter_paint_rows(&screen.painter, &screen.frame, top, count, &screen.out);
    bool ok = !screen.out.length || fd_write_all(STDOUT_FILENO, screen.out.data, screen.out.length);
    strbuf_truncate(&screen.out, 0);
    return ok;
}

void screen_forget(void)
{
    painter_forget(&screen.painter);
}

void screen_bell(void)
{
    strbuf_puts(&screen.out, "\a");
}

void screen_notify(const char *text)
{
    /* The name keeps a leading digit from being read as one of OSC 9's subcommands. */
    char *printable = text_printable(text);
    strbuf_printf(&screen.out, "\033]9;gpudeck: %s\033\\", printable);
    free(printable);
}

void screen_copy(const char *text, size_t length)
{
    strbuf_puts(&screen.out, "\033]52;c;");
    base64_encode(text, length, &screen.out);
    strbuf_puts(&screen.out, "\033\\");
}
