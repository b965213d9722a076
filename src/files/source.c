#include "files/source.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "base/bytes.h"
#include "base/memory.h"
#include "codec/crc.h"
#include "codec/encoding.h"
#include "files/sink.h"

enum { STEP = 32 << 10, INTERRUPT_CHECK_MS = 50 };

struct conch_source {
  // Gives up to `size` bytes, and none only at the end.
  conch_status (*pull)(conch_source *source, char *room, size_t size, size_t *out_count);
  conch_source *below;
  conch_bytes window;
  size_t passed;  // of the window
  bool ended;
  int64_t pulled;
  conch_sink *copy;  // made by a pin

  // A file. The size of a pipe is -1.
  conch_region region;
  bool owns_descriptor;
  const atomic_bool *interrupted;

  // The filters.
  z_stream inflater;
  bool gzip, member_ended;
  uint64_t expected_size;
  uint32_t expected_crc, crc;
  conch_encoding encoding;
  conch_bytes converted;
  size_t converted_passed;
};

static conch_status cut_short(void) {
  return conch_invalid("the file is cut short");
}

conch_status conch_region_read(conch_region region, int64_t offset, void *destination,
                               size_t size) {
  if (offset < 0 || offset > region.size || size > (uint64_t)(region.size - offset)) {
    return cut_short();
  }
  for (size_t done = 0; done < size;) {
    ssize_t count = pread(region.descriptor, (char *)destination + done, size - done,
                          region.start + offset + (int64_t)done);
    if (count < 0 && errno != EINTR) return conch_fail_errno(errno, "cannot read");
    if (!count) return cut_short();
    if (count > 0) done += (size_t)count;
  }
  return CONCH_OK;
}

static conch_status pull_region(conch_source *source, char *room, size_t size, size_t *out_count) {
  *out_count = CONCH_MIN(size, (size_t)(source->region.size - source->pulled));
  return conch_region_read(source->region, source->pulled, room, *out_count);
}

static conch_status pull_pipe(conch_source *source, char *room, size_t size, size_t *out_count) {
  struct pollfd input = {.fd = source->region.descriptor, .events = POLLIN};
  while (!atomic_load(source->interrupted)) {
    if (poll(&input, 1, INTERRUPT_CHECK_MS) <= 0) continue;
    ssize_t count = read(input.fd, room, size);
    if (count >= 0) {
      *out_count = (size_t)count;
      return CONCH_OK;
    }
    if (errno != EINTR && errno != EAGAIN) return conch_fail_errno(errno, "cannot read");
  }
  return conch_fail(CONCH_CANCELLED, "reading was interrupted");
}

// Zeros may pad the end of gzip, as tape drives and some archivers leave them.
static conch_status start_next_member(conch_source *source, bool *out_found) {
  for (conch_text packed;; conch_source_skip(source->below, 1)) {
    CONCH_TRY(conch_source_peek(source->below, 1, &packed));
    *out_found = source->gzip && packed.size;
    if (!*out_found) return CONCH_OK;
    if (packed.data[0]) break;
  }
  inflateReset(&source->inflater);
  source->member_ended = false;
  return CONCH_OK;
}

static conch_status pull_inflated(conch_source *source, char *room, size_t size,
                                  size_t *out_count) {
  z_stream *inflater = &source->inflater;
  inflater->next_out = (Bytef *)room;
  inflater->avail_out = (uInt)CONCH_MIN(size, (size_t)INT32_MAX);
  for (*out_count = 0; !*out_count; *out_count = (size_t)((char *)inflater->next_out - room)) {
    bool more = true;
    if (source->member_ended) CONCH_TRY(start_next_member(source, &more));
    if (!more) break;
    conch_text packed;
    CONCH_TRY(conch_source_peek(source->below, 1, &packed));
    inflater->next_in = (Bytef *)packed.data;
    inflater->avail_in = (uInt)packed.size;
    int result = inflate(inflater, Z_NO_FLUSH);
    conch_source_skip(source->below, packed.size - inflater->avail_in);
    source->member_ended = result == Z_STREAM_END;
    if (result == Z_BUF_ERROR) return cut_short();
    if (result == Z_MEM_ERROR) return conch_out_of_memory();
    if (result != Z_OK && result != Z_STREAM_END) {
      return conch_invalid("the compressed data is damaged: %s",
                           inflater->msg ? inflater->msg : "it needs a dictionary");
    }
  }
  return CONCH_OK;
}

