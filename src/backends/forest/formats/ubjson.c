// A value is a one-letter mark and then big-endian bytes. A length is itself a marked integer.
//
//   { L 0..03 k e y  [ $ d # L 0..02  ....  ....  }      {"key": [x, y]}
//     length  name     type  count    float float        a counted container has no closing mark
#include "backends/forest/formats/ubjson.h"

#include <string.h>

static const char cut_short[] = "the file is cut short";

conch_ubjson_reader conch_ubjson_read(conch_text bytes) {
  return (conch_ubjson_reader){
      .at = bytes.data, .end = bytes.data + bytes.size, .start = bytes.data};
}

conch_status conch_ubjson_status(const conch_ubjson_reader *reader) {
  if (!reader->problem) return CONCH_OK;
  return conch_invalid("byte %td: %s", reader->problem_at - reader->start, reader->problem);
}

bool conch_ubjson_reject(conch_ubjson_reader *reader, const char *problem) {
  if (!reader->problem) {
    reader->problem = problem;
    reader->problem_at = reader->at;
  }
  reader->at = reader->end;
  return false;
}

static const char *take(conch_ubjson_reader *reader, uint64_t size) {
  if (size > (uint64_t)(reader->end - reader->at)) {
    conch_ubjson_reject(reader, cut_short);
    return NULL;
  }
  reader->at += size;
  return reader->at - size;
}

static bool take_if(conch_ubjson_reader *reader, char mark) {
  if (reader->at == reader->end || *reader->at != mark) return false;
  reader->at++;
  return true;
}

// Zero after an error.
static uint64_t take_big_endian(conch_ubjson_reader *reader, size_t size) {
  const char *bytes = take(reader, size);
  if (reader->problem) return 0;
  uint64_t value = 0;
  for (size_t i = 0; i < size; i++) value = value << 8 | (uint8_t)bytes[i];
  return value;
}

static char take_mark(conch_ubjson_reader *reader) {
  return (char)take_big_endian(reader, 1);
}

static char take_value_mark(conch_ubjson_reader *reader) {
  char type = reader->open[reader->depth].type;
  if (type) return type;
  return take_mark(reader);
}

// The bytes of a number with this mark, or 0 if it marks something else.
static size_t number_size(char mark) {
  switch (mark) {
  case 'i':
  case 'U': return 1;
  case 'I': return 2;
  case 'l':
  case 'd': return 4;
  case 'L':
  case 'D': return 8;
  default: return 0;
  }
}

static int64_t take_integer(conch_ubjson_reader *reader, char mark) {
  switch (mark) {
  case 'i': return (int8_t)take_big_endian(reader, 1);
  case 'U': return (int64_t)take_big_endian(reader, 1);
  case 'I': return (int16_t)take_big_endian(reader, 2);
  case 'l': return (int32_t)take_big_endian(reader, 4);
  case 'L': return (int64_t)take_big_endian(reader, 8);
  default: return conch_ubjson_reject(reader, "expected an integer");
  }
}

// Whatever is counted takes at least a byte, so no count can exceed what is left.
static int64_t take_count(conch_ubjson_reader *reader) {
  int64_t count = take_integer(reader, take_mark(reader));
  if (count < 0) return conch_ubjson_reject(reader, "a length is negative");
  if (count > reader->end - reader->at) return conch_ubjson_reject(reader, cut_short);
  return count;
}

static bool take_string(conch_ubjson_reader *reader, conch_text *out_string) {
  size_t size = (size_t)take_count(reader);
  *out_string = (conch_text){take(reader, size), size};
  return !reader->problem;
}

