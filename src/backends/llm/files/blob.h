// The envelope of a compiled blob: what a pipeline made of a model at load, kept for the next one.
//
//   header (128 bytes) | payload | checksum of both (XXH3, 16 bytes)
//
// The header has the envelope's version and the label below. Errors name the file. A blob that is
// whole but has another label, so that rebuilding it is the cure, fails with CONCH_UNSUPPORTED; a
// missing one with CONCH_NOT_FOUND; a damaged one, or another kind of file, with
// CONCH_INVALID_ARGUMENT.
#pragma once

#include <stdint.h>

#include "backends/llm/files/store.h"
#include "base/hash.h"
#include "base/status.h"

typedef struct conch_blob_label {
  const char *kind;  // of payload, such as "STATEFUL"; at most 23 bytes
  uint32_t version;  // of that kind's layout
  const char *cpu;   // the instructions that it was laid out for; at most 31 bytes
  // A fingerprint of the model. When reading, all zeros accepts any: the blob stands alone.
  conch_hash model;
} conch_blob_label;

// The fingerprint of `count` files' contents, and of `settings`: all else that shaped the payload.
conch_status conch_blob_fingerprint(const conch_llm_file *const *files, size_t count,
                                    conch_text settings, conch_hash *out_hash);

typedef struct conch_blob_writer conch_blob_writer;

// The file appears whole at the commit, or not at all.
conch_status conch_blob_create(const char *path, const conch_blob_label *label,
                               conch_blob_writer **out_writer);
conch_status conch_blob_write(conch_blob_writer *writer, const void *data, size_t size);
conch_status conch_blob_commit(conch_blob_writer *writer);
// Discards whatever was not committed.
void conch_blob_writer_close(conch_blob_writer *writer);

typedef struct conch_blob_reader conch_blob_reader;

conch_status conch_blob_open(const char *path, const conch_blob_label *label,
                             conch_blob_reader **out_reader);
// The bytes of payload that are yet to be read.
uint64_t conch_blob_left(const conch_blob_reader *reader);
// Fails if fewer are left. What it gives is unchecked until conch_blob_verify.
conch_status conch_blob_read(conch_blob_reader *reader, void *destination, size_t size);
// Fails unless all of the payload has been read and matches the checksum.
conch_status conch_blob_verify(conch_blob_reader *reader);
void conch_blob_reader_close(conch_blob_reader *reader);
