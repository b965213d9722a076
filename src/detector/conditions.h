// Conditions: what is known of the detector when an event is taken.
//
// They come in records, each with versions on its own schedule. A version is a table in the model's
// version folder, and holds from the point in its name until the next one begins:
//
//   NAME.tsv            always        NAME.RUN.tsv, NAME.RUN.LUMI.tsv, or NAME.TIME.tsv
//
// A record without any table has one version, the ideal one. A back end turns a table into one
// block of memory, which kernels read as it is, on the host or on a device.
#pragma once

#include "detector/event_tensors.h"
#include "detector/table.h"
#include "model/backend.h"
#include "tensor/buffer.h"

enum { CONCH_MOST_RECORDS = 24 };

typedef struct conch_record {
  const char *name;
  const conch_table_field *fields;
  size_t field_count;
  // Makes a version, with conch_record_version_create: the ideal values, then the table's over
  // them. For the ideal version the table has no rows. The caller releases `*out_version` even
  // after a failure.
  conch_status (*build)(conch_table *table, conch_buffer **out_version);
  bool by_time;  // versions follow Event_time, not Event_run and Event_lumi
} conch_record;

// Zeroed host memory, aligned to CONCH_ALIGNMENT. Returns its address, or NULL.
CONCH_MUST_USE void *conch_record_version_create(size_t size, conch_buffer **out_version);

// All versions of a model's records. It never changes, so threads may share it.
typedef struct conch_conditions conch_conditions;

// Reads and builds every version, record by record. A table that is no record's gets a warning.
// `records` must outlive the result.
conch_status conch_conditions_load(const conch_model_source *source, const conch_logger *logger,
                                   const conch_record *records, size_t record_count,
                                   conch_conditions **out_conditions);
void conch_conditions_free(conch_conditions *conditions);
bool conch_conditions_has_table(const conch_conditions *conditions, size_t record);

// Consecutive events of a batch that have the same versions.
typedef struct conch_conditions_span {
  size_t first_event, events;
  conch_buffer *versions[CONCH_MOST_RECORDS];  // by record; borrowed from the conditions
} conch_conditions_span;

// Cuts a batch into spans, in `arena`. An event outside every interval of a record is an error, and
// so is one that lacks the tensor that would tell.
conch_status conch_conditions_cut(const conch_conditions *conditions, const conch_events *events,
                                  conch_arena *arena, conch_conditions_span **out_spans);
