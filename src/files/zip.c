#include "files/zip.h"

#include "codec/crc.h"

enum {
  LOCAL_MAGIC = 0x04034b50,
  CENTRAL_MAGIC = 0x02014b50,
  DESCRIPTOR_MAGIC = 0x08074b50,
  END_MAGIC = 0x06054b50,
  END64_MAGIC = 0x06064b50,
  LOCATOR_MAGIC = 0x07064b50,

  LOCAL_SIZE = 30,
  CENTRAL_SIZE = 46,
  END_SIZE = 22,
  END64_SIZE = 56,
  LOCATOR_SIZE = 20,
  LARGEST_DIRECTORY = 16 << 20,

  ZIP64_TAG = 1,
  ZIP64_VERSION = 45,
  MADE_ON_UNIX = 3 << 8,
  FIRST_OF_1980 = 0x21,

  ENCRYPTED = 1,
  SIZES_FOLLOW = 1 << 3,
  UTF8_NAME = 1 << 11,

  STORED = 0,
  DEFLATED = 8,
};

static uint64_t get(const char *bytes, size_t size) {
  uint64_t value = 0;
  memcpy(&value, bytes, size);
  return value;
}

static conch_status damaged(void) {
  return conch_invalid("the zip directory is damaged");
}

typedef struct directory {
  uint64_t count, size, offset;
} directory;

static conch_status find_directory(conch_region file, conch_arena *arena, directory *out) {
  int64_t size = CONCH_MIN(file.size, LOCATOR_SIZE + END_SIZE + UINT16_MAX);
  char *tail = conch_arena_alloc(arena, (size_t)size);
  if (!tail) return conch_out_of_memory();
  CONCH_TRY(conch_region_read(file, file.size - size, tail, (size_t)size));
  int64_t at = size - END_SIZE;
  while (at >= 0 && get(tail + at, 4) != END_MAGIC) at--;
  if (at < 0) return conch_invalid("the file is cut short: it has no zip directory");
  const char *end = tail + at;
  *out = (directory){get(end + 10, 2), get(end + 12, 4), get(end + 16, 4)};
  if (at < LOCATOR_SIZE || get(end - LOCATOR_SIZE, 4) != LOCATOR_MAGIC) return CONCH_OK;

  char end64[END64_SIZE];
  CONCH_TRY(conch_region_read(file, (int64_t)get(end - LOCATOR_SIZE + 8, 8), end64, END64_SIZE));
  *out = (directory){get(end64 + 32, 8), get(end64 + 40, 8), get(end64 + 48, 8)};
  return get(end64, 4) == END64_MAGIC ? CONCH_OK : damaged();
}

// A size or offset that overflows its field is in the zip64 block of the extra data.
static bool widen(conch_zip_member *member, const char *extra, size_t size) {
  while (size >= 4) {
    size_t length = get(extra + 2, 2), used = 0;
    if (length > size - 4) return false;
    uint64_t *fields[] = {&member->size, &member->packed_size, &member->offset};
    for (size_t i = 0; get(extra, 2) == ZIP64_TAG && i < CONCH_COUNT_OF(fields); i++) {
      if (*fields[i] != UINT32_MAX) continue;
      if (used + 8 > length) return false;
      *fields[i] = get(extra + 4 + used, 8);
      used += 8;
    }
    extra += 4 + length;
    size -= 4 + length;
  }
  return true;
}

static bool take_member(conch_text *rest, conch_zip_member *out_member) {
  const char *record = rest->data;
  if (rest->size < CENTRAL_SIZE || get(record, 4) != CENTRAL_MAGIC) return false;
  size_t name_size = get(record + 28, 2), extra_size = get(record + 30, 2);
  size_t size = CENTRAL_SIZE + name_size + extra_size + get(record + 32, 2);
  if (size > rest->size) return false;
  *rest = (conch_text){record + size, rest->size - size};
  *out_member = (conch_zip_member){.name = {record + CENTRAL_SIZE, name_size},
                                   .flags = (uint16_t)get(record + 8, 2),
                                   .method = (uint16_t)get(record + 10, 2),
                                   .crc = (uint32_t)get(record + 16, 4),
                                   .packed_size = get(record + 20, 4),
                                   .size = get(record + 24, 4),
                                   .offset = get(record + 42, 4)};
  return widen(out_member, record + CENTRAL_SIZE + name_size, extra_size);
}

conch_status conch_zip_list(conch_region file, conch_arena *arena, conch_zip_member **out_members,
                            size_t *out_count) {
  directory found = {0};
  CONCH_TRY(find_directory(file, arena, &found));
  if (found.size > LARGEST_DIRECTORY || found.count > found.size / CENTRAL_SIZE) return damaged();
  char *records = conch_arena_alloc(arena, found.size);
  conch_zip_member *members = CONCH_ARENA_NEW(arena, conch_zip_member, found.count);
  if (!records || !members) return conch_out_of_memory();
  CONCH_TRY(conch_region_read(file, (int64_t)found.offset, records, found.size));
  conch_text rest = {records, found.size};
  for (size_t i = 0; i < found.count; i++) {
    if (!take_member(&rest, &members[i])) return damaged();
  }
  *out_members = members;
  *out_count = found.count;
  return rest.size ? damaged() : CONCH_OK;
}