// Large reads go around the window.
static conch_status read_some(conch_source *source, char *room, size_t size, size_t *out_count) {
  if (source->passed == source->window.size && size >= STEP && !source->ended) {
    CONCH_TRY(source->pull(source, room, size, out_count));
    source->pulled += (int64_t)*out_count;
    source->ended = !*out_count;
    return CONCH_OK;
  }
  conch_text window;
  CONCH_TRY(conch_source_peek(source, 1, &window));
  *out_count = CONCH_MIN(size, window.size);
  if (*out_count) memcpy(room, window.data, *out_count);
  conch_source_skip(source, *out_count);
  return CONCH_OK;
}

static conch_status pull_verified(conch_source *source, char *room, size_t size,
                                  size_t *out_count) {
  CONCH_TRY(read_some(source->below, room, size, out_count));
  source->crc = conch_crc32(source->crc, room, *out_count);
  uint64_t seen = (uint64_t)source->pulled + *out_count;
  if (seen > source->expected_size || (!*out_count && seen < source->expected_size)) {
    return conch_invalid("the data is damaged: it is not of the size recorded");
  }
  if (seen == source->expected_size && source->crc != source->expected_crc) {
    return conch_invalid("the data is damaged: its CRC does not match");
  }
  return CONCH_OK;
}

static conch_status pull_text(conch_source *source, char *room, size_t size, size_t *out_count) {
  conch_bytes *converted = &source->converted;
  if (source->converted_passed == converted->size) {
    conch_text window;
    CONCH_TRY(conch_source_peek(source->below, STEP, &window));
    conch_text rest = window;
    source->converted_passed = converted->size = 0;
    CONCH_TRY(conch_encoding_convert(source->encoding, &rest, window.size < STEP, converted));
    conch_source_skip(source->below, window.size - rest.size);
  }
  *out_count = CONCH_MIN(size, converted->size - source->converted_passed);
  if (*out_count) memcpy(room, converted->data + source->converted_passed, *out_count);
  source->converted_passed += *out_count;
  return CONCH_OK;
}

static conch_status create(conch_source settings, conch_source **out_source) {
  conch_source *source = conch_malloc(sizeof(*source));
  if (!source) return conch_out_of_memory();
  *source = settings;
  *out_source = source;
  return CONCH_OK;
}

conch_status conch_source_open_region(conch_region region, conch_source **out_source) {
  return create((conch_source){.pull = pull_region, .region = region}, out_source);
}

conch_status conch_source_open(const char *path, const atomic_bool *interrupted,
                               conch_source **out_source) {
  int descriptor = strcmp(path, "-") ? open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY)
                                     : fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3);
  if (descriptor < 0) return conch_fail_errno(errno, "cannot open");
  conch_source file = {.pull = pull_pipe,
                       .region = {descriptor, 0, -1},
                       .owns_descriptor = true,
                       .interrupted = interrupted};
  struct stat facts = {0};
  fstat(descriptor, &facts);
  off_t start = S_ISREG(facts.st_mode) ? lseek(descriptor, 0, SEEK_CUR) : -1;
  if (start >= 0 && facts.st_size > start) {
    file.pull = pull_region;
    file.region = (conch_region){descriptor, start, facts.st_size - start};
  }
  conch_status status =
      S_ISDIR(facts.st_mode) ? conch_invalid("is a folder, not a file") : create(file, out_source);
  if (status) close(descriptor);
  return status;
}

