#include "protocol/typed_contents.h"

#include <inttypes.h>

#include "codec/proto_wire.h"
#include "protocol/infer_fields.h"
#include "protocol/infer_rules.h"

typedef enum field_number { NONE, BOOL, INT, INT64, UINT, UINT64, FP32, FP64, BYTES } field_number;

static const char *const field_names[] = {"",       "bool", "int",  "int64", "uint",
                                          "uint64", "fp32", "fp64", "bytes"};

static const field_number field_of_type[CONCH_TYPE_COUNT] = {
    [CONCH_TYPE_BOOL] = BOOL,   [CONCH_TYPE_UINT8] = UINT,    [CONCH_TYPE_UINT16] = UINT,
    [CONCH_TYPE_UINT32] = UINT, [CONCH_TYPE_UINT64] = UINT64, [CONCH_TYPE_INT8] = INT,
    [CONCH_TYPE_INT16] = INT,   [CONCH_TYPE_INT32] = INT,     [CONCH_TYPE_INT64] = INT64,
    [CONCH_TYPE_FP32] = FP32,   [CONCH_TYPE_FP64] = FP64,     [CONCH_TYPE_BYTES] = BYTES,
};

// Walks the runs of values: packed ones, lone numbers and elements of BYTES. Like any message,
// `contents` may come in several parts.
typedef struct run_reader {
  conch_wire_reader tensor, contents;
} run_reader;

static run_reader read_runs(conch_text tensor) {
  return (run_reader){conch_wire_read(tensor), conch_wire_read(CONCH_TEXT(""))};
}

static bool holds_values(uint32_t tag) {
  uint32_t number = tag >> 3, type = tag & 7;
  if (number > BYTES) return false;
  uint32_t lone = number == FP32   ? CONCH_WIRE_FIXED32
                  : number == FP64 ? CONCH_WIRE_FIXED64
                                   : CONCH_WIRE_VARINT;
  return type == CONCH_WIRE_BYTES || (type == lone && number != BYTES);
}

static bool next_run(run_reader *reader, conch_wire_field *out_run) {
  for (;;) {
    while (conch_wire_next(&reader->contents, out_run)) {
      if (holds_values(out_run->tag)) return true;
    }
    if (reader->contents.failed || !conch_wire_next(&reader->tensor, out_run)) return false;
    if (out_run->tag == CONCH_WIRE_TAG(CONCH_TENSOR_CONTENTS, BYTES)) {
      reader->contents = conch_wire_read(out_run->bytes);
    }
  }
}

typedef struct census {
  size_t count, size, runs;
  conch_text last_run;
} census;

static conch_status malformed(void) {
  return conch_invalid("its contents are not valid protobuf");
}

static conch_status wrong_field(conch_dtype type, field_number given) {
  if (field_of_type[type] == NONE) {
    return conch_invalid("%s can only travel in raw_input_contents", conch_dtype_name(type));
  }
  return conch_invalid("%s belongs in %s_contents, not in %s_contents", conch_dtype_name(type),
                       field_names[field_of_type[type]], field_names[given]);
}

static conch_status take_census(conch_text tensor, conch_dtype type, census *out_census) {
  *out_census = (census){0};
  field_number expected = field_of_type[type];
  size_t width = conch_dtype_size(type);
  run_reader reader = read_runs(tensor);
  for (conch_wire_field run; next_run(&reader, &run);) {
    if (run.tag >> 3 != expected) return wrong_field(type, (field_number)(run.tag >> 3));
    bool is_real = expected == FP32 || expected == FP64;
    if (is_real && run.bytes.size % width) return malformed();
    size_t count = expected == BYTES ? 1
                   : is_real         ? run.bytes.size / width
                                     : conch_wire_count_varints(run.bytes);
    out_census->count += count;
    out_census->size += expected == BYTES ? sizeof(uint32_t) + run.bytes.size : count * width;
    out_census->runs++;
    out_census->last_run = run.bytes;
  }
  return reader.contents.failed ? malformed() : CONCH_OK;
}

static conch_status store_integers(conch_text run, conch_dtype type, char **destination) {
  size_t width = conch_dtype_size(type);
  conch_wire_reader reader = conch_wire_read(run);
  for (uint64_t value; reader.at < reader.end; *destination += width) {
    if (!conch_wire_read_varint(&reader, &value)) return malformed();
    bool fits = conch_dtype_is_signed_integer(type)
                    ? conch_store_signed((int64_t)value, width, *destination)
                    : conch_store_unsigned(type == CONCH_TYPE_BOOL ? value != 0 : value, width,
                                           *destination);
    if (!fits) {
      return conch_invalid("the value %" PRId64 " does not fit %s", (int64_t)value,
                           conch_dtype_name(type));
    }
  }
  return CONCH_OK;
}

static conch_status store_runs(conch_text tensor, conch_dtype type, char *destination) {
  run_reader reader = read_runs(tensor);
  for (conch_wire_field run; next_run(&reader, &run);) {
    if (type == CONCH_TYPE_BYTES) {
      destination = conch_bytes_element_put(run.bytes, destination);
    } else if (type == CONCH_TYPE_FP32 || type == CONCH_TYPE_FP64) {
      destination = mempcpy(destination, run.bytes.data, run.bytes.size);
    } else {
      CONCH_TRY(store_integers(run.bytes, type, &destination));
    }
  }
  return CONCH_OK;
}

conch_status conch_typed_contents_read(conch_text tensor, size_t count, conch_arena *arena,
                                       conch_column *column) {
  census found;
  CONCH_TRY(take_census(tensor, column->type, &found));
  if (found.count != count) return conch_infer_wrong_count(column, count, found.count);
  column->size = found.size;
  if (found.runs == 1 && (column->type == CONCH_TYPE_FP32 || column->type == CONCH_TYPE_FP64)) {
    column->data = (void *)found.last_run.data;
    return CONCH_OK;
  }
  column->data = conch_arena_alloc(arena, found.size);
  return column->data ? store_runs(tensor, column->type, column->data) : conch_out_of_memory();
}