conch_status conch_zip_open_member(conch_region file, const conch_zip_member *member,
                                   conch_source **out_source) {
  if (member->flags & ENCRYPTED) return conch_fail(CONCH_UNSUPPORTED, "is encrypted");
  if (member->method != STORED && member->method != DEFLATED) {
    return conch_fail(CONCH_UNSUPPORTED, "is packed with zip method %d; conch reads deflate",
                      member->method);
  }
  char local[LOCAL_SIZE];
  CONCH_TRY(conch_region_read(file, (int64_t)member->offset, local, LOCAL_SIZE));
  int64_t start = (int64_t)(member->offset + LOCAL_SIZE + get(local + 26, 2) + get(local + 28, 2));
  if (get(local, 4) != LOCAL_MAGIC || get(local + 26, 2) != member->name.size ||
      start > file.size || member->packed_size > (uint64_t)(file.size - start)) {
    return damaged();
  }
  conch_region data = {file.descriptor, file.start + start, (int64_t)member->packed_size};
  CONCH_TRY(conch_source_open_region(data, out_source));
  if (member->method == DEFLATED) CONCH_TRY(conch_source_inflate(out_source, false));
  return conch_source_verify(out_source, member->size, member->crc);
}

static void put(conch_bytes *out, uint64_t value, size_t size) {
  conch_bytes_append(out, &value, size);
}

// The fields that the local and the central header share. Sizes are always in zip64 form.
static void put_shared_fields(conch_bytes *out, const conch_zip_member *member, size_t extra_size) {
  put(out, ZIP64_VERSION, 2);
  put(out, SIZES_FOLLOW | UTF8_NAME, 2);
  put(out, STORED, 2);
  put(out, 0, 2);  // the time
  put(out, FIRST_OF_1980, 2);
  put(out, member->crc, 4);
  put(out, UINT64_MAX, 8);  // both sizes
  put(out, member->name.size, 2);
  put(out, 4 + extra_size, 2);
}

static void put_name_and_sizes(conch_bytes *out, const conch_zip_member *member,
                               size_t extra_size) {
  conch_bytes_append_text(out, member->name);
  put(out, ZIP64_TAG, 2);
  put(out, extra_size, 2);
  conch_bytes_append(out, (uint64_t[]){member->size, member->size, member->offset}, extra_size);
}

static conch_status send(conch_zip_writer *zip, conch_bytes *bytes) {
  conch_status status = conch_bytes_status(bytes);
  if (!status) status = conch_sink_write(zip->sink, bytes->data, bytes->size);
  conch_bytes_clear(bytes);
  return status;
}

conch_status conch_zip_begin_member(conch_zip_writer *zip, conch_text name) {
  if (name.size > UINT16_MAX) return conch_invalid("the name is too long for a zip file");
  zip->member = (conch_zip_member){.name = name, .offset = (uint64_t)conch_sink_size(zip->sink)};
  conch_bytes header = {0};
  put(&header, LOCAL_MAGIC, 4);
  put_shared_fields(&header, &zip->member, 16);
  put_name_and_sizes(&header, &zip->member, 16);
  return send(zip, &header);
}

conch_status conch_zip_write(conch_zip_writer *zip, const void *data, size_t size) {
  zip->member.crc = conch_crc32(zip->member.crc, data, size);
  zip->member.size += size;
  return conch_sink_write(zip->sink, data, size);
}

conch_status conch_zip_end_member(conch_zip_writer *zip) {
  conch_bytes *central = &zip->directory;
  put(central, CENTRAL_MAGIC, 4);
  put(central, MADE_ON_UNIX | ZIP64_VERSION, 2);
  put_shared_fields(central, &zip->member, 24);
  put(central, 0, 6);               // no comment, the first disk, not text
  put(central, 0100644u << 16, 4);  // the file's mode
  put(central, UINT32_MAX, 4);      // the offset
  put_name_and_sizes(central, &zip->member, 24);
  zip->member_count++;

  conch_bytes descriptor = {0};
  put(&descriptor, DESCRIPTOR_MAGIC, 4);
  put(&descriptor, zip->member.crc, 4);
  put(&descriptor, zip->member.size, 8);
  put(&descriptor, zip->member.size, 8);
  return send(zip, &descriptor);
}

conch_status conch_zip_finish(conch_zip_writer *zip) {
  conch_bytes *out = &zip->directory;
  uint64_t offset = (uint64_t)conch_sink_size(zip->sink), size = out->size;
  put(out, END64_MAGIC, 4);
  put(out, END64_SIZE - 12, 8);
  put(out, MADE_ON_UNIX | ZIP64_VERSION, 2);
  put(out, ZIP64_VERSION, 2);
  put(out, 0, 8);  // disks
  conch_bytes_append(out, (uint64_t[]){zip->member_count, zip->member_count, size, offset}, 32);

  put(out, LOCATOR_MAGIC, 4);
  put(out, 0, 4);
  put(out, offset + size, 8);
  put(out, 1, 4);  // disks in all

  put(out, END_MAGIC, 4);
  put(out, 0, 4);
  put(out, CONCH_MIN(zip->member_count, UINT16_MAX), 2);
  put(out, CONCH_MIN(zip->member_count, UINT16_MAX), 2);
  put(out, CONCH_MIN(size, UINT32_MAX), 4);
  put(out, CONCH_MIN(offset, UINT32_MAX), 4);
  put(out, 0, 2);  // no comment
  return send(zip, out);
}
