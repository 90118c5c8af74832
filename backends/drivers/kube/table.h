/* The few fields kept of each object of one kind, by key. A record is a struct whose first members are
 * its texts and whose others are ints or int64_ts without padding; the table keeps its own copy. */
#ifndef GPUDECK_KUBE_TABLE_H
#define GPUDECK_KUBE_TABLE_H
#include <stdbool.h>
#include <stddef.h>

struct kube_entry {
    struct kube_entry *next;
    const char *key;
    int tally; /* for a reader's own sums */
    _Alignas(max_align_t) char record[];
};

/* Starts zeroed but for the first two. */
struct kube_table {
    size_t record_size, texts_size;
    struct kube_entry **buckets;
    size_t bucket_count, count;
};

/* Both are true if the table changed. */
bool kube_table_put(struct kube_table *table, const char *key, const void *record);
bool kube_table_remove(struct kube_table *table, const char *key);
struct kube_entry *kube_table_find(const struct kube_table *table, const char *key);
/* Every entry, in no order, up to a NULL. The caller frees the array. */
struct kube_entry **kube_table_entries(const struct kube_table *table);
void kube_table_clear(struct kube_table *table);

#endif
