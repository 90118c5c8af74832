#include "backends/io/yaml.h"

#include "backends/io/files.h"
#include "backends/io/memory.h"

#include <stdlib.h>
#include <string.h>
#include <yaml.h>

/* A cJSON string or container has no use for its number fields: `valueint` holds the line, and
 * `valuedouble` is 1 on a scalar that was not quoted. */

struct anchor {
    const char *name;
    const cJSON *value;
};

struct reader {
    yaml_parser_t parser;
    yaml_event_t event;
    const char *text, *name;
    size_t length;
    struct error *err;
    struct anchor *anchors;
    size_t anchor_count;
    struct arena anchor_names;
    cJSON *spent; /* merged mappings and keys, kept because an anchor may point into them */
    size_t values, bytes;
};

enum { MAX_ANCHORS = 10000, MAX_EXPANDED_BYTES = 4 * YAML_MAX_BYTES };

static int event_line(const struct reader *reader)
{
    return (int)reader->event.start_mark.line + 1;
}

static bool refuse(struct reader *reader, const char *problem)
{
    return error_set(reader->err, ERR_USAGE, "%s:%d: %s", reader->name, event_line(reader), problem);
}

static bool advance(struct reader *reader)
{
    yaml_event_delete(&reader->event);
    yaml_parser_t *parser = &reader->parser;
    if (yaml_parser_parse(parser, &reader->event))
        return true;
    size_t line = parser->problem_mark.line + 1;
    char *text = xstrndup(reader->text, reader->length);
    const char *remedy = strstr(text, "```")      ? "remove the ``` lines around it"
                         : strstr(text, "\u00A0") ? "it holds a no-break space, as pasted text may; retype the spaces"
                                                  : "check its indentation (spaces, not tabs), colons and quotes";
    free(text);
    if (parser->error == YAML_READER_ERROR) {
        remedy = "save the file as UTF-8 text";
        for (size_t i = 0; i < parser->problem_offset; i++)
            line += reader->text[i] == '\n';
    }
    return error_set(reader->err, ERR_USAGE, "%s:%zu: not valid YAML: %s; %s", reader->name, line,
                     text_or(parser->problem, "unreadable"), remedy);
}

static bool spend(struct reader *reader, size_t bytes, int depth)
{
    reader->bytes += bytes;
    if (depth > YAML_MAX_DEPTH)
        return refuse(reader, "nested deeper than the limit of 64 levels; flatten it");
    if (++reader->values > YAML_MAX_VALUES || reader->bytes > MAX_EXPANDED_BYTES)
        return refuse(reader, "over the limit of 1,000,000 values or 64 MiB once aliases are expanded; shorten it");
    return true;
}

static bool spend_on_copy(struct reader *reader, const cJSON *value, int depth)
{
    if (!spend(reader, strlen(json_text(value, "")) + strlen(text_or(value->string, "")), depth))
        return false;
    JSON_EACH (child, value)
        if (!spend_on_copy(reader, child, depth + 1))
            return false;
    return true;
}

static cJSON *read_alias(struct reader *reader, int depth)
{
    for (size_t i = reader->anchor_count; i-- > 0;) {
        const struct anchor *anchor = &reader->anchors[i];
        if (text_equal(anchor->name, (const char *)reader->event.data.alias.anchor))
            return spend_on_copy(reader, anchor->value, depth) ? cJSON_Duplicate(anchor->value, true) : NULL;
    }
    refuse(reader, "this alias names no anchor that ends above it; define the anchor first");
    return NULL;
}

static cJSON *read_scalar(const struct reader *reader, bool is_key)
{
    const char *text = (const char *)reader->event.data.scalar.value;
    bool plain = reader->event.data.scalar.plain_implicit;
    for (const char *const *word = WORDS("", "~", "null", "Null", "NULL"); plain && !is_key && *word; word++)
        if (text_equal(text, *word))
            return cJSON_CreateNull();
    cJSON *value = cJSON_CreateString(text);
    value->valuedouble = plain;
    return value;
}

