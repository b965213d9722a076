#include "tensor/dtype.h"

static const char *const names[CONCH_TYPE_COUNT] = {"INVALID", "BOOL", "UINT8", "UINT16", "UINT32",
                                                    "UINT64",  "INT8", "INT16", "INT32",  "INT64",
                                                    "FP16",    "FP32", "FP64",  "BYTES",  "BF16"};

const char *conch_dtype_name(conch_dtype type) {
  return names[(unsigned)type < CONCH_TYPE_COUNT ? type : CONCH_TYPE_INVALID];
}

conch_dtype conch_dtype_parse(conch_text name) {
  for (int type = CONCH_TYPE_COUNT - 1; type > CONCH_TYPE_INVALID; type--) {
    if (conch_text_is(name, names[type])) return (conch_dtype)type;
  }
  return CONCH_TYPE_INVALID;
}
