// What the parts of an inference mean, however they travel. Only for this folder.
#pragma once

#include "protocol/infer.h"

// The parameters that the protocol defines go to their place in the request or its form; the others
// are added for the back end.
conch_status conch_infer_take_parameter(const conch_parameter *parameter, conch_request *request,
                                        conch_infer_form *form);

// The parameters of the output that was added to the request last, and then the end of them.
conch_status conch_infer_take_output_parameter(const conch_parameter *parameter, conch_span *span,
                                               conch_output_form *output);
conch_status conch_infer_end_output(conch_span *span, conch_request *request,
                                    conch_infer_form *form);

conch_status conch_infer_parameter_as_count(const conch_parameter *parameter, uint64_t *out_value);

// Gives a column its type and a copy of its shape, and counts its elements.
conch_status conch_infer_describe_tensor(conch_text datatype, const int64_t *shape, size_t rank,
                                         conch_arena *arena, conch_column *column,
                                         size_t *out_count);

CONCH_FAILURE conch_status conch_infer_too_many_tensors(void);
CONCH_FAILURE conch_status conch_infer_too_many_dimensions(void);
CONCH_FAILURE conch_status conch_infer_wrong_count(const conch_column *input, size_t expected,
                                                   size_t given);

// Whether the wire can carry the response's outputs.
conch_status conch_infer_check_outputs(const conch_response *response);

bool conch_infer_wants_origin(const conch_response *response);

// These two write the low `size` bytes of an integer, and say whether it fitted.
static inline bool conch_store_unsigned(uint64_t value, size_t size, char *destination) {
  switch (size) {
  case 1: *destination = (char)value; return value <= UINT8_MAX;
  case 2: memcpy(destination, &value, 2); return value <= UINT16_MAX;
  case 4: memcpy(destination, &value, 4); return value <= UINT32_MAX;
  default: memcpy(destination, &value, 8); return true;
  }
}

static inline bool conch_store_signed(int64_t value, size_t size, char *destination) {
  conch_store_unsigned((uint64_t)value, size, destination);
  int64_t above = value >> (8 * size - 1);
  return above == 0 || above == -1;
}

static inline bool conch_dtype_is_signed_integer(conch_dtype type) {
  return type >= CONCH_TYPE_INT8 && type <= CONCH_TYPE_INT64;
}
