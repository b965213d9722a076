// The part of ZIP that .npz files use: members that are stored or deflated, and zip64.
//
//   | local header, data | local header, data | ... | central directory | zip64 end | end |
//
// Only the central directory is trusted for sizes; a writer that streams leaves the local ones 0.
#pragma once

#include "base/arena.h"
#include "base/bytes.h"
#include "files/sink.h"
#include "files/source.h"

typedef struct conch_zip_member {
  conch_text name;
  uint16_t flags, method;
  uint32_t crc;
  uint64_t size, packed_size, offset;
} conch_zip_member;

conch_status conch_zip_list(conch_region file, conch_arena *arena, conch_zip_member **out_members,
                            size_t *out_count);
// The source checks the CRC. Close it even after a failure.
conch_status conch_zip_open_member(conch_region file, const conch_zip_member *member,
                                   conch_source **out_source);

// Writes stored members front to back, so to a pipe too, and with no time stamps. Start from zero
// and a sink, and clear `directory` at the end.
typedef struct conch_zip_writer {
  conch_sink *sink;
  conch_bytes directory;
  uint64_t member_count;
  conch_zip_member member;
} conch_zip_writer;

// `name` must last until the member's end.
conch_status conch_zip_begin_member(conch_zip_writer *zip, conch_text name);
conch_status conch_zip_write(conch_zip_writer *zip, const void *data, size_t size);
conch_status conch_zip_end_member(conch_zip_writer *zip);
conch_status conch_zip_finish(conch_zip_writer *zip);
