/* Copying files to and from nodes, through `sh` and `tar` there. What arrives is unpacked into a
 * folder of its own and moved into place only once it is whole, so a broken copy changes nothing.
 * A path on a node may start with ~, and is otherwise taken from the folder in which shells start. */
#ifndef GPUDECK_OPS_TRANSFER_H
#define GPUDECK_OPS_TRANSFER_H
#include "backends/io/tar.h"
#include "backends/ops/fanout.h"

/* Borrows its fields, and is filled in as the work goes. */
struct transfer {
    const struct target *target;
    const int *ranks;
    size_t rank_count;
    void (*progress)(void *context, const struct transfer *transfer); /* may be NULL; called very often */
    void *context;

    uint64_t done, total; /* bytes over all nodes; a total of 0 is unknown */
    size_t files;         /* sent to each node */
    size_t sharing;       /* nodes that were skipped because they share the folder with another */
};

/* As `cp -R`: into `to` if it is a folder or ends in a slash, else under that name. Makes missing folders. */
bool transfer_upload(struct transfer *transfer, const char *const *paths, const char *to, const struct cancel *cancel,
                     struct error *err);
/* The same the other way. With `by_rank`, each node's copy goes into the folder TO/RANK. */
bool transfer_download(struct transfer *transfer, const char *path, const char *to, bool by_rank,
                       const struct cancel *cancel, struct error *err);
/* Sends `paths` below `root` to the same places below `folder`, and removes the files `gone` from there. */
bool transfer_update(struct transfer *transfer, const char *root, const struct strlist *paths,
                     const struct strlist *gone, const char *folder, const struct cancel *cancel, struct error *err);

/* For scripts on a node: expands a leading ~ in the variable `path`, and makes it absolute. */
#define TRANSFER_RESOLVE_PATH "case $path in '~' | '~/'*) path=$HOME${path#?};; /*) ;; *) path=$PWD/$path;; esac; "

#endif
