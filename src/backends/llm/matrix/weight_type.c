#include "backends/llm/matrix/weight_type.h"

#include "backends/llm/matrix/layout.h"

static const struct {
  const char *name;
  bool is_supported;
} types[] = {
    {"F32", true},  {"F16", true},    {"Q4_0", true}, {"Q4_1", true},   {"Q4_2"},    {"Q4_3"},
    {"Q5_0", true}, {"Q5_1", true},   {"Q8_0", true}, {"Q8_1"},         {"Q2_K"},    {"Q3_K"},
    {"Q4_K", true}, {"Q5_K", true},   {"Q6_K", true}, {"Q8_K"},         {"IQ2_XXS"}, {"IQ2_XS"},
    {"IQ3_XXS"},    {"IQ1_S"},        {"IQ4_NL"},     {"IQ3_S"},        {"IQ2_S"},   {"IQ4_XS"},
    {"I8"},         {"I16"},          {"I32"},        {"I64"},          {"F64"},     {"IQ1_M"},
    {"BF16", true}, [34] = {"TQ1_0"}, {"TQ2_0"},      [39] = {"MXFP4"}, {"NVFP4"},   {"Q1_0"},
};

conch_status conch_weight_type_from_gguf(uint32_t number, conch_weight_type *out_type) {
#define SUPPORTED "conch reads F32, F16, BF16, Q8_0, Q4_0, Q4_1, Q5_0, Q5_1, Q4_K, Q5_K and Q6_K"
  if (number >= CONCH_COUNT_OF(types) || !types[number].name) {
    return conch_fail(CONCH_UNSUPPORTED, "type %u is unknown; " SUPPORTED, number);
  }
  if (!types[number].is_supported) {
    return conch_fail(CONCH_UNSUPPORTED, "type %s is not supported; " SUPPORTED,
                      types[number].name);
  }
#undef SUPPORTED
  *out_type = number;
  return CONCH_OK;
}

const char *conch_weight_type_name(conch_weight_type type) {
  return types[type].name;
}

size_t conch_weight_block_values(conch_weight_type type) {
  size_t groups = conch_layout_of(type).groups;
  return groups ? groups * CONCH_GROUP_VALUES : 1;
}

size_t conch_weight_bytes(conch_weight_type type, size_t count) {
  size_t block_bytes = conch_layout_block_bytes(conch_layout_of(type)) / CONCH_MATRIX_TILE_ROWS;
  return count / conch_weight_block_values(type) * block_bytes;
}

conch_weight_type conch_weight_type_narrowed(conch_weight_type source, conch_weight_type wanted,
                                             size_t columns) {
  if (columns % conch_weight_block_values(wanted)) return source;
  return conch_weight_bytes(wanted, columns) < conch_weight_bytes(source, columns) ? wanted
                                                                                   : source;
}
