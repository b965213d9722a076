// A place in JSON text that is too large to hold. It finds where values end, by their brackets and
// quotes; codec/json_reader.h then checks and reads those that are wanted.
#pragma once

#include "base/arena.h"
#include "base/bytes.h"
#include "codec/json_reader.h"
#include "files/source.h"

typedef struct conch_json_place {
  int64_t offset, line;
} conch_json_place;

typedef struct conch_json_cursor {
  conch_source *source;  // owned, so close it
  conch_json_place place;
  bool started;  // within the array or object last entered
} conch_json_cursor;

conch_status conch_json_cursor_open(conch_region text, conch_json_place place,
                                    conch_json_cursor *out_cursor);

// Passes white space, and gives the next character, or -1 at the end.
conch_status conch_json_cursor_look(conch_json_cursor *cursor, int *out_next);
// Passes `opening`, which is '[' or '{'.
conch_status conch_json_cursor_enter(conch_json_cursor *cursor, char opening);
// Moves to the next item or key, or else past `closing`.
conch_status conch_json_cursor_next(conch_json_cursor *cursor, char closing, bool *out_more);
// Passes the key that the cursor is at, and its colon.
conch_status conch_json_cursor_key(conch_json_cursor *cursor, conch_arena *arena,
                                   conch_text *out_key);
// Passes a value, and appends it to `out` unless that is NULL.
conch_status conch_json_cursor_take(conch_json_cursor *cursor, conch_bytes *out);
conch_status conch_json_cursor_expect_end(conch_json_cursor *cursor);

// Without moving: how many arrays open at the cursor, and the character after them.
conch_status conch_json_cursor_depth(conch_json_cursor *cursor, size_t *out_depth, int *out_first);
// Without moving: whether another value follows the one at the cursor, if that is under 16 MiB.
conch_status conch_json_cursor_sees_second_value(conch_json_cursor *cursor, bool *out_seen);

// The error of a reader whose text was taken from `first_line` on, placed within the whole file.
conch_status conch_json_status_on_line(const conch_json_reader *json, int64_t first_line);
