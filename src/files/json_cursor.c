#include "files/json_cursor.h"

#include <inttypes.h>

#include "files/spec.h"

enum { LOOK_AHEAD = 16 << 10, LONGEST_FIRST_LINE = 16 << 20 };

typedef struct frame {
  int64_t depth, lines;
  bool in_string, escaped, done;
} frame;

static bool is_space(char c) {
  return c == ' ' || c == '\n' || c == '\r' || c == '\t';
}

// Returns how much of `text` belongs to the value.
static size_t scan(frame *value, conch_text text) {
  static const bool special[256] = {
      ['"'] = 1, ['\\'] = 1, ['['] = 1, [']'] = 1, ['{'] = 1, ['}'] = 1, ['\n'] = 1};
  for (size_t i = 0; i < text.size; i++) {
    char c = text.data[i];
    if (value->depth && !special[(unsigned char)c] && !value->escaped) continue;
    if (value->in_string) {
      value->in_string = value->escaped || c != '"';
      value->escaped = !value->escaped && c == '\\';
      value->done = !value->in_string && !value->depth;
    } else if (!value->depth && (is_space(c) || c == ',' || c == ':' || c == ']' || c == '}')) {
      value->done = true;
      return i;
    } else if (c == ']' || c == '}') {
      value->done = !--value->depth;
    } else {
      value->depth += c == '[' || c == '{';
      value->in_string = c == '"';
    }
    value->lines += c == '\n';
    if (value->done) return i + 1;
  }
  return text.size;
}

static void advance(conch_json_cursor *cursor, size_t count) {
  conch_source_skip(cursor->source, count);
  cursor->place.offset += (int64_t)count;
}

conch_status conch_json_cursor_open(conch_region text, conch_json_place place,
                                    conch_json_cursor *out_cursor) {
  *out_cursor = (conch_json_cursor){.place = place};
  conch_region rest = {text.descriptor, text.start + place.offset, text.size - place.offset};
  return conch_source_open_region(rest, &out_cursor->source);
}

conch_status conch_json_cursor_look(conch_json_cursor *cursor, int *out_next) {
  for (conch_text window;;) {
    CONCH_TRY(conch_source_peek(cursor->source, 1, &window));
    size_t at = 0;
    for (; at < window.size && is_space(window.data[at]); at++) {
      cursor->place.line += window.data[at] == '\n';
    }
    advance(cursor, at);
    *out_next = at < window.size ? (unsigned char)window.data[at] : -1;
    if (at < window.size || !window.size) return CONCH_OK;
  }
}

static conch_status expected(conch_json_cursor *cursor, const char *what) {
  conch_text found;
  CONCH_TRY(conch_source_peek(cursor->source, 24, &found));
  if (!found.size) {
    return conch_invalid("line %" PRId64 ": expected %s, but the file ends", cursor->place.line,
                         what);
  }
  found.size = CONCH_MIN(found.size, 24);
  found = conch_text_trim(conch_text_cut(&found, '\n'));
  return conch_invalid("line %" PRId64 ": expected %s, found '%.*s'", cursor->place.line, what,
                       CONCH_SHOW(found));
}

static conch_status pass(conch_json_cursor *cursor, char mark, const char *what) {
  int next;
  CONCH_TRY(conch_json_cursor_look(cursor, &next));
  if (next != mark) return expected(cursor, what);
  advance(cursor, 1);
  return CONCH_OK;
}

conch_status conch_json_cursor_enter(conch_json_cursor *cursor, char opening) {
  cursor->started = false;
  return pass(cursor, opening, opening == '[' ? "an array" : "an object");
}

conch_status conch_json_cursor_next(conch_json_cursor *cursor, char closing, bool *out_more) {
  int next;
  CONCH_TRY(conch_json_cursor_look(cursor, &next));
  bool started = cursor->started;
  cursor->started = true;
  *out_more = next != closing;
  if (!*out_more) advance(cursor, 1);
  if (!*out_more || !started) return CONCH_OK;
  CONCH_TRY(pass(cursor, ',', closing == ']' ? "',' or ']'" : "',' or '}'"));
  return conch_json_cursor_look(cursor, &next);
}

