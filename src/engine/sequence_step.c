#include "engine/sequence_step.h"

enum { LONGEST_ID = 1024 };

static conch_status read_flag(const conch_request *request, const char *key, bool *out_flag) {
  const conch_parameter *flag = conch_request_parameter(request, key);
  if (flag && flag->kind != CONCH_PARAMETER_BOOL) {
    return conch_invalid("parameter '%s' must be true or false", key);
  }
  *out_flag = flag && flag->boolean;
  return CONCH_OK;
}

// Triton's C++ client sends the ids from 2^63 on as negative numbers.
static conch_status read_id(const conch_parameter *given, conch_sequence_id *id) {
  if (given->kind == CONCH_PARAMETER_INT64 || given->kind == CONCH_PARAMETER_UINT64) {
    id->number = given->uint64;
  } else if (given->kind == CONCH_PARAMETER_STRING && given->string.size <= LONGEST_ID) {
    id->string = given->string;
  } else {
    return conch_invalid(
        "parameter 'sequence_id' must be an integer, or a string of at most %d bytes", LONGEST_ID);
  }
  return CONCH_OK;
}

conch_status conch_sequence_step_read(conch_request *request, conch_sequence_step *step) {
  CONCH_TRY(read_flag(request, "sequence_start", &step->starts));
  CONCH_TRY(read_flag(request, "sequence_end", &step->ends));
  const conch_parameter *given = conch_request_parameter(request, "sequence_id");
  if (given) CONCH_TRY(read_id(given, &step->id));
  conch_text string = step->id.string;
  if (!string.size && !step->id.number) return CONCH_OK;
  // A string follows the number 0, so the two kinds of id never meet.
  size_t size = sizeof(step->id.number) + string.size;
  char *key = conch_arena_alloc(&request->arena, size);
  if (!key) return conch_out_of_memory();
  memcpy(key, &step->id.number, sizeof(step->id.number));
  if (string.size) memcpy(key + sizeof(step->id.number), string.data, string.size);
  step->key = conch_table_key_of((conch_text){key, size});
  return CONCH_OK;
}
