#include "backends/llm/files/blob.h"

#include <stdio.h>
#include <xxhash.h>

#include "base/memory.h"
#include "files/sink.h"

enum {
  ENVELOPE_VERSION = 1,
  PIECE_SIZE = 256 << 10,  // a piece is hashed while it is in the cache
};
static const char magic[16] = "conch blob\r\n\x1a\n";

// Numbers are little-endian, and texts are padded with NULs.
typedef struct header {
  char magic[16];
  uint32_t envelope_version, version;
  char kind[24], cpu[32], model[32];
  char unused[16];
} header;
_Static_assert(sizeof(header) == 128, "the header's size is part of the format");

static header header_of(const conch_blob_label *label) {
  header made = {.envelope_version = ENVELOPE_VERSION, .version = label->version};
  memcpy(made.magic, magic, sizeof(magic));
  snprintf(made.kind, sizeof(made.kind), "%s", label->kind);
  snprintf(made.cpu, sizeof(made.cpu), "%s", label->cpu);
  memcpy(made.model, label->model.hex, sizeof(made.model));
  return made;
}

static XXH3_state_t *start_checksum(void) {
  XXH3_state_t *state = XXH3_createState();
  if (state) XXH3_128bits_reset(state);
  return state;
}

static XXH128_canonical_t end_checksum(const XXH3_state_t *state) {
  XXH128_canonical_t checksum;
  XXH128_canonicalFromHash(&checksum, XXH3_128bits_digest(state));
  return checksum;
}

static conch_status read_and_hash(const conch_llm_file *file, uint64_t offset, void *destination,
                                  size_t size, XXH3_state_t *state) {
  CONCH_TRY(conch_llm_file_read(file, offset, destination, size));
  XXH3_128bits_update(state, destination, size);
  return CONCH_OK;
}

conch_status conch_blob_fingerprint(const conch_llm_file *const *files, size_t count,
                                    conch_text settings, conch_hash *out_hash) {
  XXH3_state_t *state = start_checksum();
  char *piece = conch_malloc(PIECE_SIZE);
  conch_status status = state && piece ? CONCH_OK : conch_out_of_memory();
  for (size_t i = 0; i < count && !status; i++) {
    uint64_t size = files[i]->size;
    XXH3_128bits_update(state, &size, sizeof(size));
    for (uint64_t at = 0; at < size && !status; at += PIECE_SIZE) {
      status =
          read_and_hash(files[i], at, piece, CONCH_MIN(size - at, (uint64_t)PIECE_SIZE), state);
    }
  }
  if (!status) {
    XXH3_128bits_update(state, settings.data, settings.size);
    XXH128_canonical_t checksum = end_checksum(state);
    *out_hash = conch_hash_text((conch_text){(const char *)&checksum, sizeof(checksum)});
  }
  conch_free(piece);
  XXH3_freeState(state);
  return status;
}

struct conch_blob_writer {
  conch_arena arena;
  const char *path;
  conch_sink *sink;
  XXH3_state_t *checksum;
};

static conch_status start_writing(conch_blob_writer *writer, const char *path,
                                  const conch_blob_label *label) {
  writer->path = conch_arena_printf(&writer->arena, "%s", path);
  writer->checksum = start_checksum();
  if (!writer->path || !writer->checksum) return conch_out_of_memory();
  CONCH_TRY(conch_status_wrap(conch_sink_open(path, &writer->sink), "%s", path));
  header made = header_of(label);
  return conch_blob_write(writer, &made, sizeof(made));
}

conch_status conch_blob_create(const char *path, const conch_blob_label *label,
                               conch_blob_writer **out_writer) {
  conch_blob_writer *writer = conch_arena_create_owner(sizeof(*writer));
  conch_status status = writer ? start_writing(writer, path, label) : conch_out_of_memory();
  if (status) conch_blob_writer_close(writer);
  *out_writer = status ? NULL : writer;
  return status;
}

conch_status conch_blob_write(conch_blob_writer *writer, const void *data, size_t size) {
  XXH3_128bits_update(writer->checksum, data, size);
  return conch_status_wrap(conch_sink_write(writer->sink, data, size), "%s", writer->path);
}

