// Writes a stream of batches as .npy, .npz, CSV or JSON, in memory that does not grow with the
// file. A regular file appears whole at the finish or not at all (see sink.h), "-" is standard
// output, and equal values give equal bytes however they were batched. Errors name the file.
//
// As with reading there are two steps: any number of threads may encode batches, and then one at a
// time appends them, in order.
#pragma once

#include "base/bytes.h"
#include "files/source.h"
#include "files/spec.h"

typedef struct conch_writer conch_writer;

typedef enum conch_file_format {
  CONCH_FILE_CSV,
  CONCH_FILE_TSV,
  CONCH_FILE_JSON,   // an array with an object per entry
  CONCH_FILE_JSONL,  // those objects, one to a line
  CONCH_FILE_NPY,
  CONCH_FILE_NPZ,
} conch_file_format;

// In the enum's order, ending with NULL. They are also the extensions.
extern const char *const conch_file_format_names[];
// By the extension; CSV if that is .txt or there is none. False for any other.
bool conch_file_format_of_path(const char *path, conch_file_format *out_format);

// The specs must outlive the writer. Without a path, the file is a nameless one in TMPDIR.
conch_status conch_writer_open(const char *path, conch_file_format format,
                               const conch_tensor_spec *tensors, size_t tensor_count,
                               conch_writer **out_writer);
// Discards a file that was not finished.
void conch_writer_close(conch_writer *writer);

// `columns` has one column on the host for each spec, of its type, and all with as many entries.
conch_status conch_writer_write(conch_writer *writer, const conch_column *columns);

// The two steps. The first adds to `out`, and the second takes what that added.
conch_status conch_writer_encode(const conch_writer *writer, const conch_column *columns,
                                 conch_bytes *out);
conch_status conch_writer_append(conch_writer *writer, const conch_column *columns,
                                 conch_text encoded);

// `meta`, if not empty, becomes the `_meta` of an .npz file.
conch_status conch_writer_finish(conch_writer *writer, conch_text meta);

// The finished file, if it has no path. It lasts as long as the writer.
conch_status conch_writer_region(conch_writer *writer, conch_region *out_region);

// What a signal handler should remove, or NULL.
const char *conch_writer_partial_path(const conch_writer *writer);
