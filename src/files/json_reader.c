// JSON and JSON Lines. Taking a batch copies out the text of each entry, and decoding reads it.
#include <inttypes.h>

#include "files/json_entry.h"
#include "files/named_tensors.h"

typedef struct json_state {
  conch_json_layout layout;
  conch_json_records records;
  bool has_records;
  int64_t entries;
  conch_bytes text;  // of the batch being taken
} json_state;

// What one feed gave for one entry.
typedef struct piece {
  size_t end;
  int64_t line;
} piece;

typedef struct json_chunk {
  const char *text;
  piece *pieces;  // entries by feeds
  int64_t first_entry;
} json_chunk;

static conch_status open_json(conch_reader *reader) {
  if (reader->options.by_name) CONCH_TRY(conch_named_tensors_of_json(reader));
  return conch_json_layout_find(reader, &((json_state *)reader->state)->layout);
}

static void close_json(conch_reader *reader) {
  json_state *state = reader->state;
  conch_json_layout_close(&state->layout);
  conch_bytes_clear(&state->text);
}

static conch_status take_group(conch_json_feed *feed, conch_bytes *out, bool *out_more) {
  int64_t taken = 0;
  for (conch_json_cursor *cursor = feed->cursors; cursor < feed->cursors + feed->cursor_count;
       cursor++) {
    bool more = true;
    for (int64_t i = 0; more && i < feed->group; i++) {
      CONCH_TRY(conch_json_cursor_next(cursor, ']', &more));
      if (more) conch_bytes_append_char(out, taken++ ? ',' : '[');
      if (more) CONCH_TRY(conch_json_cursor_take(cursor, out));
    }
  }
  *out_more = taken;
  if (taken) conch_bytes_append_char(out, ']');
  if (!taken || taken == feed->group * (int64_t)feed->cursor_count) return conch_bytes_status(out);
  if (feed->declared) {
    return conch_invalid("the data of '%.*s' does not match its shape",
                         CONCH_SHOW(feed->spec->name));
  }
  return conch_invalid("the features' arrays differ in length");
}

static conch_status take_value(conch_json_feed *feed, bool first, conch_bytes *out,
                               int64_t *out_line) {
  conch_json_cursor *cursor = feed->cursors;
  bool more = first;
  int next;
  if (feed->group) {
    CONCH_TRY(take_group(feed, out, &more));
  } else if (feed->kind == CONCH_JSON_FEED_ITEMS) {
    CONCH_TRY(conch_json_cursor_next(cursor, ']', &more));
  } else {
    CONCH_TRY(conch_json_cursor_look(cursor, &next));
    more |= feed->kind == CONCH_JSON_FEED_LINES && next >= 0;
  }
  *out_line = cursor->place.line;
  feed->ended = !more;
  if (!more) return feed->ends_file ? conch_json_cursor_expect_end(cursor) : CONCH_OK;
  return feed->group ? CONCH_OK : conch_json_cursor_take(cursor, out);
}

static conch_status check_counts(const json_state *state) {
  const conch_json_feed *feeds = state->layout.feeds;
  for (const conch_json_feed *feed = feeds; feed < feeds + state->layout.feed_count; feed++) {
    if (feed->declared && feed->ended != (state->entries == feed->entries)) {
      return conch_invalid("the data of '%.*s' does not match its shape",
                           CONCH_SHOW(feed->spec->name));
    }
    if (feed->ended == feeds->ended) continue;
    return conch_invalid("'%.*s' has %" PRId64 " entries, but '%.*s' has more",
                         CONCH_SHOW((feed->ended ? feed : feeds)->spec->name), state->entries,
                         CONCH_SHOW((feed->ended ? feeds : feed)->spec->name));
  }
  return CONCH_OK;
}

static conch_status judge_first_entry(conch_reader *reader, int64_t line) {
  json_state *state = reader->state;
  const conch_json_feed *feed = state->layout.feeds;
  state->has_records =
      state->layout.feed_count == 1 && state->text.data[0] == '{' && !feed->declared;
  if (state->has_records) {
    return conch_json_records_plan(reader, feed, conch_bytes_text(&state->text), line,
                                   &state->records);
  }
  return feed->spec ? CONCH_OK : conch_reader_sole_tensor(reader, &(const conch_tensor_spec *){0});
}

