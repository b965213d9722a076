#include "detector/conditions.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/file.h"
#include "codec/number.h"

// A run and a luminosity block, or a time and 0.
typedef struct moment {
  uint64_t major, minor;
} moment;

typedef struct version {
  moment since;
  const char *path;  // NULL for the ideal one
  conch_buffer *values;
} version;

typedef struct history {
  const conch_record *record;
  version *versions;  // by `since`
  size_t count;
  bool needs_major, needs_minor;
} history;

struct conch_conditions {
  conch_arena arena;
  history histories[CONCH_MOST_RECORDS];
  size_t record_count;
};

void *conch_record_version_create(size_t size, conch_buffer **out_version) {
  *out_version = conch_buffer_create(size);
  return *out_version ? memset((*out_version)->host, 0, size) : NULL;
}

static int compare_moments(moment a, moment b) {
  if (a.major != b.major) return a.major < b.major ? -1 : 1;
  return (a.minor > b.minor) - (a.minor < b.minor);
}

static int compare_versions(const void *a, const void *b) {
  const version *first = a, *second = b;
  int order = compare_moments(first->since, second->since);
  return order ? order : strcmp(first->path, second->path);
}

// `rest` is what follows "NAME." in a file's name.
static bool parse_since(const conch_record *record, conch_text rest, moment *out_since) {
  uint64_t *numbers[] = {&out_since->major, &out_since->minor};
  *out_since = (moment){0};
  for (size_t i = 0; i < (record->by_time ? 1 : 2) && memchr(rest.data, '.', rest.size); i++) {
    if (!conch_parse_uint64(conch_text_cut(&rest, '.'), numbers[i])) return false;
  }
  return conch_text_is_caseless(rest, "tsv") || conch_text_is_caseless(rest, "csv");
}

static conch_status add_version(conch_conditions *conditions, history *own, version added) {
  version *grown = conch_arena_extend(&conditions->arena, own->versions, own->count, sizeof(added));
  if (!grown) return conch_out_of_memory();
  own->versions = grown;
  own->versions[own->count++] = added;
  own->needs_major |= added.since.major || added.since.minor;
  own->needs_minor |= added.since.minor != 0;
  return CONCH_OK;
}

// The record that a file's name begins with, or NULL.
static history *find_history(conch_conditions *conditions, conch_text name, conch_text *out_rest) {
  conch_text stem = conch_text_cut(&name, '.');
  *out_rest = name;
  for (size_t i = 0; i < conditions->record_count; i++) {
    history *own = &conditions->histories[i];
    if (conch_text_is_caseless(stem, own->record->name)) return own;
  }
  return NULL;
}

static conch_status note_file(conch_conditions *conditions, const conch_model_source *source,
                              const conch_logger *logger, conch_text name) {
  version found = {.path =
                       conch_arena_printf(&conditions->arena, "%s/%s", source->folder, name.data)};
  if (!found.path) return conch_out_of_memory();
  conch_text rest;
  history *own = find_history(conditions, name, &rest);
  if (own && rest.size && parse_since(own->record, rest, &found.since))
    return add_version(conditions, own, found);
  if (own || strcasestr(name.data, ".tsv") || strcasestr(name.data, ".csv")) {
    CONCH_LOG(logger, WARNING, "model '%.*s': %s is ignored: %s", CONCH_SHOW(source->config->name),
              found.path,
              own ? "a table's name ends in .tsv, with the start of its interval before that"
                  : "the model has no conditions of that name");
  }
  return CONCH_OK;
}

// A table beside the config would otherwise leave the ideal values in place without a word.
static void warn_of_misplaced_tables(conch_conditions *conditions, const conch_model_source *source,
                                     const conch_logger *logger) {
  const char *above = conch_arena_printf(&conditions->arena, "%s/..", source->folder);
  conch_text *names = NULL, rest;
  size_t count = 0;
  conch_status status =
      above ? conch_folder_list(above, &conditions->arena, &names, &count) : CONCH_OK;
  for (size_t i = 0; !status && i < count; i++) {
    const history *own = find_history(conditions, names[i], &rest);
    if (!own || !rest.size || !parse_since(own->record, rest, &(moment){0})) continue;
    CONCH_LOG(logger, WARNING,
              "model '%.*s': %s is ignored: it belongs in the version's folder, %s",
              CONCH_SHOW(source->config->name), names[i].data, source->folder);
  }
  conch_status_free(status);
}

static conch_status build_version(const conch_record *record, version *made) {
  conch_table table = {.fields = record->fields, .field_count = record->field_count};
  conch_status status = CONCH_OK;
  if (made->path)
    status = conch_table_read(made->path, record->fields, record->field_count, &table);
  if (!status) status = record->build(&table, &made->values);
  conch_table_clear(&table);
  return status;
}

