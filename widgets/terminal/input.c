/* Keys, pastes and the mouse, as the program in a terminal has asked to get them. */
#include "widgets/terminal/emulator.h"

enum { WHEEL_UP_BUTTON = 4, WHEEL_DOWN_BUTTON = 5, ARROWS_PER_WHEEL_STEP = 3 };

static VTermModifier modifiers(int key)
{
    return (VTermModifier)((key & KEY_SHIFT ? VTERM_MOD_SHIFT : 0) | (key & KEY_ALT ? VTERM_MOD_ALT : 0) |
                           (key & KEY_CTRL ? VTERM_MOD_CTRL : 0));
}

/* The keys whose bytes differ between terminals, or with the program's modes. */
static VTermKey named_key(int key)
{
    static const struct {
        int key;
        VTermKey named;
    } keys[] = {
        {KEY_UP, VTERM_KEY_UP},          {KEY_DOWN, VTERM_KEY_DOWN},
        {KEY_LEFT, VTERM_KEY_LEFT},      {KEY_RIGHT, VTERM_KEY_RIGHT},
        {KEY_HOME, VTERM_KEY_HOME},      {KEY_END, VTERM_KEY_END},
        {KEY_INSERT, VTERM_KEY_INS},     {KEY_DELETE, VTERM_KEY_DEL},
        {KEY_PAGE_UP, VTERM_KEY_PAGEUP}, {KEY_PAGE_DOWN, VTERM_KEY_PAGEDOWN},
    };
    if (key >= KEY_F1 && key < KEY_F1 + 12)
        return (VTermKey)VTERM_KEY_FUNCTION(key - KEY_F1 + 1);
    for (size_t i = 0; i < COUNT(keys); i++)
        if (keys[i].key == key)
            return keys[i].named;
    return VTERM_KEY_NONE;
}

/* Without its controls, pasted text can neither close the brackets nor send a signal. */
static void encode_paste(struct terminal *terminal, const struct event *event, struct strbuf *bytes)
{
    vterm_keyboard_start_paste(terminal->vterm);
    for (size_t i = 0; i < event->length; i++) {
        char byte = event->bytes[i];
        if (byte == '\r' || (byte == '\n' && (i == 0 || event->bytes[i - 1] != '\r')))
            strbuf_puts(bytes, "\r");
        else if (byte == '\t' || ((unsigned char)byte >= ' ' && byte != 0x7F))
            strbuf_add(bytes, &byte, 1);
    }
    vterm_keyboard_end_paste(terminal->vterm);
}

void terminal_encode(struct terminal *terminal, const struct event *event, struct strbuf *bytes)
{
    VTermKey named = named_key(event->key & ~KEY_MODIFIERS);
    terminal->encoded = bytes;
    if (event->kind == EVENT_PASTE)
        encode_paste(terminal, event, bytes);
    else if (named != VTERM_KEY_NONE)
        vterm_keyboard_key(terminal->vterm, named, modifiers(event->key));
    else /* libvterm would send Ctrl-J and others in a form that no shell expects. */
        strbuf_add(bytes, event->bytes, event->length);
    terminal->encoded = NULL;
}

bool terminal_encode_mouse(struct terminal *terminal, const struct event *event, int column, int row,
                           struct strbuf *bytes)
{
    bool up = event->mouse == MOUSE_WHEEL_UP, wheel = up || event->mouse == MOUSE_WHEEL_DOWN;
    bool as_arrows = wheel && !terminal->wants_mouse && terminal->grid == &terminal->alternate;
    if (!terminal->wants_mouse && !as_arrows)
        return false;
    VTermModifier held = modifiers(event->key);
    terminal->encoded = bytes;
    if (as_arrows) {
        for (int i = 0; i < ARROWS_PER_WHEEL_STEP; i++)
            vterm_keyboard_key(terminal->vterm, up ? VTERM_KEY_UP : VTERM_KEY_DOWN, VTERM_MOD_NONE);
    } else {
        vterm_mouse_move(terminal->vterm, CLAMP(row, 0, terminal->rows - 1), CLAMP(column, 0, terminal->columns - 1),
                         held);
        if (wheel)
            vterm_mouse_button(terminal->vterm, up ? WHEEL_UP_BUTTON : WHEEL_DOWN_BUTTON, true, held);
        else if (event->mouse != MOUSE_DRAG && event->button >= 1 && event->button <= 3)
            vterm_mouse_button(terminal->vterm, event->button, event->mouse == MOUSE_PRESS, held);
    }
    terminal->encoded = NULL;
    return true;
}
