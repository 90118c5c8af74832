#include "backends/ops/transfer.h"
#include "backends/io/files.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* merge FROM TO: moves what is in one folder into another, going into folders that both have. */
#define MERGE \
    "merge() ( cd \"$1\" || exit; to=$2; set --; for f in * .[!.]* ..?*; do " \
    "if [ -d \"$f\" ] && [ ! -L \"$f\" ] && [ -d \"$to/$f\" ]; then merge \"./$f\" \"$to/$f\" || exit; " \
    "elif [ -e \"$f\" ] || [ -L \"$f\" ]; then set -- \"$@\" \"./$f\"; fi; " \
    "[ $# -lt 200 ] || { mv -f \"$@\" \"$to/\" || exit; set --; }; done; " \
    "[ $# = 0 ] || mv -f \"$@\" \"$to/\" ); "

/* Of nodes that share a disk, only the first can make the stage, and so only that one is sent anything. */
static const char claim_script[] =
    "path=$1; " TRANSFER_RESOLVE_PATH "case $path in */) ;; *) [ -d \"$path\" ] || path=${path%/*}/;; esac; "
    "mkdir -p \"$path\" || exit; problem=$(mkdir \"$path/$2\" 2>&1) && { echo claimed; exit; }; "
    "[ -d \"$path/$2\" ] || { echo \"$problem\" >&2; exit 1; }";

/* The list `gone` is the archive's last entry, so it also proves that all has come. */
static const char receive_script[] = MERGE
    "path=$1; " TRANSFER_RESOLVE_PATH "folder=$path; [ -d \"$path/$2\" ] || folder=${path%/*}/; "
    "stage=$folder/$2; trap 'cd /; rm -rf \"$stage\"' EXIT; trap 'exit 1' HUP INT TERM PIPE; "
    "cd \"$stage\" && mkdir files && tar -xmof - || exit; [ ! -e is-source ] || exit 0; "
    "[ -f gone ] || { echo 'the copy was cut short' >&2; exit 1; }; "
    "[ \"$folder\" = \"$path\" ] || [ \"$3\" = \"${path##*/}\" ] || mv \"files/$3\" \"files/${path##*/}\" || exit; "
    "[ ! -s gone ] || (cd \"$folder\" && xargs -0 rm -f) <gone || exit; merge files \"$folder\"";

/* Prints d for a folder or f for a file, then the archive. GNU tar's status 1 only means that a file
 * changed as it was read, as a live log does. */
static const char send_script[] =
    "path=$1; " TRANSFER_RESOLVE_PATH "[ -e \"$path\" ] || { echo \"$path: no such file or folder\" >&2; exit 1; }; "
    "if [ -d \"$path\" ]; then cd \"$path\" || exit; printf d; tar -cf - .; "
    "else cd \"${path%/*}/\" || exit; printf f; tar -chf - \"./${path##*/}\"; fi || "
    "{ [ $? = 1 ] && tar --version | grep -q 'GNU tar'; }";

/* These two run here. A node's archive is not trusted: only the one thing asked for leaves the stage. */
static const char unpack_script[] =
    "mkdir \"$1/in\" && exec tar --no-same-permissions -xmof - -C \"$1/in\" 2>\"$1/errors\"";
static const char place_script[] =
    MERGE "stage=$1 folder=$2 name=$3 file=$4; cd \"$stage\" || exit; chmod -R u+rwX in; "
          "[ \"$5\" = 0 ] || { cat errors >&2; exit 1; }; mkdir -p out \"$folder\" || exit; "
          "if [ \"$name\" = . ]; then merge in \"$folder\"; else mv \"in${file:+/$file}\" \"out/$name\" && merge out "
          "\"$folder\"; fi";

static char *stage_name(void)
{
    char *random = text_random_hex(12);
    char *name = text_format(".gpudeck-%s", random);
    free(random);
    return name;
}

static void report(struct transfer *transfer, uint64_t bytes)
{
    transfer->done += bytes;
    if (transfer->progress)
        transfer->progress(transfer->context, transfer);
}

struct upload {
    struct transfer *transfer;
    struct tar *tar;
    uint64_t *sent; /* by rank */
};

static size_t read_archive(void *context, int rank, uint64_t offset, char *buffer, size_t size)
{
    struct upload *upload = context;
    report(upload->transfer, offset - upload->sent[rank]);
    upload->sent[rank] = offset;
    return tar_read(upload->tar, offset, buffer, size);
}

/* A stage that shows up here means that a node sees this very folder. Files must not be copied onto
 * themselves, since one saved in the meantime would be lost. */
static void mark_if_source(const char *source, const char *stage)
{
    char *marker = text_format("%s/%s/is-source", source, stage);
    mkdir(marker, S_IRWXU);
    free(marker);
}

