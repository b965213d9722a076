#include "files/convert.h"

#include <math.h>

#include "codec/number.h"

typedef union any_element {
  uint8_t u8;
  uint16_t u16;
  uint32_t u32;
  uint64_t u64;
  int8_t i8;
  int16_t i16;
  int32_t i32;
  int64_t i64;
  float f32;
  double f64;
} any_element;

// With sizes that the compiler can see, these are single moves.
static void copy_element(void *to, const void *from, conch_dtype type) {
  switch (conch_dtype_size(type)) {
  case 1: memcpy(to, from, 1); break;
  case 2: memcpy(to, from, 2); break;
  case 4: memcpy(to, from, 4); break;
  default: memcpy(to, from, 8);
  }
}

static conch_scalar integer(int64_t value) {
  return (conch_scalar){CONCH_SCALAR_SIGNED, .integer = value};
}

static conch_scalar real(double value) {
  return (conch_scalar){CONCH_SCALAR_REAL, .real = value};
}

conch_scalar conch_scalar_load(conch_dtype type, const void *element) {
  any_element value = {.u64 = 0};
  copy_element(&value, element, type);
  switch (type) {
  case CONCH_TYPE_BOOL: return integer(value.u8 != 0);
  case CONCH_TYPE_UINT8: return integer(value.u8);
  case CONCH_TYPE_UINT16: return integer(value.u16);
  case CONCH_TYPE_UINT32: return integer(value.u32);
  case CONCH_TYPE_UINT64: return (conch_scalar){CONCH_SCALAR_UNSIGNED, .natural = value.u64};
  case CONCH_TYPE_INT8: return integer(value.i8);
  case CONCH_TYPE_INT16: return integer(value.i16);
  case CONCH_TYPE_INT32: return integer(value.i32);
  case CONCH_TYPE_INT64: return integer(value.i64);
  case CONCH_TYPE_FP16: return real(conch_half_to_float(value.u16));
  case CONCH_TYPE_BF16: return real(conch_bfloat16_to_float(value.u16));
  case CONCH_TYPE_FP32: return real(value.f32);
  default: return real(value.f64);
  }
}

// Says whether the result is finite.
static bool round_to_float(conch_scalar value, conch_dtype type, any_element *out) {
  bool is_signed = value.kind == CONCH_SCALAR_SIGNED, is_real = value.kind == CONCH_SCALAR_REAL;
  double wide = is_real ? value.real : is_signed ? (double)value.integer : (double)value.natural;
  switch (type) {
  case CONCH_TYPE_FP16:
    return isfinite(conch_half_to_float(out->u16 = conch_half_from_double(wide)));
  case CONCH_TYPE_BF16:
    return isfinite(conch_bfloat16_to_float(out->u16 = conch_bfloat16_from_double(wide)));
  case CONCH_TYPE_FP32:
    out->f32 = is_real ? (float)wide : is_signed ? (float)value.integer : (float)value.natural;
    return isfinite(out->f32);
  default: return isfinite(out->f64 = wide);
  }
}

static bool fit_integer(conch_scalar value, conch_dtype type, any_element *out) {
  if (value.kind == CONCH_SCALAR_REAL) {
    double number = value.real;
    if (!(number >= -0x1p63 && number < 0x1p64) || number != floor(number)) return false;
    value = number < 0 ? integer((int64_t)number)
                       : (conch_scalar){CONCH_SCALAR_UNSIGNED, .natural = (uint64_t)number};
  }
  bool has_sign = type >= CONCH_TYPE_INT8;
  uint64_t most = UINT64_MAX >> (64 - 8 * conch_dtype_size(type) + has_sign);
  out->u64 = value.natural;  // little-endian, so a narrower type is its first bytes
  if (value.kind == CONCH_SCALAR_SIGNED && value.integer < 0) return has_sign && ~out->u64 <= most;
  return value.natural <= (type == CONCH_TYPE_BOOL ? 1 : most);
}

bool conch_scalar_store(conch_scalar value, conch_dtype type, void *out_element) {
  any_element element = {.u64 = 0};
  bool fits = conch_dtype_is_float(type)
                  ? round_to_float(value, type, &element) ||
                        (value.kind == CONCH_SCALAR_REAL && !isfinite(value.real))
                  : fit_integer(value, type, &element);
  copy_element(out_element, &element, type);
  return fits;
}

size_t conch_convert(conch_dtype from, const void *values, size_t count, conch_dtype to,
                     void *out_values) {
  size_t from_size = conch_dtype_size(from), to_size = conch_dtype_size(to);
  for (size_t i = 0; i < count; i++) {
    conch_scalar value = conch_scalar_load(from, (const char *)values + i * from_size);
    if (!conch_scalar_store(value, to, (char *)out_values + i * to_size)) return i;
  }
  return count;
}

static bool parse_integer(conch_text text, conch_dtype type, any_element *out) {
  conch_scalar value = {CONCH_SCALAR_SIGNED};
  if (conch_parse_int64(text, &value.integer)) return fit_integer(value, type, out);
  value.kind = CONCH_SCALAR_UNSIGNED;
  if (conch_parse_uint64(text, &value.natural)) return fit_integer(value, type, out);
  // Spellings such as "3.0" and "1e3", as far as a double holds them exactly.
  value.kind = CONCH_SCALAR_REAL;
  return conch_parse_double(text, &value.real) && fabs(value.real) < 0x1p53 &&
         fit_integer(value, type, out);
}

bool conch_element_parse(conch_text text, conch_dtype type, void *out_element) {
  any_element element = {.u64 = 0};
  double wide;
  bool parsed;
  if (!conch_dtype_is_float(type)) {
    parsed = parse_integer(text, type, &element);
  } else if (type == CONCH_TYPE_FP32) {
    parsed = conch_parse_float(text, &element.f32);
  } else if ((parsed = conch_parse_double(text, &wide))) {
    round_to_float(real(wide), type, &element);
  }
  copy_element(out_element, &element, type);
  return parsed;
}

char *conch_element_print(char *room, conch_dtype type, const void *element) {
  conch_scalar value = conch_scalar_load(type, element);
  if (type == CONCH_TYPE_BOOL) return stpcpy(room, value.integer ? "true" : "false");
  if (value.kind == CONCH_SCALAR_SIGNED) return conch_print_int64(room, value.integer);
  if (value.kind == CONCH_SCALAR_UNSIGNED) return conch_print_uint64(room, value.natural);
  if (type == CONCH_TYPE_FP64) return conch_print_double(room, value.real);
  return conch_print_float(room, (float)value.real);
}

void conch_element_append_string(conch_bytes *values, conch_text string) {
  uint32_t size = (uint32_t)string.size;
  conch_bytes_append(values, &size, sizeof(size));
  conch_bytes_append_text(values, string);
}
