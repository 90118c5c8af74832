#include "widgets/keys.h"

#include "backends/io/memory.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

enum { ESC = 0x1b, MAX_SEQUENCE = 64, BURST_CHARACTERS = 3, PASTE_BEGINS = -1 };

static const char paste_end[] = "\033[201~";

static const char *const special_names[] = {"unknown", "enter", "tab", "backspace", "esc",    "up",   "down", "right",
                                            "left",    "home",  "end", "insert",    "delete", "pgup", "pgdn"};

static const struct {
    const char *prefix;
    int bit;
} modifier_names[] = {{"ctrl-", KEY_CTRL}, {"alt-", KEY_ALT}, {"shift-", KEY_SHIFT}};

static int control_key(int byte)
{
    switch (byte) {
    case '\r':
    case '\n':
        return KEY_ENTER;
    case '\t':
        return KEY_TAB;
    case '\b':
    case 0x7f:
        return KEY_BACKSPACE;
    case ESC:
        return KEY_ESCAPE;
    case 0:
        return KEY_CTRL | ' ';
    default:
        return KEY_CTRL | tolower(byte + '@');
    }
}

static int letter_key(char letter)
{
    static const char letters[] = "ABCDHFPQRSZM";
    static const int keys[] = {
        KEY_UP,     KEY_DOWN,   KEY_RIGHT,           KEY_LEFT, KEY_HOME, KEY_END, KEY_F1, KEY_F1 + 1,
        KEY_F1 + 2, KEY_F1 + 3, KEY_SHIFT | KEY_TAB, KEY_ENTER};
    const char *found = letter ? strchr(letters, letter) : NULL;
    return found ? keys[found - letters] : KEY_UNKNOWN;
}

static int numbered_key(int number)
{
    static const int editing[] = {KEY_HOME,    KEY_INSERT,    KEY_DELETE, KEY_END,
                                  KEY_PAGE_UP, KEY_PAGE_DOWN, KEY_HOME,   KEY_END};
    static const int functions[] = {11, 12, 13, 14, 15, 17, 18, 19, 20, 21, 23, 24};
    if (number >= 1 && number <= 8)
        return editing[number - 1];
    for (int i = 0; i < (int)COUNT(functions); i++)
        if (functions[i] == number)
            return KEY_F1 + i;
    return number == 200 ? PASTE_BEGINS : KEY_UNKNOWN;
}

static int modifier_bits(int bits)
{
    return (bits & 1 ? KEY_SHIFT : 0) | (bits & 2 ? KEY_ALT : 0) | (bits & 4 ? KEY_CTRL : 0);
}

static void decode_mouse(int code, int column, int row, bool released, struct event *event)
{
    if (code >= 66 && (code & ~28) != 64 && (code & ~28) != 65)
        return; /* a sideways wheel or an extra button */
    *event = (struct event){EVENT_MOUSE, modifier_bits(code >> 2), .x = column - 1, .y = row - 1};
    if (code & 64) {
        event->mouse = code & 1 ? MOUSE_WHEEL_DOWN : MOUSE_WHEEL_UP;
        return;
    }
    event->button = (code & 3) == 3 ? 1 : (code & 3) + 1;
    event->mouse = code & 32 ? MOUSE_DRAG : released || (code & 3) == 3 ? MOUSE_RELEASE : MOUSE_PRESS;
}

/* Each decoder returns the bytes that it used, or 0 if the sequence is unfinished. */
static size_t decode_csi(const unsigned char *bytes, size_t length, struct event *event)
{
    int numbers[3] = {0};
    size_t count = 0, at = 2;
    for (; at < length && at < MAX_SEQUENCE && bytes[at] >= ' ' && bytes[at] < '@'; at++) {
        if (bytes[at] == ';')
            count++;
        else if (isdigit(bytes[at]) && count < COUNT(numbers))
            numbers[count] = MIN(numbers[count] * 10 + bytes[at] - '0', 99999);
    }
    if (at == length)
        return 0;
    event->key = KEY_UNKNOWN;
    if (bytes[at] < '@' || bytes[at] > '~')
        return at;
    if (at == 2 && bytes[at] == 'M') { /* the mouse, from a terminal without SGR reports */
        if (length < 6)
            return 0;
        decode_mouse((bytes[3] - 32) & 0xff, bytes[4] - 32, bytes[5] - 32, false, event);
        return 6;
    }
    if (bytes[2] == '<') {
        decode_mouse(numbers[0], numbers[1], numbers[2], bytes[at] == 'm', event);
        return at + 1;
    }
    event->key = bytes[at] == '~' ? numbered_key(numbers[0]) : letter_key((char)bytes[at]);
    if (event->key > KEY_UNKNOWN && numbers[1] > 1)
        event->key |= modifier_bits(numbers[1] - 1);
    return at + 1;
}

