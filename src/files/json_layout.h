// Where a JSON file keeps its entries. Each way comes down to feeds, which give a value per entry:
//
//   [[1,2],[3,4]]   [{"a":1,"b":2},...]   and those values as lines     one feed
//   {"x": [[1,2],[3,4]], "y": [5,6]}                                    a feed per tensor
//   {"inputs": [{"name": "x", "shape": [2,2], "data": [1,2,3,4]}]}      the same, two items each
//   {"a": [1,3], "b": [2,4]}                                            one feed of two cursors
#pragma once

#include "files/json_cursor.h"
#include "files/reader_format.h"

typedef enum conch_json_feed_kind {
  CONCH_JSON_FEED_LINES,  // values, one after another
  CONCH_JSON_FEED_ITEMS,  // an array's items
  CONCH_JSON_FEED_ONE,    // a single value
} conch_json_feed_kind;

typedef struct conch_json_feed {
  conch_json_feed_kind kind;
  const conch_tensor_spec *spec;  // NULL if it gives records of several tensors
  conch_dtype type;
  conch_json_cursor *cursors;
  size_t cursor_count;
  int64_t group;  // if not 0, an entry is an array of this many items from each cursor
  bool ends_file, ended;

  // What a KServe request says.
  bool declared;
  int64_t entries, entry_shape[CONCH_MAX_RANK];
} conch_json_feed;

typedef struct conch_json_layout {
  conch_json_feed *feeds;
  size_t feed_count;
  conch_source *pinned;  // the file, when feeds read it in several places
} conch_json_layout;

// Takes the reader's source. Close the layout even after a failure.
conch_status conch_json_layout_find(conch_reader *reader, conch_json_layout *out_layout);
void conch_json_layout_close(conch_json_layout *layout);
