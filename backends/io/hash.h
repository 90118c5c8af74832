/* A short name for a longer text. It is FNV-1a: the same in every release, and no defence against an attacker. */
#ifndef GPUDECK_IO_HASH_H
#define GPUDECK_IO_HASH_H
#include "backends/io/clock.h"

/* Sixteen hex digits. */
struct short_text hash_text(const char *text);

#endif