/* Nodes that can be reached get their copy even if others cannot.
 * `name` is the archive's one top entry, or "". `source` is the folder that it mirrors, or NULL. */
static bool send_archive(struct transfer *transfer, struct tar *tar, const char *to, const char *name,
                         const char *source, const struct cancel *cancel, struct error *err)
{
    tar_finish(tar);
    char *stage = stage_name();
    struct fanout claim = {WORDS("sh", "-c", claim_script, "sh", to, stage), transfer->ranks, transfer->rank_count};
    struct rank_results claims = {0}, results = {0};
    bool ok = fanout_run(transfer->target, &claim, &claims, cancel, err);
    if (source)
        mark_if_source(source, stage);
    int *writers = xcalloc(claims.count + 1, sizeof(*writers));
    size_t count = 0;
    transfer->sharing = 0;
    for (size_t i = 0; i < claims.count; i++) {
        if (text_ends(strbuf_text(&claims.items[i].out), "claimed\n"))
            writers[count++] = claims.items[i].rank;
        else
            transfer->sharing += claims.items[i].status == 0;
    }

    transfer->files = tar->files;
    transfer->done = 0;
    transfer->total = tar->size * count;
    struct upload upload = {transfer, tar, xcalloc(transfer->target->places.count + 1, sizeof(uint64_t))};
    struct fanout receive = {WORDS("sh", "-c", receive_script, "sh", to, stage, name), writers, count,
                             .read_input = read_archive, .context = &upload};
    ok = ok && fanout_run(transfer->target, &receive, &results, cancel, err);
    if (ok && tar->failure.kind)
        ok = error_set(err, tar->failure.kind, "%s", tar->failure.message);
    ok = ok && rank_results_check(&results, err) && rank_results_check(&claims, err);
    rank_results_clear(&results);
    rank_results_clear(&claims);
    free(upload.sent);
    free(writers);
    free(stage);
    return ok;
}

/* The last part of a path, which for a folder's contents ("dir/.") is ".". The caller frees it. */
static char *last_part(const char *path)
{
    char *copy = xstrdup(path);
    for (size_t length = strlen(copy); length && copy[length - 1] == '/';)
        copy[--length] = '\0';
    const char *name = path_name(copy);
    char *part = xstrdup(!*name || text_equal(name, "..") || text_equal(copy, "~") ? "." : name);
    free(copy);
    return part;
}

static bool add_source(struct tar *tar, const char *path, const char *name, struct error *err)
{
    char *real = realpath(path, NULL);
    if (!real)
        return error_set(err, ERR_NOT_FOUND, "cannot read %s: %s", path, strerror(errno));
    char *entry = text_format("files/%s", name);
    size_t before = tar->count;
    bool ok = tar_add(tar, real, entry, err);
    free(entry);
    free(real);
    return ok && (tar->count > before || error_set(err, ERR_USAGE, "%s is neither a file nor a folder", path));
}

bool transfer_upload(struct transfer *transfer, const char *const *paths, const char *to, const struct cancel *cancel,
                     struct error *err)
{
    struct tar tar = {0};
    struct strlist names = {0};
    bool ok = true;
    for (size_t i = 0; ok && paths[i]; i++) {
        char *name = last_part(paths[i]);
        ok = !strlist_has(&names, name) ||
             error_set(err, ERR_USAGE, "two sources are named '%s', and one would replace the other", name);
        ok = ok && add_source(&tar, paths[i], name, err);
        strlist_add(&names, name);
        free(name);
    }
    tar_add_bytes(&tar, "gone", "", 0);
    bool into_folder = names.count > 1 || strlist_has(&names, ".");
    char *destination = text_format("%s%s", text_or(to, "."), into_folder ? "/" : "");
    ok = ok && send_archive(transfer, &tar, destination, strlist_words(&names)[0], NULL, cancel, err);
    free(destination);
    strlist_clear(&names);
    tar_clear(&tar);
    return ok;
}

bool transfer_update(struct transfer *transfer, const char *root, const struct strlist *paths,
                     const struct strlist *gone, const char *folder, const struct cancel *cancel, struct error *err)
{
    struct tar tar = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < paths->count; i++) {
        char *path = text_format("%s/%s", root, paths->items[i]), *name = text_format("files/%s", paths->items[i]);
        ok = tar_add(&tar, path, name, err);
        free(name);
        free(path);
    }
    struct strbuf list = {0};
    for (size_t i = 0; i < gone->count; i++)
        strbuf_printf(&list, "./%s%c", gone->items[i], '\0');
    tar_add_bytes(&tar, "gone", strbuf_text(&list), list.length);
    char *destination = text_format("%s/", folder);
    ok = ok && send_archive(transfer, &tar, destination, "", root, cancel, err);
    free(destination);
    strbuf_clear(&list);
    tar_clear(&tar);
    return ok;
}