conch_status conch_blob_commit(conch_blob_writer *writer) {
  XXH128_canonical_t checksum = end_checksum(writer->checksum);
  CONCH_TRY(conch_blob_write(writer, &checksum, sizeof(checksum)));
  return conch_status_wrap(conch_sink_commit(writer->sink), "%s", writer->path);
}

void conch_blob_writer_close(conch_blob_writer *writer) {
  if (!writer) return;
  conch_sink_close(writer->sink);
  XXH3_freeState(writer->checksum);
  conch_arena_destroy_owner(writer);
}

struct conch_blob_reader {
  conch_llm_store store;
  const conch_llm_file *file;
  uint64_t offset;
  XXH3_state_t *checksum;
};

static conch_status check_label(const header *found, const conch_blob_label *label) {
  header wanted = header_of(label);
  if (memcmp(found->magic, magic, sizeof(magic)) != 0) {
    return conch_invalid("is not one of conch's blobs");
  }
  bool same_kind = !memcmp(found->kind, wanted.kind, sizeof(wanted.kind));
  if (found->envelope_version != ENVELOPE_VERSION ||
      (same_kind && found->version != wanted.version)) {
    return conch_fail(CONCH_UNSUPPORTED, "was made by another version of conch; export it again");
  }
  if (!same_kind) {
    return conch_fail(CONCH_UNSUPPORTED, "is a blob for %.24s, not for %s", found->kind,
                      wanted.kind);
  }
  if (memcmp(found->cpu, wanted.cpu, sizeof(wanted.cpu)) != 0) {
    return conch_fail(CONCH_UNSUPPORTED,
                      "was made for another CPU (%.32s, not %s); export it again", found->cpu,
                      wanted.cpu);
  }
  if (wanted.model[0] && memcmp(found->model, wanted.model, sizeof(wanted.model)) != 0) {
    return conch_fail(CONCH_UNSUPPORTED, "was made for another model; export it again");
  }
  return CONCH_OK;
}

static conch_status start_reading(conch_blob_reader *reader, const char *path,
                                  const conch_blob_label *label) {
  conch_text name;
  reader->checksum = start_checksum();
  if (!reader->checksum) return conch_out_of_memory();
  CONCH_TRY(conch_llm_store_around(&reader->store, path, &name));
  CONCH_TRY(conch_llm_store_open(&reader->store, name.data, &reader->file));
  header found;
  if (reader->file->size < sizeof(found) + sizeof(XXH128_canonical_t)) {
    return conch_invalid("%s: is too short to be a blob", reader->file->path);
  }
  CONCH_TRY(conch_blob_read(reader, &found, sizeof(found)));
  return conch_status_wrap(check_label(&found, label), "%s", reader->file->path);
}

conch_status conch_blob_open(const char *path, const conch_blob_label *label,
                             conch_blob_reader **out_reader) {
  conch_blob_reader *reader = conch_calloc(1, sizeof(*reader));
  conch_status status = reader ? start_reading(reader, path, label) : conch_out_of_memory();
  if (status) conch_blob_reader_close(reader);
  *out_reader = status ? NULL : reader;
  return status;
}

uint64_t conch_blob_left(const conch_blob_reader *reader) {
  return reader->file->size - sizeof(XXH128_canonical_t) - reader->offset;
}

conch_status conch_blob_read(conch_blob_reader *reader, void *destination, size_t size) {
  if (size > conch_blob_left(reader)) return conch_invalid("%s: is cut short", reader->file->path);
  for (size_t done = 0, piece; done < size; done += piece, reader->offset += piece) {
    piece = CONCH_MIN(size - done, (size_t)PIECE_SIZE);
    CONCH_TRY(read_and_hash(reader->file, reader->offset, (char *)destination + done, piece,
                            reader->checksum));
  }
  return CONCH_OK;
}

conch_status conch_blob_verify(conch_blob_reader *reader) {
  XXH128_canonical_t found, computed = end_checksum(reader->checksum);
  CONCH_TRY(conch_llm_file_read(reader->file, reader->offset, &found, sizeof(found)));
  if (!conch_blob_left(reader) && !memcmp(&found, &computed, sizeof(found))) return CONCH_OK;
  return conch_invalid("%s: is damaged: its checksum does not match", reader->file->path);
}

void conch_blob_reader_close(conch_blob_reader *reader) {
  if (!reader) return;
  conch_llm_store_close(&reader->store);
  XXH3_freeState(reader->checksum);
  conch_free(reader);
}