static cJSON *read_value(struct reader *reader, int depth, bool is_key);

static bool read_sequence(struct reader *reader, cJSON *array, int depth)
{
    while (advance(reader)) {
        if (reader->event.type == YAML_SEQUENCE_END_EVENT)
            return true;
        if (!cJSON_AddItemToArray(array, read_value(reader, depth + 1, false)))
            break;
    }
    return false;
}

struct member {
    cJSON *value;
    size_t order;
};

static int compare_members(const void *left, const void *right)
{
    const struct member *a = left, *b = right;
    int by_key = strcmp(a->value->string, b->value->string);
    return by_key ? by_key : a->order < b->order ? -1 : 1;
}

/* The first `written` members are the mapping's own and may not repeat; merged ones give way. */
static bool settle_repeats(struct reader *reader, cJSON *object, size_t written)
{
    struct member *members = NULL;
    size_t count = 0;
    for (cJSON *value = object->child; value; value = value->next) {
        struct member member = {value, count};
        *ARRAY_PUSH(members, count) = member;
    }
    if (count)
        qsort(members, count, sizeof *members, compare_members);
    bool ok = true;
    for (size_t i = count; ok && i-- > 1;) {
        cJSON *value = members[i].value, *earlier = members[i - 1].value;
        if (strcmp(value->string, earlier->string) != 0)
            continue;
        if (members[i].order < written)
            ok = error_set(reader->err, ERR_USAGE, "%s:%d: '%s' is already set on line %d; keep one of them",
                           reader->name, yaml_line(value), value->string, yaml_line(earlier));
        else
            cJSON_Delete(cJSON_DetachItemViaPointer(object, value));
    }
    free(members);
    return ok;
}

static bool merge(struct reader *reader, cJSON *object, const cJSON *source, int depth)
{
    if (!cJSON_IsArray(source) && !cJSON_IsObject(source))
        return refuse(reader, "<< takes a mapping or a list of them, such as <<: *defaults");
    JSON_EACH (item, source) {
        if (!(cJSON_IsArray(source) ? merge(reader, object, item, depth) : spend_on_copy(reader, item, depth + 1)))
            return false;
        if (cJSON_IsObject(source))
            cJSON_AddItemToObject(object, item->string, cJSON_Duplicate(item, true));
    }
    return true;
}

static bool read_mapping(struct reader *reader, cJSON *object, int depth)
{
    cJSON *merged = cJSON_CreateArray();
    cJSON_AddItemToArray(reader->spent, merged);
    size_t written = 0;
    while (advance(reader)) {
        if (reader->event.type == YAML_MAPPING_END_EVENT)
            return merge(reader, object, merged, depth) && settle_repeats(reader, object, written);
        cJSON *key = read_value(reader, depth + 1, true);
        if (!cJSON_AddItemToArray(reader->spent, key))
            return false;
        if (!cJSON_IsString(key))
            return refuse(reader, "a key must be plain text; quote it");
        cJSON *value = advance(reader) ? read_value(reader, depth + 1, false) : NULL;
        if (!value)
            return false;
        value->valueint = key->valueint;
        if (text_equal(key->valuestring, "<<"))
            cJSON_AddItemToArray(merged, value);
        else
            written += cJSON_AddItemToObject(object, key->valuestring, value);
    }
    return false;
}

