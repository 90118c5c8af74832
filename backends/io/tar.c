/* GNU's format, for its long names and large sizes, which BSD's and BusyBox's tar also read. */
#include "backends/io/tar.h"
#include "backends/io/memory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { BLOCK = 512, NAME_BYTES = 100 };

struct header {
    char name[NAME_BYTES], mode[8], user[8], group[8], size[12], time[12], checksum[8], type, link[NAME_BYTES];
    char magic[8], unused[247];
};
_Static_assert(sizeof(struct header) == BLOCK, "a header is one block");

/* `head`, then the file's content padded to a block. */
struct tar_entry {
    uint64_t offset;
    char *head;
    size_t head_length;
    char *path;
    uint64_t file_size;
    ino_t inode;
};

static uint64_t padded(uint64_t size)
{
    return (size + BLOCK - 1) / BLOCK * BLOCK;
}

static void add_padded(struct strbuf *head, const void *bytes, size_t length)
{
    static const char zeros[BLOCK];
    strbuf_add(head, bytes, length);
    strbuf_add(head, zeros, padded(length) - length);
}

static void add_header(struct strbuf *head, char type, const char *name, const char *link, mode_t mode, uint64_t size)
{
    if (strlen(link) >= NAME_BYTES) {
        add_header(head, 'K', "././@LongLink", "", 0, strlen(link) + 1);
        add_padded(head, link, strlen(link) + 1);
    }
    if (strlen(name) >= NAME_BYTES) {
        add_header(head, 'L', "././@LongLink", "", 0, strlen(name) + 1);
        add_padded(head, name, strlen(name) + 1);
    }
    struct header header = {
        .user = "0000000", .group = "0000000", .time = "00000000000", .type = type, .magic = "ustar  "};
    snprintf(header.name, sizeof(header.name), "%s", name);
    snprintf(header.link, sizeof(header.link), "%s", link);
    snprintf(header.mode, sizeof(header.mode), "%07o", (unsigned)mode & 0777);
    if (size < 1ULL << 33) {
        snprintf(header.size, sizeof(header.size), "%011llo", (unsigned long long)size);
    } else {
        header.size[0] = (char)0x80;
        for (size_t i = 0; i < sizeof(size); i++)
            header.size[sizeof(header.size) - 1 - i] = (char)(size >> 8 * i);
    }
    memset(header.checksum, ' ', sizeof(header.checksum));
    unsigned sum = 0;
    for (size_t i = 0; i < BLOCK; i++)
        sum += ((const unsigned char *)&header)[i];
    snprintf(header.checksum, sizeof(header.checksum), "%06o", sum);
    strbuf_add(head, &header, BLOCK);
}

static struct tar_entry *add_entry(struct tar *tar, struct strbuf *head, uint64_t file_size)
{
    struct tar_entry *entry = ARRAY_PUSH(tar->entries, tar->count);
    *entry = (struct tar_entry){.offset = tar->size, .head_length = head->length, .file_size = file_size};
    entry->head = xrealloc(strbuf_take(head), entry->head_length);
    tar->size += entry->head_length + padded(file_size);
    return entry;
}

static bool cannot_read(const char *path, struct error *err)
{
    return error_set(err, errno == ENOENT ? ERR_NOT_FOUND : ERR_SYSTEM, "cannot read %s: %s", path, strerror(errno));
}

static bool add_children(struct tar *tar, const char *path, const char *name, struct error *err)
{
    DIR *folder = opendir(path);
    if (!folder)
        return cannot_read(path, err);
    struct strlist children = {0};
    for (const struct dirent *child; (child = readdir(folder));)
        if (!text_equal(child->d_name, ".") && !text_equal(child->d_name, ".."))
            strlist_add(&children, child->d_name);
    closedir(folder);
    bool ok = true;
    for (size_t i = 0; ok && i < children.count; i++) {
        char *child_path = text_format("%s/%s", path, children.items[i]);
        char *child_name = text_format("%s/%s", name, children.items[i]);
        ok = tar_add(tar, child_path, child_name, err);
        free(child_name);
        free(child_path);
    }
    strlist_clear(&children);
    return ok;
}