static size_t decode_character(const char *bytes, size_t length, struct event *event)
{
    unsigned char first = bytes[0];
    size_t needed = first >= 0xf0 ? 4 : first >= 0xe0 ? 3 : first >= 0xc2 ? 2 : 1;
    if (length < needed && (length == 1 || (bytes[1] & 0xc0) == 0x80))
        return 0;
    uint32_t codepoint;
    size_t used = utf8_decode(bytes, length, &codepoint);
    event->key = first < ' ' || first == 0x7f ? control_key(first) : (int)codepoint;
    return used;
}

static size_t decode(const char *bytes, size_t length, struct event *event)
{
    if (bytes[0] != ESC)
        return decode_character(bytes, length, event);
    if (length == 1 || bytes[1] == ESC) {
        event->key = KEY_ESCAPE;
        return 1;
    }
    if (bytes[1] == '[')
        return decode_csi((const unsigned char *)bytes, length, event);
    if (bytes[1] == 'O') {
        event->key = length > 2 ? letter_key(bytes[2]) : 0;
        return length > 2 ? 3 : 0;
    }
    size_t used = decode_character(bytes + 1, length - 1, event);
    event->key |= KEY_ALT;
    return used ? used + 1 : 0;
}

static void end_paste(struct key_decoder *decoder, event_fn *on_event, void *context)
{
    decoder->pasting = false;
    on_event(context, &(struct event){EVENT_PASTE, 0, strbuf_text(&decoder->paste), decoder->paste.length});
    strbuf_clear(&decoder->paste);
}

static size_t take_paste(struct key_decoder *decoder, const char *bytes, size_t length, event_fn *on_event,
                         void *context)
{
    size_t marker = sizeof paste_end - 1;
    if (memcmp(bytes, paste_end, MIN(length, marker)) == 0) {
        if (length < marker)
            return 0;
        end_paste(decoder, on_event, context);
        return marker;
    }
    const char *escape = memchr(bytes + 1, ESC, length - 1);
    size_t used = escape ? (size_t)(escape - bytes) : length;
    strbuf_add(&decoder->paste, bytes, MIN(used, PASTE_MAX_BYTES - decoder->paste.length));
    return used;
}

static bool is_burst(const char *bytes, size_t length)
{
    int characters = 0;
    for (size_t at = 0, used = 1; at < length && used && characters < BURST_CHARACTERS; at += used) {
        struct event event = {0};
        used = decode(bytes + at, length - at, &event);
        characters += used && event.kind == EVENT_KEY && key_is_text(event.key);
    }
    return characters == BURST_CHARACTERS;
}

void keys_feed(struct key_decoder *decoder, const char *bytes, size_t length, event_fn *on_event, void *context)
{
    struct strbuf *pending = &decoder->pending;
    strbuf_add(pending, bytes, length);
    bool burst = is_burst(pending->data, pending->length);
    size_t at = 0;
    for (size_t used = 1; at < pending->length && used; at += used) {
        const char *next = pending->data + at;
        if (decoder->pasting) {
            used = take_paste(decoder, next, pending->length - at, on_event, context);
            continue;
        }
        struct event event = {0};
        used = decode(next, pending->length - at, &event);
        event.bytes = next;
        event.length = used;
        event.burst = burst;
        if (event.key == PASTE_BEGINS)
            decoder->pasting = true;
        else if (used)
            on_event(context, &event);
    }
    if (at) {
        memmove(pending->data, pending->data + at, pending->length - at);
        strbuf_truncate(pending, pending->length - at);
    }
}

