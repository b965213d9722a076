// What the known-answer kernel works out for each pair of operands, in the order of its output.
#pragma once

enum known_answer {
  KNOWN_F32_MULTIPLY_ADD,
  KNOWN_F32_DIVIDE,
  KNOWN_F32_SQRT,
  KNOWN_F32_DENORMAL,
  KNOWN_F64_MULTIPLY_ADD,
  KNOWN_F64_DIVIDE,
  KNOWN_F64_SQRT,
  KNOWN_F64_DENORMAL,
  KNOWN_GROUP_SUM,
  KNOWN_ANSWER_COUNT
};
