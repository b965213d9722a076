// What writer.c and the writers of each format share.
#pragma once

#include "files/sink.h"
#include "files/writer.h"

// What is known of a tensor from the entries so far, the ones being appended included.
typedef struct conch_written_tensor {
  const conch_tensor_spec *spec;
  size_t rank;  // of an entry; a model may answer [N] where its config says [N,1]
  int64_t first_shape[CONCH_MAX_RANK];
  uint32_t varying_axes;  // a bit for each axis on which entries have differed
} conch_written_tensor;

typedef struct conch_writer_format {
  size_t state_size;
  conch_status (*open)(conch_writer *writer);  // optional
  conch_status (*encode)(const conch_writer *writer, const conch_column *columns,
                         conch_bytes *out);  // optional
  // Called at least once, if only with no entries.
  conch_status (*append)(conch_writer *writer, const conch_column *columns, conch_text encoded);
  conch_status (*finish)(conch_writer *writer, conch_text meta);  // optional
  void (*close)(conch_writer *writer);                            // optional
} conch_writer_format;

struct conch_writer {
  conch_arena arena;
  const char *name;  // for messages
  conch_file_format kind;
  const conch_writer_format *format;
  void *state;  // the format's, zeroed at first
  conch_sink *sink;
  conch_written_tensor *tensors;
  size_t tensor_count;
  int64_t entries;  // before the ones being appended
};

extern const conch_writer_format conch_csv_output, conch_json_output, conch_numpy_output;

// For a format that needs the entries of a tensor to be alike.
conch_status conch_written_tensor_check_alike(const conch_written_tensor *tensor);