/* Reads the value that starts at the current event. */
static cJSON *read_value(struct reader *reader, int depth, bool is_key)
{
    const yaml_event_t *event = &reader->event;
    yaml_event_type_t type = event->type;
    if (type == YAML_ALIAS_EVENT)
        return read_alias(reader, depth);
    if (!spend(reader, type == YAML_SCALAR_EVENT ? event->data.scalar.length : 0, depth))
        return NULL;
    const yaml_char_t *label = type == YAML_SCALAR_EVENT           ? event->data.scalar.anchor
                               : type == YAML_SEQUENCE_START_EVENT ? event->data.sequence_start.anchor
                                                                   : event->data.mapping_start.anchor;
    const char *anchor = arena_text(&reader->anchor_names, (const char *)label);

    cJSON *value = type == YAML_SCALAR_EVENT           ? read_scalar(reader, is_key)
                   : type == YAML_SEQUENCE_START_EVENT ? cJSON_CreateArray()
                                                       : cJSON_CreateObject();
    value->valueint = event_line(reader);
    bool ok = type == YAML_SCALAR_EVENT || (cJSON_IsArray(value) ? read_sequence : read_mapping)(reader, value, depth);
    if (ok && *anchor) {
        *ARRAY_PUSH(reader->anchors, reader->anchor_count) = (struct anchor){anchor, value};
        ok = reader->anchor_count <= MAX_ANCHORS || refuse(reader, "over the limit of 10,000 anchors; shorten it");
    }
    if (ok)
        return value;
    cJSON_Delete(value);
    return NULL;
}

static cJSON *read_stream(struct reader *reader)
{
    cJSON *document = NULL;
    while (advance(reader)) {
        if (reader->event.type == YAML_STREAM_END_EVENT)
            return document ? document : cJSON_CreateObject();
        if (reader->event.type != YAML_DOCUMENT_START_EVENT)
            continue;
        cJSON *value = advance(reader) ? read_value(reader, 1, false) : NULL;
        if (!value)
            break;
        if (cJSON_IsNull(value)) {
            cJSON_AddItemToArray(reader->spent, value);
        } else if (!document) {
            document = value;
        } else {
            error_set(reader->err, ERR_USAGE, "%s:%d: a second YAML document starts here; keep one in a file",
                      reader->name, yaml_line(value));
            cJSON_Delete(value);
            break;
        }
    }
    cJSON_Delete(document);
    return NULL;
}

cJSON *yaml_parse(const char *text, size_t length, const char *name, struct error *err)
{
    struct reader reader = {.text = text, .length = length, .name = name, .err = err, .spent = cJSON_CreateArray()};
    yaml_parser_initialize(&reader.parser);
    yaml_parser_set_input_string(&reader.parser, (const unsigned char *)(length ? text : ""), length);
    cJSON *document = read_stream(&reader);
    yaml_event_delete(&reader.event);
    yaml_parser_delete(&reader.parser);
    cJSON_Delete(reader.spent);
    arena_clear(&reader.anchor_names);
    free(reader.anchors);
    return document;
}

cJSON *yaml_read_file(const char *path, struct error *err)
{
    struct strbuf content = {0};
    cJSON *document =
        file_read(path, YAML_MAX_BYTES, &content, err) ? yaml_parse(content.data, content.length, path, err) : NULL;
    strbuf_clear(&content);
    return document;
}

int yaml_line(const cJSON *value)
{
    return value && !cJSON_IsNumber(value) && !cJSON_IsBool(value) ? value->valueint : 0;
}

cJSON *yaml_typed_copy(const cJSON *value)
{
    if (cJSON_IsString(value) && value->valuedouble == 1) {
        const char *text = value->valuestring;
        if (json_bool(value, "", false) == json_bool(value, "", true))
            return cJSON_CreateBool(json_bool(value, "", false));
        /* As kubectl reads it: file modes are written in octal. */
        if (text[0] == '0' && !text[strspn(text, "01234567")])
            return cJSON_CreateNumber((double)strtoll(text, NULL, 8));
        double number;
        if (!text[strspn(text, "0123456789+-.")] && text_to_double(text, &number))
            return cJSON_CreateNumber(number);
    }
    cJSON *copy = cJSON_Duplicate(value, false);
    JSON_EACH (child, value) {
        if (cJSON_IsObject(value))
            cJSON_AddItemToObject(copy, child->string, yaml_typed_copy(child));
        else
            cJSON_AddItemToArray(copy, yaml_typed_copy(child));
    }
    return copy;
}
