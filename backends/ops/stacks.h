/* Every rank's stack, with equal ones grouped so that the odd rank stands out. */
#ifndef GPUDECK_OPS_STACKS_H
#define GPUDECK_OPS_STACKS_H
#include "backends/ops/target.h"

/* Blocks. Appends the answer in plain words, and a line to `problems` for each process or node that gave no
 * stack. Gives the groups as JSON, smallest first, for the caller to free; NULL on failure. */
cJSON *stacks_dump(const struct config *config, const struct target *target, struct strlist *lines,
                   struct strlist *problems, const struct cancel *cancel, struct error *err);

#endif
