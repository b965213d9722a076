// Reads .npy, .npz, CSV, JSON and raw event files as a stream of batches, in memory that does not
// grow with the file. The format is told by content, gzip and the text encoding likewise, and "-"
// is standard input. Errors name the file.
//
// A batch is read in two steps, so that several threads can share one file: taking it is cheap and
// must be done by one thread at a time, while any number may decode the batches that they took.
#pragma once

#include "base/log.h"
#include "files/source.h"
#include "files/spec.h"

typedef struct conch_reader conch_reader;

// For what a CSV file does not show by itself. Zero means "find out".
typedef struct conch_csv_options {
  char separator;  // ' ' is any run of spaces and tabs
  char decimal;
  bool header_known, has_header;
  bool by_position;  // ignore the features' names
  int64_t skip_lines;
} conch_csv_options;

// What these point to must outlive the reader.
typedef struct conch_read_options {
  // With none, NumPy files give all their tensors as stored, and text gives FP64 rows, "values".
  const conch_tensor_spec *tensors;
  size_t tensor_count;
  // The names of the columns of a sole tensor that is a table.
  const conch_text *feature_names;
  size_t feature_name_count;
  uint32_t native_types;  // a bit per conch_dtype that floating-point tensors may keep
  conch_dtype text_type;  // what text becomes for floating-point tensors; 0 for their own type
  conch_csv_options csv;
  size_t batch_bytes;  // about how much of the file makes a batch; 0 is 512 KiB
  const conch_logger *logger;
  bool by_name;  // only without `tensors`: text gives those that its header or its records name
} conch_read_options;

// Zeroed, it is ready to use.
typedef struct conch_file_batch {
  conch_arena arena;      // holds all of it; clear it at the end
  conch_column *columns;  // in the options' order, without absent optional ones
  size_t column_count;
  int64_t entries;
  void *undecoded;  // the reader's
} conch_file_batch;

// What a reader that was opened without tensors found.
typedef struct conch_file_contents {
  const conch_tensor_spec *tensors;  // the columns of every batch
  size_t tensor_count;
  bool named;  // else there is one tensor, and the file does not name it
  bool text;   // so the types are the reader's choice
  // The arrays of an .npz file that are no tensor, no tensor's index and not `_meta`.
  conch_text first_unread;
  size_t unread_count;
} conch_file_contents;

conch_status conch_reader_open(const char *path, const conch_read_options *options,
                               conch_reader **out_reader);
// The same for bytes that may be read more than once. The region must outlive the reader.
conch_status conch_reader_open_region(conch_region region, const char *name,
                                      const conch_read_options *options, conch_reader **out_reader);
void conch_reader_close(conch_reader *reader);

// Replaces `batch` with the next one, which has at least one entry; at the end it has none.
conch_status conch_reader_read(conch_reader *reader, conch_file_batch *batch);

// The two steps. A batch that was taken may turn out to have no entries, and then has no columns.
conch_status conch_reader_take(conch_reader *reader, conch_file_batch *batch, bool *out_taken);
conch_status conch_reader_decode(conch_reader *reader, conch_file_batch *batch);

// These three are for any thread. The share of the file taken so far, or -1 if its size is unknown.
double conch_reader_progress(const conch_reader *reader);
// Makes a take that waits on a pipe fail, now or later.
void conch_reader_interrupt(conch_reader *reader);
// The `_meta` of an .npz file, or nothing.
conch_text conch_reader_meta(const conch_reader *reader);

conch_file_contents conch_reader_contents(const conch_reader *reader);
