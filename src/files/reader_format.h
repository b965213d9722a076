// What reader.c and the readers of each format share.
#pragma once

#include <stdatomic.h>

#include "files/reader.h"
#include "files/source.h"

// Bounds the outputs of a batch of very short entries.
enum { CONCH_MOST_BATCH_ENTRIES = 1 << 16 };

typedef struct conch_reader_format {
  size_t state_size;
  conch_status (*open)(conch_reader *reader);
  conch_status (*take)(conch_reader *reader, conch_file_batch *batch, bool *out_taken);
  conch_status (*decode)(conch_reader *reader, conch_file_batch *batch);  // optional
  void (*close)(conch_reader *reader);  // optional; also called after a failed open
} conch_reader_format;

struct conch_reader {
  conch_arena arena;
  conch_read_options options;
  const char *name;  // for messages
  conch_source *source;
  const conch_reader_format *format;
  void *state;  // the format's, zeroed at first
  conch_text meta;
  conch_file_contents contents;
  _Atomic double progress;  // the format's to keep, if it takes `source` away
  atomic_bool interrupted;
};

extern const conch_reader_format conch_npy_format, conch_npz_format;
extern const conch_reader_format conch_csv_format, conch_json_format, conch_raw_format;

// Raw events have no magic number, so the name tells them, or `head` if the model takes them.
bool conch_reader_is_raw(const conch_reader *reader, conch_text head);

// The type to deliver for a tensor stored as `stored`, or as text if that is CONCH_TYPE_INVALID.
conch_dtype conch_reader_type(const conch_reader *reader, const conch_tensor_spec *spec,
                              conch_dtype stored);
// For a file that does not name its tensor.
conch_status conch_reader_sole_tensor(const conch_reader *reader,
                                      const conch_tensor_spec **out_spec);
