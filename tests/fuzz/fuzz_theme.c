/* A user's theme file. */
#include "widgets/theme.h"

#include <stdio.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *path = text_format("%s/fuzzed.yaml", getenv("HOME"));
    FILE *file = fopen(path, "w");
    struct theme theme;
    struct error err = {0};
    if (!file || fwrite(data, 1, size, file) != size || fclose(file) != 0)
        abort();
    if (!theme_load(&theme, "fuzzed", getenv("HOME"), &err) && !*err.message)
        abort();
    free(path);
    return 0;
}
