// Files of raw pixel events, end to end. An event is, in little-endian 32-bit numbers:
//
//   | count of fragments | id | size | size bytes | id | size | size bytes | ...
//
// Only these lengths are read here. What is wrong within a fragment is the model's to count.
#include <inttypes.h>

#include "base/bytes.h"
#include "files/reader_format.h"

#define TENSOR "PixelRaw"
enum { MOST_FRAGMENTS = 4096, LARGEST_EVENT = 256 << 20 };  // ids have 12 bits

typedef struct raw_state {
  conch_bytes events;
  int64_t events_read;
} raw_state;

static uint32_t number_at(const char *at) {
  const uint8_t *bytes = (const uint8_t *)at;
  return bytes[0] | bytes[1] << 8 | bytes[2] << 16 | (uint32_t)bytes[3] << 24;
}

static bool is_wanted(const conch_read_options *options) {
  for (size_t i = 0; i < options->tensor_count; i++) {
    if (conch_text_is(options->tensors[i].name, TENSOR)) return true;
  }
  return false;
}

bool conch_reader_is_raw(const conch_reader *reader, conch_text head) {
  bool named = conch_text_ends_with(conch_text_of(reader->name), ".raw");
  if (!is_wanted(&reader->options)) return named;
  return named || (head.size >= 4 && number_at(head.data) <= MOST_FRAGMENTS);
}

static conch_status open_raw(conch_reader *reader) {
  if (reader->options.tensor_count && !is_wanted(&reader->options)) {
    return conch_invalid("holds raw pixel events, but the model has no input '" TENSOR "'");
  }
  for (size_t i = 0; i < reader->options.tensor_count; i++) {
    const conch_tensor_spec *spec = &reader->options.tensors[i];
    if (!conch_text_is(spec->name, TENSOR)) {
      if (spec->optional) continue;
      return conch_invalid("holds raw pixel events, but the model also needs '%.*s'",
                           CONCH_SHOW(spec->name));
    }
    if (spec->type != CONCH_TYPE_UINT8 || spec->rank != 1) {
      return conch_invalid("the model's input '" TENSOR "' is not a list of UINT8");
    }
  }
  return CONCH_OK;
}

// Appends `size` bytes to the events, or what is left of the file.
static conch_status take_bytes(conch_reader *reader, size_t size, bool *out_whole) {
  conch_bytes *events = &((raw_state *)reader->state)->events;
  for (conch_text window; size; size -= window.size) {
    CONCH_TRY(conch_source_peek(reader->source, 1, &window));
    if (!window.size) break;
    window.size = CONCH_MIN(window.size, size);
    conch_bytes_append_text(events, window);
    conch_source_skip(reader->source, window.size);
  }
  *out_whole = !size;
  return conch_bytes_status(events);
}

static conch_status take_event(conch_reader *reader, bool *out_whole) {
  const conch_bytes *events = &((raw_state *)reader->state)->events;
  size_t start = events->size;
  CONCH_TRY(take_bytes(reader, 4, out_whole));
  uint32_t fragments = *out_whole ? number_at(events->data + start) : 0;
  if (fragments > MOST_FRAGMENTS) {
    return conch_invalid("it claims %" PRIu32 " fragments, and the limit is %d", fragments,
                         MOST_FRAGMENTS);
  }
  for (uint32_t i = 0; i < fragments && *out_whole; i++) {
    CONCH_TRY(take_bytes(reader, 8, out_whole));
    size_t size = *out_whole ? number_at(events->data + events->size - 4) : 0;
    if (events->size - start + size > LARGEST_EVENT) {
      return conch_invalid("it claims more than the limit of %d MiB", LARGEST_EVENT >> 20);
    }
    if (size) CONCH_TRY(take_bytes(reader, size, out_whole));
  }
  return CONCH_OK;
}

static conch_status take_raw(conch_reader *reader, conch_file_batch *batch, bool *out_taken) {
  raw_state *state = reader->state;
  int64_t *sizes = NULL;
  state->events.size = 0;
  while (state->events.size < reader->options.batch_bytes &&
         batch->entries < CONCH_MOST_BATCH_ENTRIES) {
    size_t start = state->events.size;
    bool whole = false;
    CONCH_TRY(conch_status_wrap(take_event(reader, &whole),
                                "the lengths of event %" PRId64 " are damaged",
                                state->events_read + 1));
    if (state->events.size == start) break;
    state->events_read++;
    if (!whole) {
      CONCH_LOG(reader->options.logger, WARNING, "%s: the file ends within event %" PRId64,
                reader->name, state->events_read);
    }
    sizes = conch_arena_extend(&batch->arena, sizes, (size_t)batch->entries, sizeof(*sizes));
    if (!sizes) return conch_out_of_memory();
    sizes[batch->entries++] = (int64_t)(state->events.size - start);
  }
  *out_taken = batch->entries > 0;
  if (!*out_taken) return CONCH_OK;

  conch_column *column = batch->columns = CONCH_ARENA_NEW(&batch->arena, conch_column, 1);
  void *data = conch_arena_copy(&batch->arena, state->events.data, state->events.size);
  if (!column || !data) return conch_out_of_memory();
  *column = (conch_column){CONCH_TEXT(TENSOR), CONCH_TYPE_UINT8, .data = data,
                           .size = state->events.size};
  batch->column_count = 1;
  return conch_column_shape_each(column, batch->entries, sizes, 1, &batch->arena);
}

static void close_raw(conch_reader *reader) {
  conch_bytes_clear(&((raw_state *)reader->state)->events);
}

const conch_reader_format conch_raw_format = {sizeof(raw_state), open_raw, take_raw,
                                              .close = close_raw};
