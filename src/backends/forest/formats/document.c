#include "backends/forest/formats/document.h"

conch_document conch_document_open(conch_text content, bool is_binary, conch_arena *arena) {
  if (is_binary) return (conch_document){.is_binary = true, .ubjson = conch_ubjson_read(content)};
  return (conch_document){.json = conch_json_read(content, arena)};
}

conch_status conch_document_status(const conch_document *document) {
  if (document->lacked_memory) return conch_out_of_memory();
  if (document->is_binary) return conch_ubjson_status(&document->ubjson);
  return conch_json_status(&document->json);
}

conch_status conch_document_finish(conch_document *document) {
  CONCH_TRY(conch_document_status(document));
  if (!document->is_binary) return conch_json_finish(&document->json);
  if (document->ubjson.at != document->ubjson.end) {
    conch_ubjson_reject(&document->ubjson, "expected the end of the file");
  }
  return conch_ubjson_status(&document->ubjson);
}

static void reject(conch_document *document, const char *problem) {
  if (document->is_binary) {
    conch_ubjson_reject(&document->ubjson, problem);
  } else {
    conch_json_reject(&document->json, problem);
  }
}

bool conch_document_enter_object(conch_document *document) {
  return document->is_binary ? conch_ubjson_enter_object(&document->ubjson)
                             : conch_json_enter_object(&document->json);
}

bool conch_document_enter_array(conch_document *document) {
  return document->is_binary ? conch_ubjson_enter_array(&document->ubjson)
                             : conch_json_enter_array(&document->json);
}

bool conch_document_next_member(conch_document *document, conch_text *out_key) {
  return document->is_binary ? conch_ubjson_next_member(&document->ubjson, out_key)
                             : conch_json_next_member(&document->json, out_key);
}

bool conch_document_next_item(conch_document *document) {
  return document->is_binary ? conch_ubjson_next_item(&document->ubjson)
                             : conch_json_next_item(&document->json);
}

conch_text conch_document_read_string(conch_document *document) {
  conch_text string;
  bool read = document->is_binary ? conch_ubjson_read_string(&document->ubjson, &string)
                                  : conch_json_read_string(&document->json, &string);
  return read ? string : (conch_text){0};
}

conch_text conch_document_skip(conch_document *document) {
  conch_text raw;
  bool read = document->is_binary ? conch_ubjson_read_raw(&document->ubjson, &raw)
                                  : conch_json_read_raw(&document->json, &raw);
  return read ? raw : (conch_text){0};
}

static int64_t read_integer(conch_document *document) {
  int64_t value;
  if (document->is_binary) {
    conch_ubjson_read_integer(&document->ubjson, &value);
  } else if (conch_json_peek(&document->json) == CONCH_JSON_BOOL) {
    bool truth;
    conch_json_read_bool(&document->json, &truth);
    value = truth;
  } else {
    conch_json_read_int64(&document->json, &value);
  }
  if (conch_fits_32_bits(value)) return value;
  reject(document, "the integer before this is too large");
  return 0;
}

static float read_float(conch_document *document) {
  float value;
  if (document->is_binary) {
    conch_ubjson_read_float(&document->ubjson, &value);
  } else {
    conch_json_read_float(&document->json, &value);
  }
  return value;
}

static void read_numbers(conch_document *document, bool integers, conch_numbers *out_numbers) {
  out_numbers->count = 0;
  conch_document_enter_array(document);
  while (conch_document_next_item(document)) {
    double value = integers ? (double)read_integer(document) : read_float(document);
    if (!conch_numbers_append(out_numbers, value)) {
      document->lacked_memory = true;
      reject(document, "out of memory");
    }
  }
}

void conch_document_read_integers(conch_document *document, conch_numbers *out_numbers) {
  read_numbers(document, true, out_numbers);
}

void conch_document_read_floats(conch_document *document, conch_numbers *out_numbers) {
  read_numbers(document, false, out_numbers);
}