static conch_status take_json(conch_reader *reader, conch_file_batch *batch, bool *out_taken) {
  json_state *state = reader->state;
  conch_json_feed *feeds = state->layout.feeds;
  size_t feed_count = state->layout.feed_count;
  json_chunk *chunk = CONCH_ARENA_NEW(&batch->arena, json_chunk, 1);
  if (!chunk) return conch_out_of_memory();
  chunk->first_entry = state->entries;
  state->text.size = 0;
  while (!feeds->ended && state->text.size < reader->options.batch_bytes &&
         batch->entries < CONCH_MOST_BATCH_ENTRIES) {
    chunk->pieces = conch_arena_extend(&batch->arena, chunk->pieces, batch->entries,
                                       feed_count * sizeof(piece));
    if (!chunk->pieces) return conch_out_of_memory();
    piece *pieces = chunk->pieces + batch->entries * feed_count;
    for (size_t i = 0; i < feed_count; i++) {
      CONCH_TRY(take_value(&feeds[i], !state->entries, &state->text, &pieces[i].line));
      pieces[i].end = state->text.size;
    }
    CONCH_TRY(check_counts(state));
    if (feeds->ended) break;
    if (!state->entries) CONCH_TRY(judge_first_entry(reader, pieces->line));
    state->entries++;
    batch->entries++;
  }
  // Within an object, how far a cursor is through the file says little of how much is left.
  atomic_store(&reader->progress,
               feeds->ends_file ? conch_source_progress(feeds->cursors->source) : -1);
  chunk->text = conch_arena_copy(&batch->arena, state->text.data, state->text.size);
  batch->undecoded = chunk;
  *out_taken = batch->entries;
  return chunk->text ? CONCH_OK : conch_out_of_memory();
}

static conch_status decode_entries(conch_json_decoder *decoder, const json_chunk *chunk) {
  const conch_json_layout *layout = &((const json_state *)decoder->reader->state)->layout;
  const piece *next = chunk->pieces;
  size_t start = 0;
  for (int64_t entry = 0; entry < decoder->batch->entries; entry++) {
    for (size_t i = 0; i < layout->feed_count; i++, start = next++->end) {
      conch_text text = {chunk->text + start, next->end - start};
      conch_status status =
          conch_json_decode_entry(decoder, &layout->feeds[i], text, next->line, entry);
      if (status) return conch_status_wrap(status, "entry %" PRId64, chunk->first_entry + entry);
    }
  }
  return CONCH_OK;
}

static conch_status add_column(conch_file_batch *batch, const conch_tensor_spec *spec,
                               const conch_json_tensor *tensor) {
  CONCH_TRY(conch_bytes_status(&tensor->values));
  conch_column *column = &batch->columns[batch->column_count++];
  *column = (conch_column){.name = spec->name, .type = tensor->type, .size = tensor->values.size};
  column->data = conch_arena_copy(&batch->arena, tensor->values.data, column->size);
  if (!column->data) return conch_out_of_memory();
  return conch_column_shape_each(column, batch->entries, tensor->shapes, spec->rank, &batch->arena);
}

static conch_status decode_json(conch_reader *reader, conch_file_batch *batch) {
  const json_state *state = reader->state;
  const conch_tensor_spec *specs = reader->options.tensors;
  size_t count = reader->options.tensor_count;
  conch_json_decoder decoder = {reader, state->has_records ? &state->records : NULL, batch,
                                CONCH_ARENA_NEW(&batch->arena, conch_json_tensor, count),
                                CONCH_ARENA_NEW(&batch->arena, uint8_t, state->records.keys.count)};
  batch->columns = CONCH_ARENA_NEW(&batch->arena, conch_column, count);
  if (!decoder.tensors || !decoder.matches || !batch->columns) return conch_out_of_memory();
  for (size_t i = 0; i < count; i++) {
    decoder.tensors[i].type = conch_reader_type(reader, &specs[i], CONCH_TYPE_INVALID);
  }
  for (size_t i = 0; i < state->layout.feed_count; i++) {
    const conch_json_feed *feed = &state->layout.feeds[i];
    if (feed->declared) decoder.tensors[feed->spec - specs].type = feed->type;
  }
  conch_status status = decode_entries(&decoder, batch->undecoded);
  for (size_t i = 0; i < count; i++) {
    if (!status && decoder.tensors[i].shapes) {
      status = add_column(batch, &specs[i], &decoder.tensors[i]);
    }
    conch_bytes_clear(&decoder.tensors[i].values);
  }
  return status;
}

const conch_reader_format conch_json_format = {sizeof(json_state), open_json, take_json,
                                               decode_json, close_json};