/* One node's copy on its way in. */
struct arrival {
    char *stage;
    struct child unpacker;
    struct strbuf errors;
    char kind; /* the byte before the archive; 0 until it comes */
};

struct download {
    struct transfer *transfer;
    struct arrival *arrivals; /* by rank */
};

static void unpack_bytes(void *context, int rank, bool is_error, const char *bytes, size_t length)
{
    struct download *download = context;
    struct arrival *arrival = &download->arrivals[rank];
    if (is_error) {
        if (arrival->errors.length < LINE_DEFAULT_LIMIT)
            strbuf_add(&arrival->errors, bytes, length);
        return;
    }
    if (!arrival->kind) {
        arrival->kind = *bytes++;
        length--;
    }
    fd_write_all(arrival->unpacker.in, bytes, length);
    report(download->transfer, length);
}

static bool run_here(const char *const *words, const struct cancel *cancel, struct error *err)
{
    struct command command = {0};
    struct run run = {0};
    strlist_extend(&command.argv, words);
    bool ok = child_check(&command, &run, cancel, err);
    if (!ok && run.err.length)
        error_set(err, ERR_SYSTEM, "cannot put the copy in place: %s", run.err.data);
    run_clear(&run);
    command_clear(&command);
    return ok;
}

static bool begin_arrival(struct arrival *arrival, const char *folder, struct error *err)
{
    char *name = stage_name();
    arrival->stage = text_format("%s/%s", folder, name);
    arrival->unpacker = (struct child){.in = -1, .out = -1, .err = -1};
    free(name);
    struct command command = {0};
    STRLIST_ADD(&command.argv, "sh", "-c", unpack_script, "sh", arrival->stage);
    bool ok = run_here(WORDS("mkdir", "-p", arrival->stage), NULL, err) &&
              child_start(&arrival->unpacker, &command, CHILD_PIPES, NULL, err);
    command_clear(&command);
    return ok;
}

static bool place_arrival(struct arrival *arrival, const char *source_name, const char *folder, const char *name,
                          const struct cancel *cancel, struct error *err)
{
    close(arrival->unpacker.in);
    arrival->unpacker.in = -1;
    if (!child_wait(&arrival->unpacker, -1, cancel))
        return error_set(err, ERR_CANCELLED, "interrupted");
    const char *file = arrival->kind == 'd' ? "" : source_name;
    return run_here(WORDS("sh", "-c", place_script, "sh", arrival->stage, folder, name, file,
                          arrival->unpacker.status ? "failed" : "0"),
                    cancel, err);
}

static void end_arrival(struct arrival *arrival)
{
    if (!arrival->stage)
        return;
    child_stop(&arrival->unpacker);
    run_here(WORDS("rm", "-rf", arrival->stage), NULL, NULL);
    strbuf_clear(&arrival->errors);
    free(arrival->stage);
}

static bool is_folder(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

bool transfer_download(struct transfer *transfer, const char *path, const char *to, bool by_rank,
                       const struct cancel *cancel, struct error *err)
{
    char *source_name = last_part(path), *destination = path_resolve(NULL, to);
    bool into_folder = by_rank || text_ends(to, "/") || is_folder(destination) || text_equal(source_name, ".");
    char *folder = into_folder ? xstrdup(destination) : path_folder(destination);
    struct download download = {transfer, xcalloc(transfer->target->places.count + 1, sizeof(struct arrival))};
    bool ok = true;
    for (size_t i = 0; ok && i < transfer->rank_count; i++)
        ok = begin_arrival(&download.arrivals[transfer->ranks[i]], folder, err);

    struct fanout fanout = {WORDS("sh", "-c", send_script, "sh", text_or(path, ".")), transfer->ranks,
                            transfer->rank_count, .on_bytes = unpack_bytes, .context = &download};
    struct rank_results results = {0};
    ok = ok && fanout_run(transfer->target, &fanout, &results, cancel, err);
    for (size_t i = 0; ok && i < results.count; i++) {
        struct rank_result *result = &results.items[i];
        struct arrival *arrival = &download.arrivals[result->rank];
        strbuf_puts(&result->err, strbuf_text(&arrival->errors));
        char *own_folder = by_rank ? text_format("%s/%d", folder, result->rank) : xstrdup(folder);
        if (result->status == 0)
            ok = place_arrival(arrival, source_name, own_folder, into_folder ? source_name : path_name(destination),
                               cancel, err);
        free(own_folder);
    }
    ok = ok && rank_results_check(&results, err);
    for (size_t i = 0; i < transfer->rank_count; i++)
        end_arrival(&download.arrivals[transfer->ranks[i]]);
    rank_results_clear(&results);
    free(download.arrivals);
    free(folder);
    free(destination);
    free(source_name);
    return ok;
}
