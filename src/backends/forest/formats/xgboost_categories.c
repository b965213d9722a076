#include "backends/forest/formats/xgboost_categories.h"

#include "codec/json_writer.h"

typedef enum member { OFFSETS, VALUES, MEMBER_COUNT } member;

// Strings are their bytes end to end, with offsets. Anything else is integers.
static void write_feature(const conch_numbers *members, conch_json_writer *json) {
  const conch_numbers *offsets = &members[OFFSETS], *values = &members[VALUES];
  conch_bytes text = {0};
  conch_json_begin_array(json);
  for (size_t i = 0; !offsets->count && i < values->count; i++)
    conch_json_write_int64(json, (int64_t)values->items[i]);
  for (size_t i = 1, at = 0; i < offsets->count; i++) {
    for (text.size = 0; at < values->count && (double)at < offsets->items[i]; at++)
      conch_bytes_append_char(&text, (char)(int64_t)values->items[at]);
    conch_json_write_text(json, conch_bytes_text(&text));
  }
  conch_json_end_array(json);
  json->out->failed |= text.failed;
  conch_bytes_clear(&text);
}

conch_status conch_xgboost_read_categories(conch_document *document, conch_forest *forest) {
  conch_numbers members[MEMBER_COUNT] = {0};
  conch_bytes text = {0};
  conch_json_writer json = {.out = &text};
  bool has_any = false;
  conch_json_begin_object(&json);
  conch_json_key(&json, "by_feature");
  conch_json_begin_array(&json);
  for (conch_document_enter_array(document); conch_document_next_item(document);) {
    members[OFFSETS].count = members[VALUES].count = 0;
    conch_document_enter_object(document);
    for (conch_text key; conch_document_next_member(document, &key);) {
      if (conch_text_is(key, "offsets") || conch_text_is(key, "values")) {
        conch_document_read_integers(document, &members[key.data[0] == 'v']);
      } else {
        conch_document_skip(document);
      }
    }
    write_feature(members, &json);
    has_any |= members[VALUES].count > 0;
  }
  conch_json_end_array(&json);
  conch_json_end_object(&json);
  conch_status status = conch_document_status(document);
  if (!status) status = conch_bytes_status(&text);
  if (!status && has_any) {
    forest->category_names = conch_arena_copy_text(&forest->arena, conch_bytes_text(&text));
    if (!forest->category_names.data) status = conch_out_of_memory();
  }
  conch_bytes_clear(&text);
  conch_numbers_free(members, MEMBER_COUNT);
  return status;
}
