#include "files/npy_header.h"

#include <inttypes.h>
#include <stdio.h>

#include "codec/number.h"
#include "files/spec.h"

enum { LONGEST_HEADER = 1 << 20, HEADER_ALIGNMENT = 64, FIRST_AXIS_DIGITS = 21 };

static const char kinds[CONCH_TYPE_COUNT + 1] = "?buuuuiiiifffSf";

conch_dtype conch_npy_header_type(const conch_npy_header *header) {
  if (header->kind == 'S' || header->kind == 'U') return CONCH_TYPE_BYTES;
  if (header->kind == 'f' && header->item_size == sizeof(long double)) return CONCH_TYPE_FP64;
  for (conch_dtype type = CONCH_TYPE_BOOL; type <= CONCH_TYPE_FP64; type++) {
    if (kinds[type] == header->kind && conch_dtype_size(type) == header->item_size) return type;
  }
  return CONCH_TYPE_INVALID;
}

void conch_npy_header_set_type(conch_npy_header *header, conch_dtype type) {
  header->kind = kinds[type];
  header->item_size = conch_dtype_size(type == CONCH_TYPE_BF16 ? CONCH_TYPE_FP32 : type);
}

static bool take(conch_text *rest, const char *word) {
  *rest = conch_text_trim(*rest);
  if (!conch_text_starts_with(*rest, word)) return false;
  *rest = (conch_text){rest->data + strlen(word), rest->size - strlen(word)};
  return true;
}

static bool take_string(conch_text *rest, conch_text *out_string) {
  char quote = take(rest, "'") ? '\'' : take(rest, "\"") ? '"' : '\0';
  if (quote) *out_string = conch_text_cut(rest, quote);
  return quote;
}

static bool take_shape(conch_text *rest, conch_npy_header *header) {
  if (!take(rest, "(")) return false;
  for (header->rank = 0; !take(rest, ")"); take(rest, ",")) {
    conch_text digits = {rest->data, 0};
    while (digits.size < rest->size && (unsigned)(rest->data[digits.size] - '0') < 10) {
      digits.size++;
    }
    if (header->rank == CONCH_MAX_RANK) return false;
    if (!conch_parse_int64(digits, &header->shape[header->rank++])) return false;
    *rest = (conch_text){rest->data + digits.size, rest->size - digits.size};
    take(rest, "L");  // Python 2's long integers
  }
  return true;
}

static conch_status parse_descr(conch_text descr, conch_npy_header *header) {
  conch_text rest = descr;
  header->big_endian = take(&rest, ">");
  if (!header->big_endian && !take(&rest, "<") && !take(&rest, "|")) take(&rest, "=");
  if (take(&rest, "O")) {
    return conch_fail(CONCH_UNSUPPORTED,
                      "holds pickled Python objects, which conch never loads; convert the array "
                      "with .astype(float) or .astype(str) before saving");
  }
  uint64_t size;
  if (rest.size && conch_parse_uint64((conch_text){rest.data + 1, rest.size - 1}, &size) &&
      size <= CONCH_LARGEST_ENTRY) {
    header->kind = rest.data[0];
    header->item_size = size * (header->kind == 'U' ? 4 : 1);
    if (conch_npy_header_type(header)) return CONCH_OK;
  }
  return conch_fail(CONCH_UNSUPPORTED,
                    "has the dtype '%.*s', which is neither real numbers nor strings",
                    CONCH_SHOW(descr));
}

static conch_status damaged(void) {
  return conch_invalid("the .npy header is damaged");
}

static conch_status parse_dict(conch_text rest, conch_npy_header *header) {
  conch_text key, descr = {0};
  bool has_order = false, has_shape = false;
  if (!take(&rest, "{")) return damaged();
  for (; !take(&rest, "}"); take(&rest, ",")) {
    if (!take_string(&rest, &key) || !take(&rest, ":")) return damaged();
    bool understood = false;
    if (conch_text_is(key, "descr") && take(&rest, "[")) {
      return conch_fail(CONCH_UNSUPPORTED,
                        "is a structured array; save a plain one, such as "
                        "numpy.lib.recfunctions.structured_to_unstructured gives");
    } else if (conch_text_is(key, "descr")) {
      understood = take_string(&rest, &descr);
    } else if (conch_text_is(key, "fortran_order")) {
      header->fortran_order = take(&rest, "True");
      understood = has_order = header->fortran_order || take(&rest, "False");
    } else if (conch_text_is(key, "shape")) {
      understood = has_shape = take_shape(&rest, header);
    }
    if (!understood) return damaged();
  }
  return has_order && has_shape && descr.size ? parse_descr(descr, header) : damaged();
}

// With empty axes counted as 1, so that no part of the shape can overflow either.
static bool size_overflows(const conch_npy_header *header) {
  int64_t bytes = (int64_t)header->item_size + 8;
  for (size_t i = 0; i < header->rank; i++) {
    if (__builtin_mul_overflow(bytes, CONCH_MAX(header->shape[i], 1), &bytes)) return true;
  }
  return false;
}

conch_status conch_npy_header_read(conch_source *source, conch_npy_header *out_header) {
  *out_header = (conch_npy_header){0};
  unsigned char start[8];
  CONCH_TRY(conch_source_read(source, start, sizeof(start)));
  if (memcmp(start, CONCH_NPY_MAGIC, 6) != 0) return conch_invalid("is not an .npy array");
  if (start[6] < 1 || start[6] > 3) {
    return conch_fail(CONCH_UNSUPPORTED, "is .npy version %d; conch reads 1 to 3", start[6]);
  }
  uint32_t length = 0;
  CONCH_TRY(conch_source_read(source, &length, start[6] == 1 ? 2 : 4));
  if (length > LONGEST_HEADER) return damaged();
  conch_text window;
  CONCH_TRY(conch_source_peek(source, length, &window));
  if (window.size < length) return conch_invalid("the file is cut short");
  CONCH_TRY(parse_dict((conch_text){window.data, length}, out_header));
  conch_source_skip(source, length);
  if (!size_overflows(out_header)) return CONCH_OK;
  return conch_invalid("the shape %s is too large",
                       conch_shape_show(out_header->shape, out_header->rank).text);
}

void conch_npy_header_write(const conch_npy_header *header, conch_bytes *out) {
  size_t start = out->size;
  conch_bytes_append(out, CONCH_NPY_MAGIC "\1\0\0\0", 10);
  bool ordered = header->kind != 'S' && header->item_size > 1;
  conch_bytes_printf(out, "{'descr': '%c%c%zu', 'fortran_order': False, 'shape': (",
                     ordered ? '<' : '|', header->kind,
                     header->item_size / (header->kind == 'U' ? 4 : 1));
  for (size_t i = 0; i < header->rank; i++) {
    conch_bytes_printf(out, "%s%" PRId64, i ? ", " : "", header->shape[i]);
  }
  int spare =
      header->rank ? FIRST_AXIS_DIGITS - snprintf(NULL, 0, "%" PRId64, header->shape[0]) : 0;
  conch_bytes_printf(out, "%s), }%*s", header->rank == 1 ? "," : "", spare, "");
  int padding = HEADER_ALIGNMENT - (int)((out->size - start + 1) % HEADER_ALIGNMENT);
  conch_bytes_printf(out, "%*s\n", padding, "");
  uint16_t length = (uint16_t)(out->size - start - 10);
  if (!out->failed) memcpy(out->data + start + 8, &length, sizeof(length));
}