// After the opening mark.
static bool enter(conch_ubjson_reader *reader, bool is_array) {
  if (reader->depth == CONCH_UBJSON_MAX_DEPTH) {
    return conch_ubjson_reject(reader, "values are nested too deeply");
  }
  conch_ubjson_container container = {.left = -1};
  if (is_array && take_if(reader, '$')) {
    container.type = take_mark(reader);
    if (!number_size(container.type) && container.type != 'S') {
      return conch_ubjson_reject(reader, "expected an array of numbers or strings");
    }
    if (take_mark(reader) != '#') return conch_ubjson_reject(reader, "expected a count");
    container.left = take_count(reader);
  } else if (take_if(reader, '#')) {
    container.left = take_count(reader);
  }
  reader->open[++reader->depth] = container;
  return !reader->problem;
}

bool conch_ubjson_enter_object(conch_ubjson_reader *reader) {
  if (take_value_mark(reader) != '{') return conch_ubjson_reject(reader, "expected an object");
  return enter(reader, false);
}

bool conch_ubjson_enter_array(conch_ubjson_reader *reader) {
  if (take_value_mark(reader) != '[') return conch_ubjson_reject(reader, "expected an array");
  return enter(reader, true);
}

static bool next(conch_ubjson_reader *reader, char closing_mark) {
  if (reader->problem) return false;
  conch_ubjson_container *container = &reader->open[reader->depth];
  bool more = container->left < 0 ? !take_if(reader, closing_mark) : container->left-- > 0;
  if (!more) reader->depth--;
  return more;
}

bool conch_ubjson_next_member(conch_ubjson_reader *reader, conch_text *out_key) {
  *out_key = (conch_text){0};
  return next(reader, '}') && take_string(reader, out_key);
}

bool conch_ubjson_next_item(conch_ubjson_reader *reader) {
  return next(reader, ']');
}

bool conch_ubjson_read_string(conch_ubjson_reader *reader, conch_text *out_string) {
  *out_string = (conch_text){0};
  if (take_value_mark(reader) != 'S') return conch_ubjson_reject(reader, "expected a string");
  return take_string(reader, out_string);
}

bool conch_ubjson_read_integer(conch_ubjson_reader *reader, int64_t *out_value) {
  char mark = take_value_mark(reader);
  *out_value = mark == 'T' || mark == 'F' ? mark == 'T' : take_integer(reader, mark);
  return !reader->problem;
}

bool conch_ubjson_read_float(conch_ubjson_reader *reader, float *out_value) {
  char mark = take_value_mark(reader);
  if (mark == 'd') {
    uint32_t bits = (uint32_t)take_big_endian(reader, 4);
    memcpy(out_value, &bits, sizeof(bits));
  } else if (mark == 'D') {
    uint64_t bits = take_big_endian(reader, 8);
    double value;
    memcpy(&value, &bits, sizeof(bits));
    *out_value = (float)value;
  } else {
    if (!number_size(mark)) conch_ubjson_reject(reader, "expected a number");
    *out_value = (float)take_integer(reader, mark);
  }
  return !reader->problem;
}

// The recursion is as shallow as CONCH_UBJSON_MAX_DEPTH.
static void skip(conch_ubjson_reader *reader) {
  char mark = take_value_mark(reader);
  conch_text text;
  if (mark == '{' && enter(reader, false)) {
    while (conch_ubjson_next_member(reader, &text)) skip(reader);
  } else if (mark == '[' && enter(reader, true)) {
    conch_ubjson_container *array = &reader->open[reader->depth];
    size_t size = number_size(array->type);
    if (size) {
      take(reader, (uint64_t)array->left * size);
      array->left = 0;
    }
    while (conch_ubjson_next_item(reader)) skip(reader);
  } else if (mark == 'S' || mark == 'H') {
    take_string(reader, &text);
  } else if (number_size(mark) || mark == 'C') {
    take(reader, mark == 'C' ? 1 : number_size(mark));
  } else if (mark != 'T' && mark != 'F' && mark != 'Z') {
    conch_ubjson_reject(reader, "expected a value");
  }
}

bool conch_ubjson_read_raw(conch_ubjson_reader *reader, conch_text *out_bytes) {
  const char *start = reader->at;
  skip(reader);
  *out_bytes = (conch_text){start, (size_t)(reader->at - start)};
  return !reader->problem;
}
