#include "codec/decimal.h"
#include "codec/number.h"

// Removes a sign, and says whether it was a minus.
static inline bool take_sign(conch_text *text) {
  if (text->size == 0) return false;
  bool negative = text->data[0] == '-', present = negative | (text->data[0] == '+');
  text->data += present;
  text->size -= present;
  return negative;
}

static bool parse_magnitude(conch_text text, uint64_t *out_value) {
  uint64_t value = 0;
  for (size_t i = 0; i < text.size; i++) {
    if (!conch_is_digit(text.data[i]) || __builtin_mul_overflow(value, 10, &value) ||
        __builtin_add_overflow(value, text.data[i] - '0', &value)) {
      return false;
    }
  }
  *out_value = value;
  return text.size > 0;
}

bool conch_parse_uint64(conch_text text, uint64_t *out_value) {
  bool negative = take_sign(&text);
  uint64_t magnitude;
  bool fits = parse_magnitude(text, &magnitude) && (!negative || magnitude == 0);
  *out_value = fits ? magnitude : 0;
  return fits;
}

bool conch_parse_int64(conch_text text, int64_t *out_value) {
  bool negative = take_sign(&text);
  uint64_t magnitude;
  bool fits = parse_magnitude(text, &magnitude) && magnitude <= (uint64_t)INT64_MAX + negative;
  *out_value = fits ? (int64_t)(negative ? 0 - magnitude : magnitude) : 0;
  return fits;
}

static bool starts_with_word(conch_text text, const char *word) {
  size_t size = strlen(word);
  return text.size >= size && conch_text_is_caseless((conch_text){text.data, size}, word);
}

CONCH_ALWAYS_INLINE size_t scan(conch_text text, char point, conch_float_format format,
                                uint64_t *out_bits) {
  *out_bits = 0;
  if (text.size == 0) return 0;
  const char *start = text.data;
  uint64_t sign = take_sign(&text) * conch_format_sign(format);
  conch_decimal decimal;
  const char *end = conch_decimal_scan(text.data, text.data + text.size, point, false, &decimal);
  if (CONCH_LIKELY(end)) {
    *out_bits = sign | conch_decimal_round(&decimal, format);
  } else if (starts_with_word(text, "nan")) {
    *out_bits = conch_format_nan(format);
    end = text.data + 3;
  } else if (starts_with_word(text, "inf")) {
    *out_bits = sign | conch_format_infinity(format);
    end = text.data + (starts_with_word(text, "infinity") ? 8 : 3);
  }
  return end ? (size_t)(end - start) : 0;
}

size_t conch_scan_float(conch_text text, char point, float *out_value) {
  uint64_t bits;
  size_t size = scan(text, point, CONCH_BINARY32, &bits);
  conch_float_store(bits, out_value);
  return size;
}

size_t conch_scan_double(conch_text text, char point, double *out_value) {
  uint64_t bits;
  size_t size = scan(text, point, CONCH_BINARY64, &bits);
  memcpy(out_value, &bits, sizeof bits);
  return size;
}

bool conch_parse_float(conch_text text, float *out_value) {
  if (conch_scan_float(text, '.', out_value) == text.size) return text.size > 0;
  *out_value = 0;
  return false;
}

bool conch_parse_double(conch_text text, double *out_value) {
  if (conch_scan_double(text, '.', out_value) == text.size) return text.size > 0;
  *out_value = 0;
  return false;
}
