// Reads JSON values as the entries of tensors: a number or string, arrays of them, or a record. A
// record's keys name either tensors or the features of a sole tensor.
#pragma once

#include "files/json_layout.h"
#include "files/names.h"

// What all records of a file must hold, going by the first.
typedef struct conch_json_records {
  bool of_features;
  conch_names keys;
  bool *present;  // for each tensor, unless `of_features`
} conch_json_records;

typedef struct conch_json_tensor {
  conch_dtype type;
  conch_bytes values;
  int64_t *shapes;  // of the entries; NULL until the first
} conch_json_tensor;

typedef struct conch_json_decoder {
  const conch_reader *reader;
  const conch_json_records *records;  // NULL if the first entry was not a record
  conch_file_batch *batch;
  conch_json_tensor *tensors;  // one for each spec
  uint8_t *matches;            // one for each key
} conch_json_decoder;

conch_status conch_json_records_plan(conch_reader *reader, const conch_json_feed *feed,
                                     conch_text first_record, int64_t line,
                                     conch_json_records *out_records);

// Adds `text`, which starts on `line`, as the batch's entry number `entry`.
conch_status conch_json_decode_entry(conch_json_decoder *decoder, const conch_json_feed *feed,
                                     conch_text text, int64_t line, int64_t entry);