bool tar_add(struct tar *tar, const char *path, const char *name, struct error *err)
{
    struct stat info;
    char link[PATH_MAX] = "";
    if (lstat(path, &info) != 0 || (S_ISLNK(info.st_mode) && readlink(path, link, sizeof(link) - 1) < 0) ||
        (S_ISREG(info.st_mode) && access(path, R_OK) != 0))
        return cannot_read(path, err);

    struct strbuf head = {0};
    if (S_ISDIR(info.st_mode)) {
        add_header(&head, '5', name, "", info.st_mode | S_IRWXU, 0);
        add_entry(tar, &head, 0);
        return add_children(tar, path, name, err);
    }
    if (!S_ISREG(info.st_mode) && !S_ISLNK(info.st_mode))
        return true;
    uint64_t size = *link ? 0 : (uint64_t)info.st_size;
    add_header(&head, *link ? '2' : '0', name, link, info.st_mode, size);
    struct tar_entry *entry = add_entry(tar, &head, size);
    entry->path = xstrdup(path);
    entry->inode = info.st_ino;
    tar->files++;
    return true;
}

void tar_add_bytes(struct tar *tar, const char *name, const void *bytes, size_t length)
{
    struct strbuf head = {0};
    add_header(&head, '0', name, "", 0600, length);
    add_padded(&head, bytes, length);
    add_entry(tar, &head, 0);
}

void tar_finish(struct tar *tar)
{
    struct strbuf head = {0};
    strbuf_add(&head, (const char[2 * BLOCK]){0}, 2 * (size_t)BLOCK);
    add_entry(tar, &head, 0);
}

/* A file that only grew, as a log does, is sent as it was when listed. */
static size_t read_content(struct tar *tar, const struct tar_entry *entry, uint64_t at, char *buffer, size_t size)
{
    int fd = open(entry->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat info;
    ssize_t got =
        fd >= 0 && fstat(fd, &info) == 0 ? pread(fd, buffer, MIN(size, entry->file_size - at), (off_t)at) : -1;
    if (got < 0)
        cannot_read(entry->path, &tar->failure);
    else if (got == 0 || info.st_ino != entry->inode)
        error_set(&tar->failure, ERR_CONFLICT, "%s changed while it was being sent; send it again", entry->path);
    if (fd >= 0)
        close(fd);
    return tar->failure.kind ? 0 : (size_t)got;
}

static size_t read_entry(struct tar *tar, const struct tar_entry *entry, uint64_t at, char *buffer, size_t size)
{
    if (at < entry->head_length) {
        size = MIN(size, entry->head_length - at);
        memcpy(buffer, entry->head + at, size);
        return size;
    }
    at -= entry->head_length;
    if (at < entry->file_size)
        return read_content(tar, entry, at, buffer, size);
    size = MIN(size, padded(entry->file_size) - at);
    memset(buffer, 0, size);
    return size;
}

size_t tar_read(struct tar *tar, uint64_t offset, char *buffer, size_t size)
{
    size_t index = 0, filled = 0;
    for (size_t end = tar->count; end - index > 1;) {
        size_t middle = index + (end - index) / 2;
        if (tar->entries[middle].offset <= offset)
            index = middle;
        else
            end = middle;
    }
    while (filled < size && offset + filled < tar->size && !tar->failure.kind) {
        index += index + 1 < tar->count && tar->entries[index + 1].offset == offset + filled;
        const struct tar_entry *entry = &tar->entries[index];
        filled += read_entry(tar, entry, offset + filled - entry->offset, buffer + filled, size - filled);
    }
    return tar->failure.kind ? 0 : filled;
}

void tar_clear(struct tar *tar)
{
    for (size_t i = 0; i < tar->count; i++) {
        free(tar->entries[i].head);
        free(tar->entries[i].path);
    }
    free(tar->entries);
    *tar = (struct tar){0};
}