bool keys_waiting(const struct key_decoder *decoder)
{
    return decoder->pending.length || decoder->pasting;
}

void keys_flush(struct key_decoder *decoder, event_fn *on_event, void *context)
{
    struct strbuf *pending = &decoder->pending;
    if (decoder->pasting) {
        end_paste(decoder, on_event, context);
    } else if (pending->length) {
        bool alt = pending->length == 2 && pending->data[0] == ESC && key_is_text(pending->data[1]);
        int key = alt ? KEY_ALT | pending->data[1] : KEY_UNKNOWN;
        on_event(context, &(struct event){EVENT_KEY, key, pending->data, pending->length});
    }
    strbuf_clear(pending);
}

void keys_clear(struct key_decoder *decoder)
{
    strbuf_clear(&decoder->pending);
    strbuf_clear(&decoder->paste);
    decoder->pasting = false;
}

bool key_is_text(int key)
{
    return (key >= ' ' && key < 0x7f) || (key >= 0xa0 && key < KEY_UNKNOWN);
}

static int parse_bare_key(const char *name)
{
    int64_t number;
    uint32_t codepoint;
    for (int i = 1; i < (int)COUNT(special_names); i++)
        if (strcasecmp(name, special_names[i]) == 0)
            return KEY_UNKNOWN + i;
    if (strcasecmp(name, "space") == 0)
        return ' ';
    if (tolower((unsigned char)*name) == 'f' && text_to_int(name + 1, &number) && number >= 1 && number <= 12)
        return KEY_F1 + (int)number - 1;
    bool single = *name && utf8_decode(name, strlen(name), &codepoint) == strlen(name);
    return single && key_is_text((int)codepoint) ? (int)codepoint : 0;
}

int key_parse(const char *name)
{
    for (size_t i = 0; i < COUNT(modifier_names); i++) {
        size_t length = strlen(modifier_names[i].prefix);
        if (strncasecmp(name, modifier_names[i].prefix, length) != 0)
            continue;
        int rest = key_parse(name + length), bit = modifier_names[i].bit;
        int bare = rest & ~KEY_MODIFIERS, modifiers = rest & KEY_MODIFIERS;
        if (!rest || bit == KEY_ALT || bare > KEY_UNKNOWN)
            return rest ? rest | bit : 0;
        if (bare >= 0x7f)
            return 0;
        if (bit == KEY_SHIFT)
            return isalpha(bare) ? modifiers | toupper(bare) : 0;
        /* Ctrl exists only for some characters, and Ctrl-I is Tab. */
        return bare == ' ' || (toupper(bare) >= '@' && toupper(bare) <= '_') ? modifiers | control_key(bare & 0x1f) : 0;
    }
    return parse_bare_key(name);
}

struct key_name key_name(int key)
{
    struct strbuf text = {0};
    int bare = key & ~KEY_MODIFIERS;
    for (size_t i = 0; i < COUNT(modifier_names); i++)
        if (key & modifier_names[i].bit)
            strbuf_printf(&text, "%c%s", toupper(*modifier_names[i].prefix), modifier_names[i].prefix + 1);
    if (bare >= KEY_F1)
        strbuf_printf(&text, "F%d", bare - KEY_F1 + 1);
    else if (bare == KEY_PAGE_UP || bare == KEY_PAGE_DOWN)
        strbuf_puts(&text, bare == KEY_PAGE_UP ? "PgUp" : "PgDn");
    else if (bare >= KEY_UNKNOWN)
        strbuf_printf(&text, "%c%s", toupper(*special_names[bare - KEY_UNKNOWN]),
                      special_names[bare - KEY_UNKNOWN] + 1);
    else if (bare == ' ')
        strbuf_puts(&text, "Space");
    else if (bare)
        utf8_append(&text, bare);
    struct key_name name;
    snprintf(name.text, sizeof name.text, "%s", strbuf_text(&text));
    strbuf_clear(&text);
    return name;
}