static conch_status build_history(conch_conditions *conditions, history *own) {
  if (!own->count) CONCH_TRY(add_version(conditions, own, (version){0}));
  qsort(own->versions, own->count, sizeof(version), compare_versions);
  for (version *at = own->versions; at < own->versions + own->count; at++) {
    if (at > own->versions && !compare_moments(at[-1].since, at->since)) {
      return conch_invalid("%s and %s start at the same point", at[-1].path, at->path);
    }
    CONCH_TRY(build_version(own->record, at));
  }
  return CONCH_OK;
}

static conch_status load(conch_conditions *conditions, const conch_model_source *source,
                         const conch_logger *logger) {
  conch_text *names;
  size_t count;
  CONCH_TRY(conch_folder_list(source->folder, &conditions->arena, &names, &count));
  for (size_t i = 0; i < count; i++) CONCH_TRY(note_file(conditions, source, logger, names[i]));
  warn_of_misplaced_tables(conditions, source, logger);
  for (size_t i = 0; i < conditions->record_count; i++) {
    CONCH_TRY(build_history(conditions, &conditions->histories[i]));
  }
  return CONCH_OK;
}

conch_status conch_conditions_load(const conch_model_source *source, const conch_logger *logger,
                                   const conch_record *records, size_t record_count,
                                   conch_conditions **out_conditions) {
  if (record_count > CONCH_MOST_RECORDS) return conch_fail(CONCH_INTERNAL, "too many records");
  conch_conditions *conditions = conch_arena_create_owner(sizeof(*conditions));
  if (!conditions) return conch_out_of_memory();
  conditions->record_count = record_count;
  for (size_t i = 0; i < record_count; i++) conditions->histories[i].record = &records[i];
  conch_status status = load(conditions, source, logger);
  if (status) conch_conditions_free(conditions);
  *out_conditions = status ? NULL : conditions;
  return status;
}

void conch_conditions_free(conch_conditions *conditions) {
  if (!conditions) return;
  for (size_t i = 0; i < conditions->record_count; i++) {
    const history *own = &conditions->histories[i];
    for (size_t k = 0; k < own->count; k++) conch_buffer_release(own->versions[k].values);
  }
  conch_arena_destroy_owner(conditions);
}

bool conch_conditions_has_table(const conch_conditions *conditions, size_t record) {
  return conditions->histories[record].versions->path != NULL;
}

static conch_status refuse_moment(const history *own, moment when) {
  const char *first = conch_path_name(own->versions->path).data;
  if (own->record->by_time) {
    return conch_invalid("time %" PRIu64 " is before every interval of '%s'; the first is %s",
                         when.major, own->record->name, first);
  }
  return conch_invalid("run %" PRIu64 ", luminosity block %" PRIu64
                       " is before every interval of '%s'; the first is %s",
                       when.major, when.minor, own->record->name, first);
}

static conch_status find_version(const history *own, const conch_events *events, size_t event,
                                 conch_buffer **out_values) {
  bool by_time = own->record->by_time;
  const uint64_t *major = by_time ? events->time : events->run,
                 *minor = by_time ? NULL : events->lumi;
  if ((own->needs_major && !major) || (own->needs_minor && !minor)) {
    return conch_invalid("'%s' has intervals of validity, so events need the input Event_%s",
                         own->record->name,
                         by_time ? "time"
                         : major ? "lumi"
                                 : "run");
  }
  moment when = {major ? major[event] : 0, minor ? minor[event] : 0};
  size_t begun = 0;
  for (size_t end = own->count; begun < end;) {
    size_t middle = (begun + end) / 2;
    if (compare_moments(own->versions[middle].since, when) <= 0) {
      begun = middle + 1;
    } else {
      end = middle;
    }
  }
  if (!begun) return refuse_moment(own, when);
  *out_values = own->versions[begun - 1].values;
  return CONCH_OK;
}

conch_status conch_conditions_cut(const conch_conditions *conditions, const conch_events *events,
                                  conch_arena *arena, conch_conditions_span **out_spans) {
  conch_conditions_span *spans = NULL;
  size_t count = 0;
  for (size_t event = 0; event < events->count; event++) {
    conch_conditions_span own = {.first_event = event};
    for (size_t i = 0; i < conditions->record_count; i++) {
      CONCH_TRY(find_version(&conditions->histories[i], events, event, &own.versions[i]));
    }
    if (!count || memcmp(spans[count - 1].versions, own.versions, sizeof(own.versions)) != 0) {
      spans = conch_arena_extend(arena, spans, count, sizeof(own));
      if (!spans) return conch_out_of_memory();
      spans[count++] = own;
    }
    spans[count - 1].events++;
  }
  *out_spans = spans;
  return CONCH_OK;
}
