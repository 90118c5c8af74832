/* Stands in for libFuzzer in `make test`: runs a target on its seeds and on seeded mutations of them.
 * Usage: TARGET RUNS [SEED_FILE...]. The same arguments give the same inputs. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

struct input {
    uint8_t bytes[1 << 16];
    size_t size;
};

static size_t below(size_t limit)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (state >> 33) % limit;
}

static void insert(struct input *input, size_t at, const void *bytes, size_t size)
{
    if (input->size + size > sizeof input->bytes)
        return;
    memmove(input->bytes + at + size, input->bytes + at, input->size - at);
    memcpy(input->bytes + at, bytes, size);
    input->size += size;
}

static void mutate(struct input *input, const struct input *donor)
{
    static const char *const awkward[] = {"\n",
                                          "\r\n",
                                          "\"",
                                          "'",
                                          "\\",
                                          "{",
                                          "}",
                                          "[",
                                          "]",
                                          ",",
                                          ":",
                                          " ",
                                          "-",
                                          "0",
                                          "-1",
                                          "%s",
                                          "\t",
                                          "null",
                                          "1e999",
                                          "\x1b[",
                                          "\xff",
                                          "=",
                                          "99999999999999999999"};
    size_t at = below(input->size + 1), rest = input->size - at;
    switch (below(5)) {
    case 0:
        insert(input, at, &(uint8_t){below(256)}, 1);
        break;
    case 1: {
        const char *text = awkward[below(sizeof awkward / sizeof *awkward)];
        insert(input, at, text, strlen(text));
        break;
    }
    case 2: {
        size_t from = below(donor->size + 1);
        insert(input, at, donor->bytes + from, below(donor->size - from + 1) % 200);
        break;
    }
    case 3: {
        size_t cut = below(rest + 1) % 16;
        memmove(input->bytes + at, input->bytes + at + cut, rest - cut);
        input->size -= cut;
        break;
    }
    default:
        if (below(4) == 0)
            input->size = at;
        else if (rest)
            input->bytes[at] ^= 1U << below(8);
    }
}

/* An exact copy on the heap, so that ASan sees a read past the end. */
static void run(const struct input *input)
{
    uint8_t *copy = malloc(input->size ? input->size : 1);
    memcpy(copy, input->bytes, input->size);
    LLVMFuzzerTestOneInput(copy, input->size);
    free(copy);
}

int main(int argc, char **argv)
{
    long runs = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
    size_t files = argc > 2 ? argc - 2 : 0, count = files ? files : 1;
    struct input *seeds = calloc(count + 1, sizeof *seeds), *input = &seeds[count];
    for (size_t i = 0; i < files; i++) {
        FILE *file = fopen(argv[i + 2], "rb");
        if (!file) {
            perror(argv[i + 2]);
            exit(1);
        }
        seeds[i].size = fread(seeds[i].bytes, 1, sizeof seeds[i].bytes, file);
        fclose(file);
        run(&seeds[i]);
    }
    for (long i = 0; i < runs; i++) {
        *input = seeds[below(count)];
        for (size_t edits = 1 + below(files ? 6 : 60); edits; edits--)
            mutate(input, &seeds[below(count)]);
        run(input);
    }
    free(seeds);
    printf("%zu seeds, %ld mutations\n", files, runs);
    return 0;
}
