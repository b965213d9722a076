// Values from one element type to another. Rounding a number to a floating-point type is fine;
// anything else that would change a value is refused.
#pragma once

#include <stdint.h>

#include "base/bytes.h"
#include "tensor/dtype.h"

static inline bool conch_dtype_is_float(conch_dtype type) {
  return type == CONCH_TYPE_FP32 || type == CONCH_TYPE_FP64 || type == CONCH_TYPE_FP16 ||
         type == CONCH_TYPE_BF16;
}

// Any numeric element, exactly.
typedef struct conch_scalar {
  enum { CONCH_SCALAR_SIGNED, CONCH_SCALAR_UNSIGNED, CONCH_SCALAR_REAL } kind;
  union {
    int64_t integer;
    uint64_t natural;
    double real;
  };
} conch_scalar;

// Elements need not be aligned.
conch_scalar conch_scalar_load(conch_dtype type, const void *element);
// False if it does not fit: a fraction or NaN as an integer, or a number beyond the type's range.
bool conch_scalar_store(conch_scalar value, conch_dtype type, void *out_element);
// Returns how many were converted before one did not fit.
size_t conch_convert(conch_dtype from, const void *values, size_t count, conch_dtype to,
                     void *out_values);

// Reads a number as conch_scan_double does, rounding once. False if the text is not all a number,
// or that does not fit; as for the trainers, what is too large for a float becomes an infinity.
bool conch_element_parse(conch_text text, conch_dtype type, void *out_element);
// Writes the shortest text that reads back the same, as conch_print_double does.
char *conch_element_print(char *room, conch_dtype type, const void *element);
// Appends an element of a BYTES column.
void conch_element_append_string(conch_bytes *values, conch_text string);
