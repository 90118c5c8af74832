#ifndef GPUDECK_TUI_VIEWS_OVERVIEW_H
#define GPUDECK_TUI_VIEWS_OVERVIEW_H
#include "tui/app.h"

/* Puts the Overview's cursor on the session of this name once it is listed, unless the user moves it first. */
void overview_await_session(const char *name);

#endif