void conch_source_close(conch_source *source) {
  if (!source) return;
  if (source->pull == pull_inflated) inflateEnd(&source->inflater);
  if (source->owns_descriptor) close(source->region.descriptor);
  conch_sink_close(source->copy);
  conch_bytes_clear(&source->window);
  conch_bytes_clear(&source->converted);
  conch_source_close(source->below);
  conch_free(source);
}

static void *allocate_for_zlib(void *context, uInt count, uInt size) {
  (void)context;
  return conch_calloc(count, size);
}

static void free_for_zlib(void *context, void *memory) {
  (void)context;
  conch_free(memory);
}

conch_status conch_source_inflate(conch_source **source, bool gzip) {
  conch_source *filter = conch_malloc(sizeof(*filter));
  if (!filter) return conch_out_of_memory();
  *filter = (conch_source){pull_inflated, *source, .gzip = gzip};
  filter->inflater = (z_stream){.zalloc = allocate_for_zlib, .zfree = free_for_zlib};
  if (inflateInit2(&filter->inflater, gzip ? MAX_WBITS + 16 : -MAX_WBITS) != Z_OK) {
    conch_free(filter);
    return conch_out_of_memory();
  }
  *source = filter;
  return CONCH_OK;
}

conch_status conch_source_verify(conch_source **source, uint64_t size, uint32_t crc) {
  conch_source filter = {pull_verified, *source, .expected_size = size, .expected_crc = crc};
  return create(filter, source);
}

conch_status conch_source_decode_text(conch_source **source) {
  conch_text window;
  CONCH_TRY(conch_source_peek(*source, 4, &window));
  conch_text rest = window;
  conch_encoding encoding = conch_encoding_detect(&rest);
  conch_source_skip(*source, window.size - rest.size);
  if (encoding == CONCH_ENCODING_UTF8) return CONCH_OK;
  return create((conch_source){pull_text, *source, .encoding = encoding}, source);
}

conch_status conch_source_peek(conch_source *source, size_t wanted, conch_text *out_window) {
  conch_bytes *window = &source->window;
  while (window->size - source->passed < wanted && !source->ended) {
    if (source->passed) conch_bytes_consume(window, source->passed);
    source->passed = 0;
    size_t size = CONCH_MAX(wanted, (size_t)STEP) - window->size, count = 0;
    char *room = conch_bytes_reserve(window, size);
    if (!room) return conch_out_of_memory();
    CONCH_TRY(source->pull(source, room, size, &count));
    window->size += count;
    source->pulled += (int64_t)count;
    source->ended = !count;
  }
  *out_window = (conch_text){window->data ? window->data + source->passed : "",
                             window->size - source->passed};
  return CONCH_OK;
}

void conch_source_skip(conch_source *source, size_t count) {
  source->passed += count;
}

conch_status conch_source_read(conch_source *source, void *destination, size_t size) {
  for (size_t done = 0, count; done < size; done += count) {
    CONCH_TRY(read_some(source, (char *)destination + done, size - done, &count));
    if (!count) return cut_short();
  }
  return CONCH_OK;
}

static int64_t position(const conch_source *source) {
  return source->pulled - (int64_t)(source->window.size - source->passed);
}

conch_status conch_source_pin(conch_source *source, conch_region *out_region) {
  if (source->pull == pull_region) {
    *out_region = source->region;
    out_region->start += position(source);
    out_region->size -= position(source);
    return CONCH_OK;
  }
  CONCH_TRY(conch_sink_open_scratch(NULL, &source->copy));
  for (conch_text window = {0};; conch_source_skip(source, window.size)) {
    CONCH_TRY(conch_source_peek(source, 1, &window));
    if (!window.size) return conch_sink_region(source->copy, out_region);
    CONCH_TRY(conch_sink_write(source->copy, window.data, window.size));
  }
}

double conch_source_progress(const conch_source *source) {
  while (source->below) source = source->below;
  return source->region.size > 0 ? (double)position(source) / (double)source->region.size : -1;
}
