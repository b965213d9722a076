// One way to pull values from JSON and from UBJSON, so that one reader serves both. As with either,
// the first error sticks, and ends every loop.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "backends/forest/formats/numbers.h"
#include "backends/forest/formats/ubjson.h"
#include "base/arena.h"
#include "base/status.h"
#include "base/text.h"
#include "codec/json_reader.h"

typedef struct conch_document {
  bool is_binary;
  bool lacked_memory;
  union {
    conch_json_reader json;
    conch_ubjson_reader ubjson;
  };
} conch_document;

// `arena` is for strings with escapes.
conch_document conch_document_open(conch_text content, bool is_binary, conch_arena *arena);
CONCH_MUST_USE conch_status conch_document_status(const conch_document *document);
// The same, after checking that nothing is left.
CONCH_MUST_USE conch_status conch_document_finish(conch_document *document);

bool conch_document_enter_object(conch_document *document);
bool conch_document_enter_array(conch_document *document);
bool conch_document_next_member(conch_document *document, conch_text *out_key);
bool conch_document_next_item(conch_document *document);

// Empty after an error.
conch_text conch_document_read_string(conch_document *document);
// Passes over a value, and gives it as a document's content.
conch_text conch_document_skip(conch_document *document);
// These replace `out_numbers` with an array. True and false are the integers 1 and 0.
void conch_document_read_integers(conch_document *document, conch_numbers *out_numbers);
void conch_document_read_floats(conch_document *document, conch_numbers *out_numbers);