conch_status conch_json_cursor_take(conch_json_cursor *cursor, conch_bytes *out) {
  CONCH_TRY(conch_json_cursor_look(cursor, &(int){0}));
  conch_json_place start = cursor->place;
  frame value = {0};
  for (conch_text window; !value.done;) {
    CONCH_TRY(conch_source_peek(cursor->source, 1, &window));
    if (!window.size) break;
    size_t count = scan(&value, window);
    if (out) conch_bytes_append(out, window.data, count);
    advance(cursor, count);
    if (out && cursor->place.offset - start.offset > CONCH_LARGEST_ENTRY) {
      return conch_fail(CONCH_RESOURCE_EXHAUSTED, "line %" PRId64 ": an entry is larger than 1 GiB",
                        start.line);
    }
  }
  cursor->place.line += value.lines;
  if (value.depth || value.in_string) {
    return conch_invalid("line %" PRId64 ": the file ends within the value that starts here",
                         start.line);
  }
  if (cursor->place.offset == start.offset) return expected(cursor, "a value");
  return out ? conch_bytes_status(out) : CONCH_OK;
}

conch_status conch_json_cursor_key(conch_json_cursor *cursor, conch_arena *arena,
                                   conch_text *out_key) {
  int next;
  CONCH_TRY(conch_json_cursor_look(cursor, &next));
  if (next != '"') return expected(cursor, "a key in double quotes");
  conch_bytes raw = {0};
  conch_status status = conch_json_cursor_take(cursor, &raw);
  conch_text copy = conch_arena_copy_text(arena, conch_bytes_text(&raw));
  conch_bytes_clear(&raw);
  if (status || !copy.data) return status ? status : conch_out_of_memory();
  conch_json_reader json = conch_json_read(copy, arena);
  conch_json_read_string(&json, out_key);
  CONCH_TRY(conch_json_status_on_line(&json, cursor->place.line));
  return pass(cursor, ':', "':'");
}

conch_status conch_json_cursor_expect_end(conch_json_cursor *cursor) {
  int next;
  CONCH_TRY(conch_json_cursor_look(cursor, &next));
  return next < 0 ? CONCH_OK : expected(cursor, "the end of the file");
}

conch_status conch_json_cursor_depth(conch_json_cursor *cursor, size_t *out_depth, int *out_first) {
  conch_text window;
  CONCH_TRY(conch_source_peek(cursor->source, LOOK_AHEAD, &window));
  size_t at = 0;
  for (*out_depth = 0; at < window.size && (window.data[at] == '[' || is_space(window.data[at]));
       at++) {
    *out_depth += window.data[at] == '[';
  }
  *out_first = at < window.size ? (unsigned char)window.data[at] : -1;
  return CONCH_OK;
}

conch_status conch_json_cursor_sees_second_value(conch_json_cursor *cursor, bool *out_seen) {
  CONCH_TRY(conch_json_cursor_look(cursor, &(int){0}));
  frame value = {0};
  size_t at = 0;
  for (size_t wanted = LOOK_AHEAD;; wanted *= 4) {
    conch_text window;
    CONCH_TRY(conch_source_peek(cursor->source, wanted, &window));
    if (!value.done) at += scan(&value, (conch_text){window.data + at, window.size - at});
    *out_seen = conch_text_trim((conch_text){window.data + at, window.size - at}).size;
    if (*out_seen || window.size < wanted || wanted >= LONGEST_FIRST_LINE) return CONCH_OK;
  }
}

conch_status conch_json_status_on_line(const conch_json_reader *json, int64_t first_line) {
  conch_status located = conch_json_status(json);
  if (conch_status_code(located) != CONCH_INVALID_ARGUMENT) return located;
  for (const char *at = json->start; at < json->problem_at; at++) first_line += *at == '\n';
  conch_status status =
      conch_invalid("line %" PRId64 "%s", first_line, strchr(conch_status_message(located), ':'));
  conch_status_free(located);
  return status;
}
