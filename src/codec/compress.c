#include "codec/compress.h"

#include <stdint.h>

#define ZLIB_CONST
#include <zlib.h>

#include "base/arena.h"

// zlib counts in 32 bits, so it is given memory in pieces.
enum { LARGEST_PIECE = 1 << 30, LEAST_ROOM = 4096 };

static const char *const names[] = {"identity", "gzip", "deflate"};

const char *conch_compression_name(conch_compression compression) {
  return names[compression];
}

bool conch_compression_parse(conch_text name, conch_compression *out_compression) {
  *out_compression = CONCH_COMPRESSION_NONE;
  for (size_t i = 0; i < CONCH_COUNT_OF(names); i++) {
    if (!conch_text_is_caseless(name, names[i])) continue;
    *out_compression = (conch_compression)i;
    return true;
  }
  return false;
}

static void *allocate(void *arena, unsigned count, unsigned size) {
  return conch_arena_alloc(arena, (size_t)count * size);
}

static void keep(void *arena, void *memory) {
  (void)arena, (void)memory;
}

static int window_bits(conch_compression compression) {
  return MAX_WBITS + (compression == CONCH_COMPRESSION_GZIP ? 16 : 0);
}

// Runs inflate or deflate once, from `input` to at most `most` more bytes of `out`.
static int pump(z_stream *stream, int (*code)(z_stream *, int), int last_flush, conch_text *input,
                size_t most, conch_bytes *out) {
  char *room = conch_bytes_reserve(out, CONCH_MIN(most, LEAST_ROOM));
  if (!room) return Z_MEM_ERROR;
  size_t given = CONCH_MIN(input->size, LARGEST_PIECE);
  most = CONCH_MIN(most, LARGEST_PIECE);
  stream->next_in = (const Bytef *)input->data;
  stream->avail_in = (uInt)given;
  stream->next_out = (Bytef *)room;
  stream->avail_out = (uInt)CONCH_MIN(out->capacity - out->size, most);
  int result = code(stream, given == input->size ? last_flush : Z_NO_FLUSH);
  *input = (conch_text){(const char *)stream->next_in, input->size - given + stream->avail_in};
  out->size = (size_t)((char *)stream->next_out - out->data);
  return result;
}

conch_status conch_compress(conch_compression compression, conch_text input, conch_bytes *out) {
  if (compression == CONCH_COMPRESSION_NONE) {
    conch_bytes_append_text(out, input);
    return conch_bytes_status(out);
  }
  size_t start = out->size;
  conch_arena arena = {0};
  z_stream stream = {.zalloc = allocate, .zfree = keep, .opaque = &arena};
  // zlib clears its hash table first, so a short input gets a small one.
  int memory_level = input.size < 4096 ? 4 : 8;
  int result = deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, window_bits(compression),
                            memory_level, Z_DEFAULT_STRATEGY);
  while (result == Z_OK) result = pump(&stream, deflate, Z_FINISH, &input, SIZE_MAX, out);
  conch_arena_clear(&arena);
  if (result == Z_STREAM_END) return CONCH_OK;
  out->size = start;
  return conch_out_of_memory();
}

static conch_status too_large(size_t limit) {
  return conch_fail(CONCH_RESOURCE_EXHAUSTED,
                    "the decompressed data is over the limit of %zu bytes", limit);
}

static conch_status inflate_all(z_stream *stream, conch_compression compression, conch_text input,
                                size_t limit, conch_bytes *out) {
  const char *name = names[compression];
  size_t start = out->size;
  int result = inflateInit2(stream, window_bits(compression));
  while (result == Z_OK) {
    size_t allowed = CONCH_MIN(limit - (out->size - start), LARGEST_PIECE);
    result = pump(stream, inflate, Z_NO_FLUSH, &input, allowed + 1, out);
    if (out->size - start > limit) return too_large(limit);
    if (result == Z_STREAM_END && compression == CONCH_COMPRESSION_GZIP &&
        conch_text_starts_with(input, "\x1f\x8b")) {
      result = inflateReset(stream);
    }
  }
  switch (result) {
  case Z_STREAM_END:
    return input.size ? conch_invalid("%zu bytes follow the %s data", input.size, name) : CONCH_OK;
  case Z_MEM_ERROR: return conch_out_of_memory();
  case Z_BUF_ERROR: return conch_invalid("the %s data is cut short", name);
  default:
    return conch_invalid("the %s data is damaged: %s", name,
                         stream->msg ? stream->msg : "it asks for a dictionary");
  }
}

conch_status conch_decompress(conch_compression compression, conch_text input, size_t limit,
                              conch_bytes *out) {
  if (compression == CONCH_COMPRESSION_NONE) {
    return input.size > limit ? too_large(limit) : conch_compress(compression, input, out);
  }
  size_t start = out->size;
  conch_arena arena = {0};
  z_stream stream = {.zalloc = allocate, .zfree = keep, .opaque = &arena};
  conch_status status = inflate_all(&stream, compression, input, limit, out);
  conch_arena_clear(&arena);
  if (status) out->size = start;
  return status;
}

size_t conch_gzip_peek(conch_text input, char *out, size_t most) {
  conch_arena arena = {0};
  z_stream stream = {.next_in = (const Bytef *)input.data,
                     .avail_in = (uInt)CONCH_MIN(input.size, LARGEST_PIECE),
                     .next_out = (Bytef *)out,
                     .avail_out = (uInt)CONCH_MIN(most, LARGEST_PIECE),
                     .zalloc = allocate,
                     .zfree = keep,
                     .opaque = &arena};
  if (inflateInit2(&stream, window_bits(CONCH_COMPRESSION_GZIP)) == Z_OK)
    inflate(&stream, Z_NO_FLUSH);
  conch_arena_clear(&arena);
  return stream.total_out;
}
